//! Reads one JSON object, or several in a row as `jq` prints them.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::node::{Budget, Content, Fault, MAX_DEPTH, Node};
use super::scalar;

pub(super) enum Miss {
    NotJson,
    /// It looks like JSON and is not, though it may yet be YAML.
    Malformed(Fault),
    Refused(Fault),
}

pub(super) fn parse(text: &str, budget: &mut Budget) -> Result<Vec<Node>, Miss> {
    let Some(inside) = text.trim_start().strip_prefix('{') else {
        return Err(Miss::NotJson);
    };
    let stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let documents: Result<Vec<_>, _> = stream.collect();
    let documents = documents.map_err(|error| {
        if inside.trim_start().starts_with(char::is_alphabetic) || text.contains("\n---") {
            return Miss::NotJson;
        }
        Miss::Malformed(Fault::new(
            error.line(),
            format!("this is not valid JSON: {error}"),
        ))
    })?;
    let mut parser = Parser {
        start: text.as_ptr().addr(),
        line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        budget,
    };
    let nodes = documents.into_iter().map(|raw| parser.node(raw, 0));
    nodes.collect::<Result<_, _>>().map_err(Miss::Refused)
}

struct Parser<'a> {
    /// Every raw value is a slice of the text, so its address tells its line.
    start: usize,
    line_ends: Vec<usize>,
    budget: &'a mut Budget,
}

impl Parser<'_> {
    fn node(&mut self, raw: &RawValue, depth: usize) -> Result<Node, Fault> {
        let text = raw.get();
        let offset = text.as_ptr().addr() - self.start;
        let line = 1 + self.line_ends.partition_point(|end| *end < offset);
        self.budget.spend(1, 0, line)?;
        if depth > MAX_DEPTH {
            return Err(Fault::too_deep(line));
        }
        let invalid = |_| Fault::new(line, "a number is out of range, or an escape is invalid");
        let content = if text.starts_with('{') {
            let raw: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let mut fields = BTreeMap::new();
            for (key, field) in raw {
                fields.insert(key, self.node(field, depth + 1)?);
            }
            Content::Map(fields)
        } else if text.starts_with('[') {
            let raw: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
            let items = raw.into_iter().map(|item| self.node(item, depth + 1));
            Content::List(items.collect::<Result<_, _>>()?)
        } else {
            let value: Value = serde_json::from_str(text).map_err(invalid)?;
            let float = value.as_f64().filter(|_| !value.is_i64());
            Content::Scalar(float.map_or(value, scalar::number))
        };
        Ok(Node::new(line, content))
    }
}
