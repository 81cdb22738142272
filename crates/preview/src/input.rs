//! Reads files into manifests, as kubectl does.

mod node;
mod parsed;
#[cfg(test)]
mod tests;
mod yaml;

use flotilla_api::{ObjectId, group_of, keys};
use flotilla_interpreter::Json;
use serde_json::Value;

pub(crate) use node::Step;
use node::{Content, Mistake, Node};
pub use yaml::MAX_BYTES;

use crate::error::{Problem, Quoted};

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
    bytes: usize,
    manifests: Vec<Manifest>,
}

impl Reader {
    /// `file` only names the bytes in messages.
    pub fn read(&mut self, file: &str, bytes: &[u8]) -> Result<(), Problem> {
        let read = self.documents(bytes).and_then(|documents| {
            let mut documents = documents.iter();
            documents.try_for_each(|node| self.take(file, node, None))
        });
        read.map_err(|Mistake { line, message }| Problem {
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

    fn documents(&mut self, bytes: &[u8]) -> Result<Vec<Node>, Mistake> {
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES {
            return Err(yaml::too_large(1));
        }
        yaml::documents(bytes, yaml::MAX_VALUES)
    }

    /// The items of a list such as a DeploymentList have its `apiVersion` and `kind` as `implied`.
    fn take(
        &mut self,
        file: &str,
        node: &Node,
        implied: Option<(&str, &str)>,
    ) -> Result<(), Mistake> {
        if !matches!(node.content, Content::Map(_)) {
            let message = "this is no Kubernetes object: it needs apiVersion, kind and metadata";
            return Err(Mistake::new(node.line, message));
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
                match &items.content {
                    Content::List(items) => {
                        (items.iter()).try_for_each(|item| self.take(file, item, implied))
                    }
                    Content::Scalar(Value::Null) => Ok(()),
                    _ => Err(Mistake::new(items.line, "items must be a list")),
                }
            }
            _ => {
                let api_version = api_version?;
                let metadata = required(node, "metadata")?;
                required_text(metadata, "name")?;
                if metadata.field("namespace").is_some_and(|it| !is_blank(it)) {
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

fn required<'n>(parent: &'n Node, name: &str) -> Result<&'n Node, Mistake> {
    parent.field(name).ok_or_else(|| {
        let near = match &parent.content {
            Content::Map(written) => Quoted(name).nearest(written.keys().map(String::as_str)),
            _ => None,
        };
        match near.filter(|(distance, _)| *distance <= 2) {
            Some((_, key)) => Mistake::new(
                parent.field(key).map_or(parent.line, |field| field.line),
                format!("unknown field {}{}", Quoted(key), Quoted(key).hint([name])),
            ),
            None => Mistake::new(parent.line, format!("the field {name:?} is missing")),
        }
    })
}

fn required_text<'n>(parent: &'n Node, name: &str) -> Result<&'n str, Mistake> {
    let field = required(parent, name)?;
    let mistake = |what| Mistake::new(field.line, format!("{name} {what}"));
    match &field.content {
        _ if is_blank(field) => Err(mistake("is empty")),
        Content::Scalar(Value::String(text)) => Ok(text),
        _ => Err(mistake("must be a string: put it in quotes")),
    }
}

fn is_blank(node: &Node) -> bool {
    matches!(&node.content, Content::Scalar(value) if value.is_null() || value == "")
}

/// Removes what a server and Flotilla added. A Cluster's status stays, as it tells of the member.
pub(crate) fn unexport(object: &mut Value) {
    let is_cluster = ObjectId::of_manifest(object).is("cluster.karmada.io", "Cluster");
    if !is_cluster {
        object.drop_keys("", &["status"]);
    }
    object.drop_keys("/metadata", &keys::SERVER_METADATA);
    object.drop_keys("/metadata/labels", &keys::CLAIM_LABELS);
    object.drop_keys("/metadata/annotations", &keys::CLAIM_ANNOTATIONS);
    object.drop_keys("/metadata/annotations", &[keys::LAST_APPLIED]);
}

impl Manifest {
    pub(crate) fn api_version(&self) -> &str {
        self.value.text("/apiVersion")
    }

    pub(crate) fn kind(&self) -> &str {
        self.value.text("/kind")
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
