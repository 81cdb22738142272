//! kubectl's JSONPath templates, such as `{.conditions[?(@.type=="Ready")].status}`.
//!
//! This dialect predates RFC 9535 and differs from it: `\.` escapes a dot, names may hold `-` and
//! `/`, and text outside the braces is copied.

use std::cmp::Ordering;

use serde_json::Value;

use crate::Error;
use crate::json::{Json, plain_text};

/// Fills in a template from a reflected status. A path that finds nothing is an error.
pub fn json_path(status: &Value, template: &str) -> Result<String, Error> {
    render(status, template).map_err(|problem| Error::JsonPath {
        template: template.to_owned(),
        problem,
    })
}

fn render(status: &Value, template: &str) -> Result<String, String> {
    let mut output = String::new();
    let mut rest = template;
    while let Some((text, tail)) = rest.split_once('{') {
        output.push_str(text);
        let (action, tail) = split_unquoted(tail, '}').ok_or("a { is not closed")?;
        output.push_str(&evaluate(status, action.trim())?);
        rest = tail;
    }
    output.push_str(rest);
    Ok(output)
}

fn evaluate(status: &Value, action: &str) -> Result<String, String> {
    if let Some(text) = unquote(action) {
        return Ok(text.to_owned());
    }
    if action.starts_with("range ") || action == "end" {
        return Err("range is not supported; use [*] or a filter".into());
    }
    let found = select(status, action)?;
    if found.is_empty() {
        return Err(format!(
            "the status has nothing at {action}; paths start inside the status, without .status"
        ));
    }
    let texts: Vec<_> = found.into_iter().map(plain_text).collect();
    Ok(texts.join(" "))
}

fn select<'a>(root: &'a Value, path: &str) -> Result<Vec<&'a Value>, String> {
    /// Repeated `..` steps multiply the matches.
    const MOST_MATCHES: usize = 100_000;
    let mut found = vec![root];
    let mut rest = path.strip_prefix(['$', '@']).unwrap_or(path);
    while !rest.is_empty() {
        if let Some(tail) = rest.strip_prefix("..") {
            let mut next = 0;
            while let Some(&value) = found.get(next) {
                found.extend(children(value));
                next += 1;
                if found.len() > MOST_MATCHES {
                    return Err(format!("the path matches more than {MOST_MATCHES} values"));
                }
            }
            rest = tail;
        } else if let Some(tail) = rest.strip_prefix('[') {
            let (subscript, tail) = split_unquoted(tail, ']').ok_or("a [ is not closed")?;
            let pick = |value| index(value, subscript.trim());
            let picked: Result<Vec<_>, _> = found.into_iter().map(pick).collect();
            found = picked?.concat();
            rest = tail;
        } else {
            let (name, tail) = field_name(rest.strip_prefix('.').unwrap_or(rest));
            found = match name.as_str() {
                "" => found,
                "*" => found.into_iter().flat_map(children).collect(),
                name => found.into_iter().filter_map(|it| it.get(name)).collect(),
            };
            rest = tail;
        }
    }
    found.retain(|value| !value.is_null());
    Ok(found)
}

fn field_name(text: &str) -> (String, &str) {
    let mut name = String::new();
    let mut chars = text.chars();
    loop {
        let rest = chars.as_str();
        match chars.next() {
            None | Some('.' | '[') => return (name, rest),
            Some('\\') => name.extend(chars.next()),
            Some(other) => name.push(other),
        }
    }
}

fn children(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    }
}

fn index<'a>(value: &'a Value, subscript: &str) -> Result<Vec<&'a Value>, String> {
    if subscript == "*" {
        return Ok(children(value));
    }
    if let Some(name) = unquote(subscript) {
        return Ok(value.get(name.replace("\\.", ".")).into_iter().collect());
    }
    let items = value.list("");
    if let Some(test) = (subscript.strip_prefix("?(")).and_then(|it| it.strip_suffix(')')) {
        let tested = |item| Ok(passes(item, test)?.then_some(item));
        let passing = items.iter().map(tested).filter_map(Result::transpose);
        return passing.collect();
    }
    let position = |text: &str, default: usize| match text.trim() {
        "" => Ok(default),
        text => match text.parse::<isize>() {
            Ok(at) if at < 0 => Ok(items.len().checked_add_signed(at).unwrap_or(usize::MAX)),
            Ok(at) => Ok(at.unsigned_abs()),
            Err(_) => Err(format!(
                "[{subscript}] is not an index, a slice, a quoted name or a filter"
            )),
        },
    };
    match subscript.split_once(':') {
        Some((from, to)) => {
            let range = position(from, 0)?..position(to, items.len())?;
            Ok(items.get(range).into_iter().flatten().collect())
        }
        None => Ok(Vec::from_iter(items.get(position(subscript, usize::MAX)?))),
    }
}

fn passes(item: &Value, test: &str) -> Result<bool, String> {
    let Some(at) = test.find(['=', '!', '<', '>']) else {
        return Ok(!select(item, test.trim())?.is_empty());
    };
    let (path, rest) = test.split_at(at);
    let literal = rest.trim_start_matches(['=', '!', '<', '>']);
    let operator = rest.strip_suffix(literal).unwrap_or_default();
    let literal = literal.trim();
    let expected = match unquote(literal) {
        Some(text) => Value::from(text),
        None => serde_json::from_str(literal)
            .map_err(|_| format!("{literal} is not a quoted string, a number or a boolean"))?,
    };
    let Some(&actual) = select(item, path.trim())?.first() else {
        return Ok(false);
    };
    let order = match (actual, &expected) {
        (Value::String(actual), Value::String(expected)) => Some(actual.cmp(expected)),
        (Value::Number(actual), Value::Number(expected)) => {
            actual.as_f64().partial_cmp(&expected.as_f64())
        }
        _ => (*actual == expected).then_some(Ordering::Equal),
    };
    match operator {
        "==" => Ok(order.is_some_and(Ordering::is_eq)),
        "!=" => Ok(!order.is_some_and(Ordering::is_eq)),
        "<" => Ok(order.is_some_and(Ordering::is_lt)),
        "<=" => Ok(order.is_some_and(Ordering::is_le)),
        ">" => Ok(order.is_some_and(Ordering::is_gt)),
        ">=" => Ok(order.is_some_and(Ordering::is_ge)),
        _ => Err(format!("{operator} is not one of == != < <= > >=")),
    }
}

fn unquote(text: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Splits at the first `close` outside quotes. A filter therefore holds no subscript, which also
/// bounds the recursion.
fn split_unquoted(text: &str, close: char) -> Option<(&str, &str)> {
    let mut quote = None;
    text.split_once(|next| {
        match quote {
            Some(open) if open == next => quote = None,
            None if next == '"' || next == '\'' => quote = Some(next),
            None => return next == close,
            Some(_) => {}
        }
        false
    })
}
