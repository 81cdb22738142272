//! Says which objects a list or a watch is about.

use crate::call::{Call, JSON};
use crate::path::{self, escape};
use crate::{Failure, Kind, Subject, Typed};

/// Some objects of one kind. An empty namespace or selector leaves none out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Kind,
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

/// What the server is to send of each object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Objects,
    Metadata,
    /// The columns that kubectl prints.
    Table,
}

impl Query {
    pub fn new(kind: &Kind, namespace: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            labels: String::new(),
            fields: String::new(),
        }
    }

    /// The objects of a type in one namespace or, given none, as [`Typed::kind_in`] chooses.
    pub fn of<T: Typed>(namespace: &str) -> Self {
        Self::new(T::kind_in(namespace), namespace)
    }

    pub fn labelled(mut self, selector: &str) -> Self {
        selector.clone_into(&mut self.labels);
        self
    }

    /// Only the objects whose field, such as `metadata.name`, has this value.
    pub fn with_field(mut self, field: &str, value: &str) -> Self {
        if !self.fields.is_empty() {
            self.fields.push(',');
        }
        self.fields.push_str(field);
        self.fields.push('=');
        for c in value.chars() {
            if matches!(c, '\\' | ',' | '=') {
                self.fields.push('\\');
            }
            self.fields.push(c);
        }
        self
    }

    /// `more` are further parameters, escaped already.
    pub(crate) fn call(&self, form: Form, more: &str) -> Result<Call<'_>, Failure> {
        let mut url = path::collection(&self.kind, &self.namespace)? + "?";
        for (name, selector) in [("label", &self.labels), ("field", &self.fields)] {
            if !selector.is_empty() {
                url += &format!("{name}Selector={}&", escape(selector));
            }
        }
        let accept = match form {
            Form::Objects => JSON,
            Form::Metadata => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            Form::Table => "application/json;as=Table;g=meta.k8s.io;v=v1",
        };
        Ok(Call {
            accept,
            ..Call::get(url + more, Subject::Kind(&self.kind))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_term_of_one_selector() {
        let query = Query::new(&Kind::new("v1", "Pod", "pods", true), "shop")
            .labelled("a=b&watch=1")
            .with_field("metadata.name", "x,y=z");
        assert_eq!(query.fields, r"metadata.name=x\,y\=z");
        let url = query.call(Form::Objects, "").unwrap().url;
        assert!(url.contains("?labelSelector=a%3Db%26watch%3D1&"), "{url}");
    }
}
