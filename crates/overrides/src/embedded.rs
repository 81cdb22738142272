//! Changes a JSON or YAML document that is held in a string field.

use flotilla_api::{FieldOverrider, FieldPatch};
use serde_json::Value;

use crate::error::Problem;
use crate::patch;

/// Parsers quote their input in errors, and it may be a Secret's, so those are never passed on.
struct Format {
    name: &'static str,
    read: fn(&str) -> Option<Value>,
    write: fn(&Value) -> Option<String>,
}

const JSON: Format = Format {
    name: "JSON",
    read: |text| serde_json::from_str(text).ok(),
    write: |document| Some(document.to_string()),
};

const YAML: Format = Format {
    name: "YAML",
    read: |text| {
        // Kubernetes tools read 0644 as octal.
        let options = serde_saphyr::options! { legacy_octal_numbers: true };
        serde_saphyr::from_str_with_options(text, options).ok()
    },
    write: |document| serde_saphyr::to_string(document).ok(),
};

pub(crate) fn apply(manifest: &mut Value, change: &FieldOverrider) -> Result<(), Problem> {
    let text = patch::string_at(manifest, &change.field_path)?;
    for (format, patches) in [(JSON, &change.json), (YAML, &change.yaml)] {
        if !patches.is_empty() {
            *text = rewrite(text, &format, patches, &change.field_path)?;
        }
    }
    Ok(())
}

pub(crate) fn validate(change: &FieldOverrider) -> Result<(), Problem> {
    patch::parse(&change.field_path)?;
    change
        .json
        .iter()
        .chain(&change.yaml)
        .try_for_each(|change| patch::parse(&change.sub_path).map(drop))
}

fn rewrite(
    text: &str,
    format: &Format,
    patches: &[FieldPatch],
    path: &str,
) -> Result<String, Problem> {
    let invalid = || Problem::Syntax {
        path: path.to_owned(),
        format: format.name,
    };
    let mut document = (format.read)(text).ok_or_else(invalid)?;
    for change in patches {
        patch::apply(
            &mut document,
            change.operator,
            &change.sub_path,
            change.value.as_ref(),
        )
        .map_err(|problem| Problem::Inside(path.to_owned(), problem.into()))?;
    }
    (format.write)(&document).ok_or_else(invalid)
}
