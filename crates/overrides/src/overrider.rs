//! The entries of one rule, in the fixed order in which they run.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use flotilla_api::{
    CommandArgsOverrider, FieldOverrider, ImageOverrider, LabelAnnotationOverrider,
    OverrideOperator, OverridePolicy, Overriders, PlaintextOverrider,
};
use json_patch::jsonptr::PointerBuf;
use regex_lite::Regex;
use serde_json::{Map, Value};

use crate::budget::size;
use crate::draft::Draft;
use crate::error::Problem;
use crate::pins::Place;
use crate::variables::Variables;
use crate::{container, embedded, image, patch};

static LABEL_VALUE: LazyLock<Regex> =
    LazyLock::new(|| image::whole(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"));

/// One entry of one overrider list.
pub(crate) struct Step<'a> {
    list: &'static str,
    index: usize,
    change: Change<'a>,
}

enum Change<'a> {
    Image(Cow<'a, ImageOverrider>),
    /// A container's `command` or `args`.
    Words(&'static str, Cow<'a, CommandArgsOverrider>),
    /// The object's `labels` or `annotations`.
    Metadata(&'static str, Cow<'a, LabelAnnotationOverrider>),
    Embedded(Cow<'a, FieldOverrider>),
    Plaintext(Cow<'a, PlaintextOverrider>),
}

pub(crate) fn steps(rule: &Overriders) -> impl Iterator<Item = Step<'_>> {
    fn each<'a, T: Clone>(
        list: &'static str,
        entries: &'a [T],
        change: impl Fn(Cow<'a, T>) -> Change<'a>,
    ) -> impl Iterator<Item = Step<'a>> {
        entries.iter().enumerate().map(move |(index, entry)| Step {
            list,
            index,
            change: change(Cow::Borrowed(entry)),
        })
    }
    each("imageOverrider", &rule.image_overrider, Change::Image)
        .chain(each("commandOverrider", &rule.command_overrider, |it| {
            Change::Words("command", it)
        }))
        .chain(each("argsOverrider", &rule.args_overrider, |it| {
            Change::Words("args", it)
        }))
        .chain(each("labelsOverrider", &rule.labels_overrider, |it| {
            Change::Metadata("labels", it)
        }))
        .chain(each(
            "annotationsOverrider",
            &rule.annotations_overrider,
            |it| Change::Metadata("annotations", it),
        ))
        .chain(each(
            "fieldOverrider",
            &rule.field_overrider,
            Change::Embedded,
        ))
        .chain(each("plaintext", &rule.plaintext, Change::Plaintext))
}

/// The start of the field path of a rule, for messages.
pub(crate) fn rule_place(policy: &OverridePolicy, rule: usize) -> String {
    if policy.spec.override_rules.is_empty() {
        "spec.".into()
    } else {
        format!("spec.overrideRules[{rule}].")
    }
}

impl Step<'_> {
    pub(crate) fn apply(&self, draft: &mut Draft<'_>) -> Result<(), Problem> {
        draft.budget.spend(0)?;
        match &self.change {
            Change::Image(change) => {
                draft.close(change.predicate.as_ref().map_or("/spec", |it| &it.path))?;
                image::apply(draft.manifest, change, draft.budget)
            }
            Change::Words(field, change) => {
                draft.close("/spec")?;
                container::change_words(draft.manifest, field, change, draft.budget)
            }
            Change::Metadata(field, change) => {
                draft.close("/metadata")?;
                let sizes = change
                    .value
                    .iter()
                    .map(|(key, value)| key.len() + value.len());
                draft.budget.spend(sizes.sum())?;
                change_metadata(draft.manifest, field, change)
            }
            Change::Embedded(change) => embedded::patches(change).try_for_each(|(format, all)| {
                draft.patch_document(&change.field_path, format, all)
            }),
            Change::Plaintext(change) => {
                draft.close(&change.path)?;
                draft
                    .budget
                    .spend(change.path.len() + change.value.as_ref().map_or(0, size))?;
                change_plaintext(draft.manifest, change)
            }
        }
    }

    /// What it has set, once it has been applied.
    pub(crate) fn places(&self, draft: &mut Draft<'_>) -> Result<Vec<Place>, Problem> {
        let mut places = Vec::new();
        match &self.change {
            Change::Image(change) => image::for_each(draft.manifest, change, |path, _| {
                places.push(Place::Image(path.to_owned(), change.component));
                Ok(())
            })?,
            Change::Words(field, change) => {
                container::for_each(draft.manifest, |path, container| {
                    let word = |word: &String| {
                        Place::Item(format!("{path}/{field}"), word.as_str().into())
                    };
                    if container["name"] == change.container_name {
                        places.extend(change.value.iter().map(word));
                    }
                    Ok(())
                })?
            }
            Change::Metadata(field, change) => places.extend(change.value.keys().map(|key| {
                Place::Field(PointerBuf::from_tokens(["metadata", field, key.as_str()]).to_string())
            })),
            Change::Embedded(change) => {
                let path = &change.field_path;
                for (format, all) in embedded::patches(change) {
                    for it in all {
                        let document = draft.document(path, format)?;
                        let place =
                            Place::patched(document, it.operator, &it.sub_path, it.value.as_ref())?;
                        places.push(Place::Inside(path.clone(), format, place.into()));
                    }
                }
            }
            Change::Plaintext(it) => {
                places.push(Place::patched(
                    draft.manifest,
                    it.operator,
                    &it.path,
                    it.value.as_ref(),
                )?);
            }
        }
        Ok(places)
    }

    /// Fills in the variables in its values. A value that a removal disregards stays as it is.
    pub(crate) fn expand(&mut self, variables: &mut Variables<'_>) -> Result<(), Problem> {
        let counts = |operator: OverrideOperator| operator != OverrideOperator::Remove;
        match &mut self.change {
            Change::Image(change) => {
                if counts(change.operator) && variables.expand(&mut change.to_mut().value)? {
                    image::validate_expanded(change)?;
                }
            }
            Change::Words(_, change) => {
                for word in &mut change.to_mut().value {
                    variables.expand(word)?;
                }
            }
            Change::Metadata(field, change) if counts(change.operator) => {
                for (key, value) in &mut change.to_mut().value {
                    let is_filled_label = variables.expand(value)? && *field == "labels";
                    if is_filled_label && !LABEL_VALUE.is_match(value) {
                        return Err(Problem::Label(key.clone()));
                    }
                }
            }
            Change::Embedded(change) => {
                let change = change.to_mut();
                let patches = change.json.iter_mut().chain(&mut change.yaml);
                for value in patches.filter_map(|patch| patch.value.as_mut()) {
                    variables.expand_within(value)?;
                }
            }
            Change::Plaintext(change) if counts(change.operator) => {
                if let Some(value) = &mut change.to_mut().value {
                    variables.expand_within(value)?;
                }
            }
            Change::Metadata(..) | Change::Plaintext(_) => {}
        }
        Ok(())
    }

    /// Finds what is wrong whatever the manifest.
    pub(crate) fn validate(&self) -> Result<(), Problem> {
        match &self.change {
            Change::Image(change) => image::validate(change),
            Change::Embedded(change) => embedded::validate(change),
            Change::Plaintext(change) => patch::parse(&change.path).map(drop),
            Change::Words(..) | Change::Metadata(..) => Ok(()),
        }
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "overriders.{}[{}]", self.list, self.index)
    }
}

