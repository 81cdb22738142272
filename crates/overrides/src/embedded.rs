//! Reads and writes a JSON or YAML document that is held in a string field.

use flotilla_api::{FieldOverrider, FieldPatch};
use serde_json::Value;

use crate::error::Problem;
use crate::limits::{DEEPEST_YAML, MOST_YAML_MIB, MOST_YAML_VALUES};
use crate::patch;

/// Parsers quote their input in errors, and it may be a Secret's, so those are never passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub(crate) fn read(self, text: &str, path: &str) -> Result<Value, Problem> {
        if self == Self::Json {
            return serde_json::from_str(text).map_err(|_| self.invalid(path));
        }
        let options = serde_saphyr::options! {
            // Kubernetes tools read 0644 as octal.
            legacy_octal_numbers: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_nodes: MOST_YAML_VALUES,
                max_total_scalar_bytes: MOST_YAML_MIB << 20,
                max_depth: DEEPEST_YAML,
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            match is_over_budget(&error) {
                true => Problem::YamlTooLarge(path.to_owned()),
                false => self.invalid(path),
            }
        })
    }

    pub(crate) fn write(self, document: &Value, path: &str) -> Result<String, Problem> {
        match self {
            Self::Json => Ok(document.to_string()),
            Self::Yaml => serde_saphyr::to_string(document).map_err(|_| self.invalid(path)),
        }
    }

    fn invalid(self, path: &str) -> Problem {
        Problem::Syntax {
            path: path.to_owned(),
            format: match self {
                Self::Json => "JSON",
                Self::Yaml => "YAML",
            },
        }
    }
}

fn is_over_budget(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error;
    match error {
        Error::AliasError { error, .. } => is_over_budget(error),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => true,
        _ => false,
    }
}

pub(crate) fn patches(change: &FieldOverrider) -> impl Iterator<Item = (Format, &[FieldPatch])> {
    let (json, yaml) = (&change.json[..], &change.yaml[..]);
    [(Format::Json, json), (Format::Yaml, yaml)].into_iter()
}

pub(crate) fn validate(change: &FieldOverrider) -> Result<(), Problem> {
    patch::parse(&change.field_path)?;
    let mut patches = change.json.iter().chain(&change.yaml);
    patches.try_for_each(|change| patch::parse(&change.sub_path).map(drop))
}
