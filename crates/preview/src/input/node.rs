//! A parsed value that remembers its line, and the limits on all that is parsed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

/// Of all files together, with their aliases expanded.
pub const MAX_BYTES: usize = 32 << 20;
const MAX_VALUES: usize = 2_000_000;
/// Leaves room for a Work around the manifest, within the 128 levels that a cache decodes.
pub(super) const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) line: usize,
    pub(super) message: String,
}

impl Fault {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }

    pub(super) fn too_deep(line: usize) -> Self {
        let message = format!("this is nested deeper than the limit of {MAX_DEPTH} levels");
        Self::new(line, message)
    }
}

#[derive(Default)]
pub(super) struct Budget {
    values: usize,
    bytes: usize,
}

impl Budget {
    pub(super) fn spend(&mut self, values: usize, bytes: usize, line: usize) -> Result<(), Fault> {
        self.values += values;
        self.bytes += bytes;
        let limit = if self.bytes > MAX_BYTES {
            format!("{} MiB", MAX_BYTES >> 20)
        } else if self.values > MAX_VALUES {
            format!("{MAX_VALUES} values")
        } else {
            return Ok(());
        };
        let message = format!(
            "the input, with its aliases expanded, passes the limit of {limit}: plan less at once"
        );
        Err(Fault::new(line, message))
    }
}

/// One step of the path to a field.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

/// An alias shares its anchor's content, so its size is known before anything is expanded.
#[derive(Clone)]
pub(super) struct Node {
    /// For the value of a field, the line of its key.
    pub(super) line: usize,
    pub(super) size: Size,
    content: Arc<Content>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) values: usize,
    pub(super) bytes: usize,
    pub(super) depth: usize,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub(super) fn new(line: usize, content: Content) -> Self {
        let mut size = Size {
            values: 1,
            ..Size::default()
        };
        let mut add = |key: &str, child: &Node| {
            size.values += child.size.values;
            size.bytes += key.len() + child.size.bytes;
            size.depth = size.depth.max(child.size.depth + 1);
        };
        match &content {
            Content::Scalar(value) => size.bytes = value.as_str().map_or(0, str::len),
            Content::List(items) => items.iter().for_each(|item| add("", item)),
            Content::Map(fields) => fields.iter().for_each(|(key, field)| add(key, field)),
        }
        let content = Arc::new(content);
        Self {
            line,
            size,
            content,
        }
    }

    pub(super) fn fields(&self) -> Option<&BTreeMap<String, Node>> {
        match &*self.content {
            Content::Map(fields) => Some(fields),
            _ => None,
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Node> {
        self.fields()?.get(name)
    }

    pub(super) fn items(&self) -> Option<&[Node]> {
        match &*self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub(super) fn scalar(&self) -> Option<&Value> {
        match &*self.content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    pub(super) fn is_null(&self) -> bool {
        self.scalar().is_some_and(Value::is_null)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.is_null() || self.text() == Some("")
    }

    pub(super) fn to_value(&self) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(fields) => fields
                .iter()
                .map(|(key, field)| (key.clone(), field.to_value()))
                .collect(),
        }
    }

    pub(super) fn line_of(&self, path: &[Step<'_>]) -> usize {
        let Some((first, rest)) = path.split_first() else {
            return self.line;
        };
        let child = match first {
            Step::Field(name) => self.field(name),
            Step::Item(index) => self.items().and_then(|items| items.get(*index)),
        };
        child.map_or(self.line, |child| child.line_of(rest))
    }
}
