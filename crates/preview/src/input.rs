//! Reads files into manifests, as kubectl does.

mod json;
mod node;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use flotilla_api::{group_of, keys};
use serde_json::Value;

pub use node::MAX_BYTES;
pub(crate) use node::Step;
use node::{Budget, Fault, Node};

use crate::Problem;
use crate::error::Quoted;

/// One object as its author wrote it. It has an `apiVersion`, a `kind` and a name.
#[derive(Clone)]
pub struct Manifest {
    pub(crate) value: Value,
    file: String,
    node: Node,
}

/// Gathers the manifests of several files, under one set of limits.
#[derive(Default)]
pub struct Reader {
    budget: Budget,
    manifests: Vec<Manifest>,
}

impl Reader {
    /// `file` only names the bytes in messages.
    pub fn read(&mut self, file: &str, bytes: &[u8]) -> Result<(), Problem> {
        let read = self.documents(bytes).and_then(|documents| {
            let mut written = documents.iter().filter(|node| !node.is_null());
            written.try_for_each(|node| self.take(file, node, None))
        });
        read.map_err(|Fault { line, message }| Problem {
            file: file.to_owned(),
            line,
            message,
        })
    }

    /// How many objects have been read.
    pub fn count(&self) -> usize {
        self.manifests.len()
    }

    pub fn finish(self) -> Vec<Manifest> {
        self.manifests
    }

    fn documents(&mut self, bytes: &[u8]) -> Result<Vec<Node>, Fault> {
        self.budget.spend(0, bytes.len(), 1)?;
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
        if let Some(at) = text.find(|c| c == '\0' || (is_garbled && c == '\u{fffd}')) {
            return Err(Fault::new(
                1 + text[..at].matches('\n').count(),
                "this is neither UTF-8 nor UTF-16 with a byte-order mark: save the file as UTF-8",
            ));
        }
        // Files that were joined into one keep their marks.
        let text = text.replace("\n\u{feff}", "\n");
        match json::parse(&text, &mut self.budget) {
            Ok(documents) => Ok(documents),
            Err(json::Miss::Refused(fault)) => Err(fault),
            Err(json::Miss::Malformed(fault)) => {
                yaml::parse(&text, &mut self.budget).or(Err(fault))
            }
            Err(json::Miss::NotJson) => yaml::parse(&text, &mut self.budget),
        }
    }

    /// The items of a list such as a DeploymentList have its `apiVersion` and `kind` as `implied`.
    fn take(
        &mut self,
        file: &str,
        node: &Node,
        implied: Option<(&str, &str)>,
    ) -> Result<(), Fault> {
        if node.fields().is_none() {
            let message = "this is no Kubernetes object: it needs apiVersion, kind and metadata";
            return Err(Fault::new(node.line, message));
        }
        let text = |field, implied| match (node.field(field), implied) {
            (None, Some(implied)) => Ok(implied),
            _ => required_text(node, field),
        };
        let kind = text("kind", implied.map(|(_, kind)| kind))?;
        let api_version = text("apiVersion", implied.map(|(version, _)| version));
        match kind.strip_suffix("List") {
            Some(item) if item.is_empty() || node.field("items").is_some() => {
                let implied = api_version.ok().zip(Some(item).filter(|it| !it.is_empty()));
                let items = required(node, "items")?;
                if items.items().is_none() && !items.is_null() {
                    return Err(Fault::new(items.line, "items must be a list"));
                }
                let mut items = items.items().into_iter().flatten();
                items.try_for_each(|item| self.take(file, item, implied))
            }
            _ => {
                let api_version = api_version?;
                let metadata = required(node, "metadata")?;
                required_text(metadata, "name")?;
                if metadata.field("namespace").is_some_and(|it| !it.is_blank()) {
                    required_text(metadata, "namespace")?;
                }
                let mut value = node.to_value();
                (value["apiVersion"], value["kind"]) = (api_version.into(), kind.into());
                unexport(&mut value);
                self.manifests.push(Manifest {
                    value,
                    file: file.to_owned(),
                    node: node.clone(),
                });
                Ok(())
            }
        }
    }
}

fn required<'n>(parent: &'n Node, name: &str) -> Result<&'n Node, Fault> {
    parent.field(name).ok_or_else(|| {
        let written = parent.fields().into_iter().flatten();
        let near = Quoted(name).nearest(written.map(|(key, _)| key.as_str()));
        match near.filter(|(distance, _)| *distance <= 2) {
            Some((_, key)) => Fault::new(
                parent.field(key).map_or(parent.line, |field| field.line),
                format!("unknown field {}{}", Quoted(key), Quoted(key).hint([name])),
            ),
            None => Fault::new(parent.line, format!("the field {name:?} is missing")),
        }
    })
}

fn required_text<'n>(parent: &'n Node, name: &str) -> Result<&'n str, Fault> {
    let field = required(parent, name)?;
    let fault = |what| Fault::new(field.line, format!("{name} {what}"));
    match field.text() {
        _ if field.is_blank() => Err(fault("is empty")),
        Some(text) => Ok(text),
        None => Err(fault("must be a string: put it in quotes")),
    }
}

/// Removes what a server and Flotilla added. A Cluster's status stays, as it tells of the member.
pub(crate) fn unexport(object: &mut Value) {
    let is_cluster = object["kind"] == "Cluster"
        && object["apiVersion"].as_str().map(group_of) == Some("cluster.karmada.io");
    remove(object, "", (!is_cluster).then_some("status"));
    remove(object, "/metadata", keys::SERVER_METADATA);
    remove(object, "/metadata/labels", keys::CLAIM_LABELS);
    let annotations = keys::CLAIM_ANNOTATIONS
        .into_iter()
        .chain([keys::LAST_APPLIED]);
    remove(object, "/metadata/annotations", annotations);
}

/// Removes keys from the map at a JSON pointer, if there is one.
pub(crate) fn remove<'k>(
    object: &mut Value,
    pointer: &str,
    keys: impl IntoIterator<Item = &'k str>,
) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        for key in keys {
            map.remove(key);
        }
    }
}

/// The string at a JSON pointer, or an empty one.
pub(crate) fn text_at<'v>(object: &'v Value, pointer: &str) -> &'v str {
    let found = object.pointer(pointer);
    found.and_then(Value::as_str).unwrap_or_default()
}

impl Manifest {
    pub(crate) fn api_version(&self) -> &str {
        text_at(&self.value, "/apiVersion")
    }

    pub(crate) fn kind(&self) -> &str {
        text_at(&self.value, "/kind")
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        group_of(self.api_version()) == group && self.kind() == kind
    }

    /// At the line of a field, or of as much of its path as was written.
    pub(crate) fn problem(&self, path: &[Step<'_>], message: impl Into<String>) -> Problem {
        Problem {
            file: self.file.clone(),
            line: self.node.line_of(path),
            message: message.into(),
        }
    }
}
