//! Parses a file's YAML or JSON with kubectl's rules, within limits.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, Options, UserMessageFormatter};

use super::node::{Mistake, Node};
use super::parsed::Parsed;

/// Of all files together, and of each one with its aliases expanded. The largest charts render to
/// a few MiB.
pub const MAX_BYTES: usize = 32 << 20;
/// In one file, with its aliases expanded. It bounds the memory that tiny values take.
pub(super) const MAX_VALUES: usize = 2_000_000;
/// Leaves room for a Work around the manifest, within the 128 levels that a cache decodes.
const MAX_DEPTH: usize = 100;

pub(super) fn too_large(line: usize) -> Mistake {
    let limit = format!("{} MiB or {MAX_VALUES} values", MAX_BYTES >> 20);
    let message = format!("the input passes the limit of {limit}: plan less at once");
    Mistake::new(line, message)
}

pub(super) fn documents(bytes: &[u8], most_values: usize) -> Result<Vec<Node>, Mistake> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if is_garbled {
        let before = text.split(char::REPLACEMENT_CHARACTER).next();
        return Err(Mistake::new(
            before.unwrap_or_default().split('\n').count(),
            "this is neither UTF-8 nor UTF-16 with a byte-order mark: save the file as UTF-8",
        ));
    }
    // Files that were joined into one keep their byte-order marks.
    let text = separate_json_objects(&text.replace("\n\u{feff}", "\n"));
    let parsed = serde_saphyr::from_multiple_with_options(&text, options(most_values));
    let documents: Vec<Parsed> = parsed.map_err(|error| {
        let line = error.location().map_or(1, |at| at.line() as usize);
        explain(&error, line, &text)
    })?;
    let nodes = documents.into_iter().map(|it| Node::new(it, &text));
    nodes.collect()
}

/// kubectl reads JSON objects in a row, as `jq` prints them. YAML needs `---` before each.
fn separate_json_objects(text: &str) -> String {
    type Object = BTreeMap<String, IgnoredAny>;
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Object>();
    let (mut separated, mut done) = (String::new(), 0);
    while let Some(Ok(_)) = objects.next() {
        let next = &text[done..objects.byte_offset()];
        let (blank, object) = next.split_at(next.len() - next.trim_start().len());
        let breaks = blank.matches('\n').count().max(usize::from(done > 0));
        separated.extend([&"\n".repeat(breaks), "--- ", object]);
        done = objects.byte_offset();
    }
    separated + &text[done..]
}

fn options(most_values: usize) -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        // `Node` gives repeated keys and merge keys kubectl's order.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        // A snippet could show a Secret.
        with_snippet: false,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: most_values,
            max_total_scalar_bytes: MAX_BYTES,
            // The limits above bound these.
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn explain(error: &Error, line: usize, text: &str) -> Mistake {
    let cause = match error {
        Error::AliasError { error, .. } => return explain(error, line, text),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => {
            let message = format!("this is nested deeper than the limit of {MAX_DEPTH} levels");
            return Mistake::new(line, message);
        }
        Error::Budget { .. } => return too_large(line),
        _ => pasted_along(text, line).map_or_else(
            || error.render_with_formatter(&UserMessageFormatter),
            String::from,
        ),
    };
    Mistake::new(line, format!("this is not valid YAML or JSON: {cause}"))
}

/// Text from a web page brings things along that a parser trips over, often only on the next line.
fn pasted_along(text: &str, line: usize) -> Option<&'static str> {
    let mut near = text.lines().take(line).skip(line.saturating_sub(2));
    near.find_map(|line| match line {
        _ if line.starts_with("```") => Some("remove the Markdown fence around it"),
        _ if line.contains(":\u{a0}") || line.starts_with('\u{a0}') => {
            Some("this line or the one before has a no-break space in place of a space")
        }
        _ => None,
    })
}
