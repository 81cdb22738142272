//! A value from a file as kubectl means it, which remembers the line of each of its parts.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_saphyr::Tagged;

use super::parsed::{Parsed, Shape};

/// One step of the path to a field.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

/// A mistake, at a line of some file.
pub(super) struct Mistake {
    pub(super) line: usize,
    pub(super) message: String,
}

impl Mistake {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }
}

#[derive(Clone)]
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
}

impl Node {
    /// `file` is the text that was parsed.
    pub(super) fn new(parsed: Parsed, file: &str) -> Result<Self, Mistake> {
        let (line, word) = (parsed.defined.line() as usize, as_written(&parsed, file));
        let content = match parsed.value {
            typed if is_text_to_kubectl(&typed, word) => Content::Scalar(word.into()),
            Tagged(Shape::Scalar(value), _) => Content::Scalar(value),
            Tagged(Shape::Float(value), _) => Content::Scalar(number(value, line)?),
            Tagged(Shape::List(items), _) => {
                let items = items.into_iter().map(|item| Self::new(item, file));
                Content::List(items.collect::<Result<_, _>>()?)
            }
            Tagged(Shape::Map(entries), _) => Content::Map(fields(entries, file)?),
        };
        Ok(Self { line, content })
    }

    pub(super) fn field(&self, name: &str) -> Option<&Node> {
        match &self.content {
            Content::Map(fields) => fields.get(name),
            _ => None,
        }
    }

    pub(super) fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(fields) => fields
                .iter()
                .map(|(key, field)| (key.clone(), field.to_value()))
                .collect(),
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

/// A scalar with its quotes, and without its tag and anchor.
fn as_written<'f>(parsed: &Parsed, file: &'f str) -> &'f str {
    let span = parsed.defined.span();
    let [start, len] = [span.byte_offset(), span.byte_len()].map(|it| it.unwrap_or(0) as usize);
    file.get(start..start + len).unwrap_or_default()
}

/// Where the library finds a boolean or a number, and kubectl does not: under a tag that is not
/// YAML's own, in mixed case as in `yEs`, and in what is too large, as the hash `12e4567` is.
fn is_text_to_kubectl(Tagged(shape, tag): &Tagged<Shape>, word: &str) -> bool {
    let has_custom_tag = (tag.as_ref()).is_some_and(|it| !it.starts_with("tag:yaml.org,2002:"));
    match shape {
        Shape::Scalar(Value::Bool(_)) => {
            let has_inner_capital = word.chars().skip(1).any(char::is_uppercase);
            has_custom_tag || (has_inner_capital && word.contains(char::is_lowercase))
        }
        Shape::Scalar(Value::Number(_)) => has_custom_tag,
        Shape::Float(value) => {
            has_custom_tag || (!value.is_finite() && word.ends_with(char::is_numeric))
        }
        _ => false,
    }
}

/// kubectl sends a whole number with no fraction, so `3.0` and `1e3` are integers to a server.
fn number(value: f64, line: usize) -> Result<Value, Mistake> {
    if !value.is_finite() {
        let message = "JSON has no infinity and no NaN: put it in quotes";
        return Err(Mistake::new(line, message));
    }
    let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
    Ok(match is_whole {
        true => (value as i64).into(),
        false => value.into(),
    })
}

/// To kubectl whatever comes later wins, even a merge key over a key that is written before it.
/// Only within one merge key does the first map win.
fn fields(entries: Vec<(Parsed, Parsed)>, file: &str) -> Result<BTreeMap<String, Node>, Mistake> {
    let mut fields = BTreeMap::new();
    for (key, value) in entries {
        let (line, is_merge) = (key.defined.line() as usize, as_written(&key, file) == "<<");
        let content = Node::new(value, file)?.content;
        let merged = match content {
            Content::List(maps) if is_merge => maps,
            _ if is_merge => vec![Node { line, content }],
            _ => {
                fields.insert(name(key, file)?, Node { line, content });
                continue;
            }
        };
        for node in merged.into_iter().rev() {
            match node.content {
                Content::Map(more) => fields.extend(more),
                _ => return Err(Mistake::new(line, "<< takes a map, or a list of maps")),
            }
        }
    }
    Ok(fields)
}

fn name(key: Parsed, file: &str) -> Result<String, Mistake> {
    let is_float = matches!(key.value.0, Shape::Float(_));
    let Node { line, content } = Node::new(key, file)?;
    match content {
        Content::Scalar(Value::String(name)) => Ok(name),
        Content::Scalar(Value::Number(name)) if is_float => {
            Ok(as_go_prints(name.as_f64().unwrap_or_default() as f32))
        }
        Content::Scalar(name) if !name.is_null() => Ok(name.to_string()),
        _ => Err(Mistake::new(
            line,
            "a key must be a string, a number or a boolean; if this is a template, render it first",
        )),
    }
}

/// `%g`, by which kubectl turns the key `1e10` into `1e+10`.
fn as_go_prints(value: f32) -> String {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => value.to_string(),
    }
}
