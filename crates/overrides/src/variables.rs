//! Replaces `${{ cluster.… }}` in the values of a policy that asks for it.
//!
//! Only strings are rewritten, after the policy was parsed, so no text can add structure.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Cluster, OverridePolicy, keys};
use serde_json::Value;

use crate::error::Problem;
use crate::limits::MOST_INSERTED_MIB;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// Stands for [`OPEN`] itself.
const ESCAPE: &str = "'${{'";

pub(crate) fn are_used_by(policy: &OverridePolicy) -> bool {
    let annotations = policy.metadata.annotations.as_ref();
    let switch = annotations.and_then(|all| all.get(keys::VARIABLES));
    switch.is_some_and(|value| value == "true")
}

/// The variables of one manifest.
pub(crate) struct Variables<'a> {
    /// Without one, each variable is a text that is valid anywhere.
    cluster: Option<&'a Cluster>,
    inserted: usize,
}

impl<'a> Variables<'a> {
    /// `None` is for finding what is wrong whatever the cluster.
    pub(crate) fn of(cluster: Option<&'a Cluster>) -> Self {
        Self {
            cluster,
            inserted: 0,
        }
    }

    /// Returns whether the text had any variable.
    pub(crate) fn expand(&mut self, text: &mut String) -> Result<bool, Problem> {
        if !text.contains(OPEN) {
            return Ok(false);
        }
        let (mut expanded, mut rest) = (String::new(), text.as_str());
        while let Some((before, opened)) = rest.split_once(OPEN) {
            let (name, after) = opened.split_once(CLOSE).ok_or(Problem::Variable)?;
            let value = self.value_of(name.trim())?;
            self.inserted += value.len();
            if self.inserted > MOST_INSERTED_MIB << 20 {
                return Err(Problem::TooMuchInserted);
            }
            expanded.extend([before, value]);
            rest = after;
        }
        expanded.push_str(rest);
        *text = expanded;
        Ok(true)
    }

    /// Expands every string in a value. Keys are structure, and stay.
    pub(crate) fn expand_within(&mut self, value: &mut Value) -> Result<(), Problem> {
        match value {
            Value::String(text) => self.expand(text).map(drop),
            Value::Array(items) => items.iter_mut().try_for_each(|it| self.expand_within(it)),
            Value::Object(fields) => fields
                .values_mut()
                .try_for_each(|it| self.expand_within(it)),
            _ => Ok(()),
        }
    }

    fn value_of(&self, name: &str) -> Result<&'a str, Problem> {
        if name == ESCAPE {
            return Ok(OPEN);
        }
        let variable = Variable::parse(name)?;
        self.cluster
            .map_or(Ok("x"), |cluster| variable.read(cluster))
    }
}

/// The names of the variables in the strings of a value.
pub(crate) fn names_within(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => {
            let opened = text.split(OPEN).skip(1);
            names.extend(opened.filter_map(|it| Some(it.split_once(CLOSE)?.0.trim().to_owned())));
        }
        Value::Array(items) => items.iter().for_each(|it| names_within(it, names)),
        Value::Object(fields) => fields.values().for_each(|it| names_within(it, names)),
        _ => {}
    }
}

pub(crate) enum Variable<'a> {
    Name,
    Region,
    Provider,
    Label(&'a str),
    Annotation(&'a str),
}

impl<'a> Variable<'a> {
    pub(crate) fn parse(name: &'a str) -> Result<Self, Problem> {
        let is_key = |key: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
            !key.is_empty() && key.chars().all(is_allowed)
        };
        let field = name.strip_prefix("cluster.").ok_or(Problem::Variable)?;
        match (field, field.split_once('.')) {
            ("name", _) => Ok(Self::Name),
            ("region", _) => Ok(Self::Region),
            ("provider", _) => Ok(Self::Provider),
            (_, Some(("labels", key))) if is_key(key) => Ok(Self::Label(key)),
            // It repeats the Cluster's spec, proxy credentials included.
            (_, Some(("annotations", keys::LAST_APPLIED))) => Err(Problem::PrivateVariable),
            (_, Some(("annotations", key))) if is_key(key) => Ok(Self::Annotation(key)),
            _ => Err(Problem::Variable),
        }
    }

    /// Gives the variable this value in a cluster, or none.
    pub(crate) fn write(&self, cluster: &mut Cluster, value: Option<String>) {
        let (map, key) = match *self {
            Self::Name => return,
            Self::Region => return cluster.spec.region = value.unwrap_or_default(),
            Self::Provider => return cluster.spec.provider = value.unwrap_or_default(),
            Self::Label(key) => (&mut cluster.metadata.labels, key),
            Self::Annotation(key) => (&mut cluster.metadata.annotations, key),
        };
        let map = map.get_or_insert_default();
        match value {
            Some(value) => map.insert(key.to_owned(), value),
            None => map.remove(key),
        };
    }

    pub(crate) fn read<'c>(&self, cluster: &'c Cluster) -> Result<&'c str, Problem> {
        let (meta, spec) = (&cluster.metadata, &cluster.spec);
        let if_set = |text: &'c String| Some(text).filter(|text| !text.is_empty());
        let entry = |map: &'c Option<BTreeMap<String, String>>, key| map.as_ref()?.get::<str>(key);
        let (found, what) = match *self {
            Self::Name => return Ok(cluster.name()),
            Self::Region => (if_set(&spec.region), "spec.region".to_owned()),
            Self::Provider => (if_set(&spec.provider), "spec.provider".to_owned()),
            Self::Label(key) => (entry(&meta.labels, key), format!("label {key}")),
            Self::Annotation(key) => (entry(&meta.annotations, key), format!("annotation {key}")),
        };
        Ok(found.ok_or(Problem::MissingVariable(what))?)
    }
}
