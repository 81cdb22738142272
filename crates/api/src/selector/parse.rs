//! Label selectors in the syntax of `kubectl --selector`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

use super::{SelectorError, validate};
use crate::LabelSelector;

/// Reads a selector such as `team=a,tier in (web,db),!legacy`. Blank text selects everything.
pub fn parse(text: &str) -> Result<LabelSelector, SelectorError> {
    if text.trim().is_empty() {
        return Ok(LabelSelector::default());
    }
    let mut in_list = false;
    let terms = text.split(|c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    });
    let requirements = terms
        .map(str::trim)
        .map(|term| requirement(term).ok_or_else(|| SelectorError::Syntax(term.to_owned())))
        .collect::<Result<_, _>>()?;
    let selector = LabelSelector {
        match_expressions: Some(requirements),
        match_labels: None,
    };
    validate(&selector).map(|()| selector)
}

fn requirement(term: &str) -> Option<LabelSelectorRequirement> {
    let (key, operator, values) = if let Some(key) = term.strip_prefix('!') {
        (key, "DoesNotExist", vec![])
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some((head, list)) = term.split_once('(') {
        let (key, word) = head.trim_end().split_once(char::is_whitespace)?;
        let operator = match word.trim() {
            "in" => "In",
            "notin" => "NotIn",
            _ => return None,
        };
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else {
        (term, "Exists", vec![])
    };
    let key = key.trim();
    (!key.is_empty() && !key.contains(char::is_whitespace)).then(|| LabelSelectorRequirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values: Some(values.iter().map(|value| value.trim().to_owned()).collect()),
    })
}