/// Pruning drops labels and annotations that it leaves empty, so adding one makes its map anew.
fn change_plaintext(manifest: &mut Value, change: &PlaintextOverrider) -> Result<(), Problem> {
    let parent = (change.path.strip_prefix("/metadata/")).and_then(|rest| rest.split_once('/'));
    if change.operator == OverrideOperator::Add
        && let Some((field @ ("labels" | "annotations"), _)) = parent
        && let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut)
    {
        metadata.entry(field).or_insert_with(|| Map::new().into());
    }
    patch::apply(
        manifest,
        change.operator,
        &change.path,
        change.value.as_ref(),
    )
}

fn change_metadata(
    manifest: &mut Value,
    field: &str,
    change: &LabelAnnotationOverrider,
) -> Result<(), Problem> {
    let metadata = manifest.get_mut("metadata").and_then(Value::as_object_mut);
    let metadata = metadata.ok_or_else(|| Problem::expected("an object", "/metadata"))?;
    let mut entries = match metadata.remove(field) {
        Some(Value::Object(entries)) => entries,
        _ => Map::new(),
    };
    for (key, value) in &change.value {
        match change.operator {
            OverrideOperator::Replace if !entries.contains_key(key) => None,
            OverrideOperator::Add | OverrideOperator::Replace => {
                entries.insert(key.clone(), value.as_str().into())
            }
            OverrideOperator::Remove => entries.remove(key),
        };
    }
    if !entries.is_empty() {
        metadata.insert(field.into(), entries.into());
    }
    Ok(())
}
