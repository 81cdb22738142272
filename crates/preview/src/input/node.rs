//! A value from a file, which remembers the line of each of its parts.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

/// One step of the path to a field.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

#[derive(Clone, Deserialize)]
#[serde(from = "Spanned<Content>")]
pub(super) struct Node {
    /// For the value of a field, the line of its key.
    pub(super) line: usize,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
    /// A number that JSON cannot hold, by its bytes in the file. See [`Node::restore_words`].
    NotFinite(Range<usize>),
}

impl Node {
    pub(super) fn field(&self, name: &str) -> Option<&Node> {
        match &self.content {
            Content::Map(fields) => fields.get(name),
            _ => None,
        }
    }

    pub(super) fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::NotFinite(_) => Value::Null,
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(fields) => fields
                .iter()
                .map(|(key, field)| (key.clone(), field.to_value()))
                .collect(),
        }
    }

    /// What is too large for a number, as a commit's hash like `12e4567` is, is a string to kubectl.
    /// `Err` has the line of a true infinity or NaN, which it refuses.
    pub(super) fn restore_words(&mut self, file: &str) -> Result<(), usize> {
        match &mut self.content {
            Content::Scalar(_) => Ok(()),
            Content::List(items) => items.iter_mut().try_for_each(|it| it.restore_words(file)),
            Content::Map(fields) => (fields.values_mut()).try_for_each(|it| it.restore_words(file)),
            Content::NotFinite(bytes) => {
                let word = file
                    .get(bytes.clone())
                    .filter(|it| it.ends_with(char::is_numeric));
                self.content = Content::Scalar(word.ok_or(self.line)?.into());
                Ok(())
            }
        }
    }

    /// The line of a field, or of as much of its path as was written.
    pub(super) fn line_of(&self, path: &[Step<'_>]) -> usize {
        let child = match (path.first(), &self.content) {
            (Some(Step::Field(name)), Content::Map(fields)) => fields.get(*name),
            (Some(Step::Item(index)), Content::List(items)) => items.get(*index),
            _ => None,
        };
        child.map_or(self.line, |child| child.line_of(&path[1..]))
    }
}

impl From<Spanned<Content>> for Node {
    fn from(mut spanned: Spanned<Content>) -> Self {
        if let Content::NotFinite(bytes) = &mut spanned.value {
            let span = spanned.defined.span();
            let [start, len] = [span.byte_offset(), span.byte_len()].map(|it| it.unwrap_or(0));
            *bytes = start as usize..(start + len) as usize;
        }
        Self {
            line: spanned.defined.line() as usize,
            content: spanned.value,
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyContent)
    }
}

struct AnyContent;

impl<'de> Visitor<'de> for AnyContent {
    type Value = Content;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    /// kubectl sends a whole number with no fraction, so `3.0` and `1e3` are integers to a server.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Content, E> {
        if !value.is_finite() {
            return Ok(Content::NotFinite(0..0));
        }
        if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
            return self.visit_i64(value as i64);
        }
        Ok(Content::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::List)
    }

    /// To kubectl whatever comes later wins, even a merge key over a key that is written before it.
    /// Only within one merge key does the first map win.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = BTreeMap::new();
        while let Some(key) = map.next_key::<Node>()? {
            let name = match key.to_value() {
                Value::String(name) => name,
                name @ (Value::Bool(_) | Value::Number(_)) => name.to_string(),
                _ => return Err(Error::custom(BAD_KEY)),
            };
            let value = Node {
                line: key.line,
                ..map.next_value()?
            };
            let merged = match value.content {
                Content::List(maps) if name == "<<" => maps,
                _ if name == "<<" => vec![value],
                _ => {
                    fields.insert(name, value);
                    continue;
                }
            };
            for node in merged.into_iter().rev() {
                match node.content {
                    Content::Map(more) => fields.extend(more),
                    _ => return Err(Error::custom("<< takes a map, or a list of maps")),
                }
            }
        }
        Ok(Content::Map(fields))
    }
}

const BAD_KEY: &str =
    "a key must be a string, a number or a boolean; if this is a template, render it first";
