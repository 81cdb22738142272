//! JSON Patch operations, with list positions that may count from the end.

use flotilla_api::OverrideOperator;
use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

use crate::error::Problem;
use crate::limits::DEEPEST;

pub(crate) fn parse(path: &str) -> Result<&Pointer, Problem> {
    Pointer::parse(path).map_err(|_| Problem::Pointer(path.to_owned()))
}

pub(crate) fn apply(
    document: &mut Value,
    operator: OverrideOperator,
    written: &str,
    value: Option<&Value>,
) -> Result<(), Problem> {
    let path = resolve(document, operator, parse(written)?);
    let value = value.cloned().unwrap_or_default();
    if path.count() + depth(&value) > DEEPEST {
        return Err(Problem::TooDeep(written.to_owned()));
    }
    let operation = match operator {
        OverrideOperator::Add => PatchOperation::Add(AddOperation { path, value }),
        OverrideOperator::Replace => PatchOperation::Replace(ReplaceOperation { path, value }),
        OverrideOperator::Remove => PatchOperation::Remove(RemoveOperation { path }),
    };
    json_patch::patch(document, &[operation]).map_err(|_| match operator {
        OverrideOperator::Add => Problem::NoParent(written.to_owned()),
        _ => Problem::Missing(written.to_owned()),
    })
}

/// The string at a path, to be changed in place.
pub(crate) fn string_at<'a>(
    document: &'a mut Value,
    written: &str,
) -> Result<&'a mut String, Problem> {
    let pointer = locate(document, written)?;
    match document.pointer_mut(&pointer) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Problem::expected("a string", written)),
    }
}

/// The pointer, with no position that counts from the end.
pub(crate) fn locate(document: &Value, written: &str) -> Result<String, Problem> {
    Ok(resolve(document, OverrideOperator::Replace, parse(written)?).to_string())
}

/// The pointer to the list, if this one points to an item of a list.
pub(crate) fn list_of<'a>(document: &Value, pointer: &'a str) -> Option<&'a str> {
    let (parent, _) = pointer.rsplit_once('/')?;
    document.pointer(parent)?.is_array().then_some(parent)
}

/// Whether a pointer is another, or lies below it.
pub(crate) fn is_within(pointer: &str, outer: &str) -> bool {
    (pointer.strip_prefix(outer)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Turns negative list positions into ordinary ones. Adding at -1 appends.
fn resolve(document: &Value, operator: OverrideOperator, path: &Pointer) -> PointerBuf {
    let mut resolved = PointerBuf::new();
    let mut tokens = path.tokens().peekable();
    while let Some(token) = tokens.next() {
        let inserts = operator == OverrideOperator::Add && tokens.peek().is_none();
        let offset = token.encoded().parse::<isize>().ok();
        let position = offset.filter(|offset| *offset < 0).and_then(|offset| {
            let list = document.pointer(resolved.as_str())?.as_array()?;
            (list.len() + usize::from(inserts)).checked_add_signed(offset)
        });
        match position {
            Some(position) => resolved.push_back(position),
            None => resolved.push_back(token),
        }
    }
    resolved
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
