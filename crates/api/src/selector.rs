//! Label selectors, and the selectors of clusters and templates that are built on them.

mod cluster;
mod parse;
mod resource;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

pub use cluster::{ClusterAffinity, ClusterField, FieldRequirement, FieldSelector, SetOperator};
pub use parse::parse;
pub use resource::{Rank, ResourceSelector};

use crate::{LabelSelector, names};

const MAX_LABEL_PART: usize = 63;

/// Why a selector is malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error(
        "{0:?} is not a valid label key: use an optional DNS prefix and '/', then up to 63 letters, digits, '-', '_' or '.'"
    )]
    Key(String),
    #[error("{0:?} is not a valid label value: use up to 63 letters, digits, '-', '_' or '.'")]
    Value(String),
    #[error("{0:?} is not a label selector operator: use In, NotIn, Exists or DoesNotExist")]
    Operator(String),
    #[error("the expression on {0:?} has no values: In and NotIn need at least one")]
    MissingValues(String),
    #[error("the expression on {0:?} has values: Exists and DoesNotExist take none")]
    UnexpectedValues(String),
    #[error("a fieldSelector has an unknown key: use provider, region or zone")]
    Field,
    #[error("a fieldSelector has an unknown operator: use In or NotIn")]
    FieldOperator,
    #[error(
        "{0:?} is not a label requirement: write key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"
    )]
    Syntax(String),
}

/// Whether the labels satisfy the selector. An empty selector matches everything.
pub fn matches(
    selector: &LabelSelector,
    labels: &BTreeMap<String, String>,
) -> Result<bool, SelectorError> {
    validate(selector).map(|()| holds(selector, labels))
}

pub fn validate(selector: &LabelSelector) -> Result<(), SelectorError> {
    for (key, value) in selector.match_labels.iter().flatten() {
        validate_syntax(key, std::slice::from_ref(value))?;
    }
    let mut requirements = selector.match_expressions.iter().flatten();
    requirements.try_for_each(validate_requirement)
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(names::is_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    let bytes = value.as_bytes();
    bytes.len() <= MAX_LABEL_PART
        && bytes.first().is_none_or(u8::is_ascii_alphanumeric)
        && bytes.last().is_none_or(u8::is_ascii_alphanumeric)
        && bytes
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
}

/// Like [`matches`], but a malformed selector matches nothing.
pub(crate) fn selects(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    holds(selector, labels) && validate(selector).is_ok()
}

fn holds(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    let meets = |requirement: &LabelSelectorRequirement| {
        let value = labels.get(&requirement.key);
        let listed = || value.is_some_and(|value| values(requirement).contains(value));
        match requirement.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    };
    selector
        .match_labels
        .iter()
        .flatten()
        .all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(meets)
}

fn validate_requirement(requirement: &LabelSelectorRequirement) -> Result<(), SelectorError> {
    let (key, values) = (&requirement.key, values(requirement));
    match (requirement.operator.as_str(), values) {
        ("In" | "NotIn", []) => Err(SelectorError::MissingValues(key.clone())),
        ("Exists" | "DoesNotExist", [_, ..]) => Err(SelectorError::UnexpectedValues(key.clone())),
        ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => validate_syntax(key, values),
        (operator, _) => Err(SelectorError::Operator(operator.to_owned())),
    }
}

fn validate_syntax(key: &str, values: &[String]) -> Result<(), SelectorError> {
    if !is_label_key(key) {
        return Err(SelectorError::Key(key.to_owned()));
    }
    let invalid = values.iter().find(|value| !is_label_value(value));
    invalid.map_or(Ok(()), |value| Err(SelectorError::Value(value.clone())))
}

fn values(requirement: &LabelSelectorRequirement) -> &[String] {
    requirement.values.as_deref().unwrap_or_default()
}
