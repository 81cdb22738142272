//! Describes drift for a Work's status, in a size that does not grow with the object.

use flotilla_api::{DriftReport, DriftedField, text};

use super::compare::Change;

const MOST_FIELDS: usize = 32;
const VALUE_BYTES: usize = 256;
const PATH_BYTES: usize = 512;
/// What two long values keep of the text that they both start with.
const CONTEXT_BYTES: usize = 40;
const MASK: &str = "***";
/// Fields that a condition names. The rest are counted.
const FIELDS_NAMED: usize = 4;

/// `None` if nothing has changed.
pub(crate) fn list(changes: &[Change<'_>], is_secret: bool) -> Option<DriftReport> {
    let field = |change: &Change<'_>| {
        let [hub, member] = if is_secret {
            [MASK; 2].map(str::to_owned)
        } else {
            excerpts(&change.wanted.to_string(), &change.live.to_string())
        };
        DriftedField {
            path: excerpt(&change.pointer(), 0, PATH_BYTES),
            hub,
            member: (!change.live.is_null()).then_some(member),
            manager: change.manager.map(str::to_owned),
        }
    };
    let omitted = changes.len().saturating_sub(MOST_FIELDS);
    (!changes.is_empty()).then(|| DriftReport {
        fields: changes.iter().take(MOST_FIELDS).map(field).collect(),
        omitted: i32::try_from(omitted).unwrap_or(i32::MAX),
    })
}

/// Names fields and managers, and no value: the binding repeats it to those who may read no Work.
pub(crate) fn summary(report: &DriftReport) -> String {
    let name = |field: &DriftedField| {
        let path = field.path.escape_debug();
        match (&field.manager, &field.member) {
            (Some(manager), _) => format!("{path} changed by {manager:?}"),
            (None, Some(_)) => format!("{path} changed"),
            (None, None) => format!("{path} removed"),
        }
    };
    let named: Vec<String> = report.fields.iter().take(FIELDS_NAMED).map(name).collect();
    let omitted = usize::try_from(report.omitted).unwrap_or(0);
    let hidden = report.fields.len() - named.len() + omitted;
    text::and_more(named.join(", "), hidden)
}

/// Long values are shown from just before their first difference.
fn excerpts(a: &str, b: &str) -> [String; 2] {
    let common = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let start = if a.len().max(b.len()) > VALUE_BYTES {
        common.saturating_sub(CONTEXT_BYTES)
    } else {
        0
    };
    [a, b].map(|text| excerpt(text, start, VALUE_BYTES))
}

fn excerpt(text: &str, start: usize, length: usize) -> String {
    let [start, end] = [start, start + length].map(|at| text.floor_char_boundary(at));
    let dots = |is_cut: bool| if is_cut { "…" } else { "" };
    let (before, after) = (dots(start > 0), dots(end < text.len()));
    format!("{before}{}{after}", &text[start..end])
}
