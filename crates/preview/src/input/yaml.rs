//! Builds documents from a YAML parser's events, with aliases and merge keys as kubectl has them.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput};

use super::node::{Budget, Content, Fault, MAX_DEPTH, Node};
use super::scalar::Scalar;

pub(super) fn parse(text: &str, budget: &mut Budget) -> Result<Vec<Node>, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(text, options),
        text,
        anchors: BTreeMap::new(),
        budget,
    };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (event, line) if event.is_node() => documents.push(builder.node(event, line, 0)?),
            _ => {}
        }
    }
}

struct Builder<'t, 'b> {
    parser: Parser<'t, StrInput<'t>>,
    text: &'t str,
    anchors: BTreeMap<usize, Node>,
    budget: &'b mut Budget,
}

impl<'t> Builder<'t, '_> {
    fn next(&mut self) -> Result<(Event<'t>, usize), Fault> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let line = error.marker().line();
                let cause =
                    likely_cause(self.text, line).map_or_else(|| error.info(), String::from);
                Err(Fault::new(line, format!("this is not valid YAML: {cause}")))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn node(&mut self, event: Event<'t>, line: usize, depth: usize) -> Result<Node, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::too_deep(line));
        }
        let anchor = event.anchor_id();
        let content = match event {
            Event::Alias(anchor) => return self.alias(anchor, line, depth),
            Event::SequenceStart(..) => self.list(depth)?,
            Event::MappingStart(..) => self.map(depth)?,
            other => Content::Scalar(scalar(&other, line)?.into_value()),
        };
        self.budget.spend(1, 0, line)?;
        let node = Node::new(line, content);
        self.anchors.extend(anchor.map(|id| (id, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node, Fault> {
        let node = self.anchors.get(&anchor);
        let node = node.ok_or_else(|| Fault::new(line, "this alias is inside its own anchor"))?;
        if depth + node.size.depth > MAX_DEPTH {
            return Err(Fault::too_deep(line));
        }
        self.budget.spend(node.size.values, node.size.bytes, line)?;
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    /// Whatever comes later wins, be it a repeated key or a merge key.
    fn map(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut fields = BTreeMap::new();
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Content::Map(fields)),
                (event, line) if event.scalar() == Some(("<<", ScalarStyle::Plain)) => (None, line),
                (event, line) => (Some(self.key(event, line, depth)?), line),
            };
            let (event, start) = self.next()?;
            let mut value = self.node(event, start, depth + 1)?;
            value.line = line;
            match key {
                Some(key) => drop(fields.insert(key, value)),
                None => merge(&mut fields, &value)?,
            }
        }
    }

    fn key(&mut self, event: Event<'t>, line: usize, depth: usize) -> Result<String, Fault> {
        let written = match event {
            Event::Scalar(..) => Some(scalar(&event, line)?),
            _ => None,
        };
        let node = self.node(event, line, depth + 1)?;
        let key = match (written, node.scalar()) {
            (Some(written), _) => written.into_key(),
            (_, Some(Value::String(text))) => Some(text.clone()),
            (_, None | Some(Value::Null)) => None,
            (_, Some(other)) => Some(other.to_string()),
        };
        let message =
            "a key must be a string, a number or a boolean; if this is a template, render it first";
        key.ok_or_else(|| Fault::new(line, message))
    }
}

/// What text that was pasted from a page brings along, and a parser trips over on the next line.
fn likely_cause(text: &str, line: usize) -> Option<&'static str> {
    let mut near = text.lines().take(line).skip(line.saturating_sub(2));
    near.find_map(|line| match line {
        _ if line.starts_with("```") => Some("remove the Markdown fence around it"),
        _ if line.contains(":\u{a0}") || line.starts_with('\u{a0}') => {
            Some("this line or the one before has a no-break space in place of a space")
        }
        _ => None,
    })
}

/// Of several maps in one merge key, the first wins.
fn merge(fields: &mut BTreeMap<String, Node>, merged: &Node) -> Result<(), Fault> {
    let maps = merged.items().unwrap_or(std::slice::from_ref(merged));
    for map in maps.iter().rev() {
        let fault = || Fault::new(merged.line, "<< takes a map, or a list of maps");
        fields.extend(map.fields().ok_or_else(fault)?.clone());
    }
    Ok(())
}

fn scalar(event: &Event<'_>, line: usize) -> Result<Scalar, Fault> {
    let (text, style) = event
        .scalar()
        .ok_or_else(|| Fault::new(line, "a value is missing"))?;
    let read = match event.tag() {
        Some(tag) => {
            let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
            Scalar::tagged(text, name.as_deref().unwrap_or_default())
        }
        None if style == ScalarStyle::Plain => Scalar::plain(text),
        None => Ok(Scalar::Text(text.to_owned())),
    };
    read.map_err(|message| Fault::new(line, message))
}
