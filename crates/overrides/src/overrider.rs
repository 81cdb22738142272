//! What each kind of overrider does to a manifest.

use std::borrow::Cow;

use displaydoc::Display;
use flotilla_api::selector::is_label_value;
use flotilla_api::{
    CommandArgsOverrider, FieldOverrider, ImageOverrider, LabelAnnotationOverrider,
    OverrideOperator, OverridePolicy, Overriders, PlaintextOverrider,
};
use json_patch::jsonptr::PointerBuf;
use serde_json::{Map, Value};

use crate::budget::size;
use crate::editor::Editor;
use crate::error::Problem;
use crate::final_fields::SetField;
use crate::variables::Variables;
use crate::{container, embedded, image, patch};

/// One entry of one of a rule's lists, such as `imageOverrider[2]`.
#[derive(Display)]
#[displaydoc("overriders.{list}[{index}]")]
pub(crate) struct Overrider<'a> {
    list: &'static str,
    index: usize,
    change: Change<'a>,
}

/// Borrowed from the policy until variables are filled in.
enum Change<'a> {
    Image(Cow<'a, ImageOverrider>),
    /// A container's `command` or `args`.
    Words(&'static str, Cow<'a, CommandArgsOverrider>),
    /// The object's `labels` or `annotations`.
    Metadata(&'static str, Cow<'a, LabelAnnotationOverrider>),
    Embedded(Cow<'a, FieldOverrider>),
    Plaintext(Cow<'a, PlaintextOverrider>),
}

/// The entries of a rule, in the fixed order in which they run.
pub(crate) fn in_order(rule: &Overriders) -> impl Iterator<Item = Overrider<'_>> {
    fn each<'a, T: Clone>(
        entries: &'a [T],
        list: &'static str,
        change: impl Fn(Cow<'a, T>) -> Change<'a>,
    ) -> impl Iterator<Item = Overrider<'a>> {
        (0..).zip(entries).map(move |(index, entry)| Overrider {
            list,
            index,
            change: change(Cow::Borrowed(entry)),
        })
    }
    let words = |field| move |it| Change::Words(field, it);
    let metadata = |field| move |it| Change::Metadata(field, it);
    let (labels, annotations) = (&rule.labels_overrider, &rule.annotations_overrider);
    let annotations = each(annotations, "annotationsOverrider", metadata("annotations"));
    let (commands, fields) = (&rule.command_overrider, &rule.field_overrider);
    each(&rule.image_overrider, "imageOverrider", Change::Image)
        .chain(each(commands, "commandOverrider", words("command")))
        .chain(each(&rule.args_overrider, "argsOverrider", words("args")))
        .chain(each(labels, "labelsOverrider", metadata("labels")))
        .chain(annotations)
        .chain(each(fields, "fieldOverrider", Change::Embedded))
        .chain(each(&rule.plaintext, "plaintext", Change::Plaintext))
}

/// The start of the field path of a rule, for messages.
pub(crate) fn rule_place(policy: &OverridePolicy, rule: usize) -> String {
    match policy.spec.override_rules[..] {
        [] => "spec.".into(),
        _ => format!("spec.overrideRules[{rule}]."),
    }
}

impl Overrider<'_> {
    pub(crate) fn apply(&self, editor: &mut Editor<'_>) -> Result<(), Problem> {
        editor.budget.check_time()?;
        match &self.change {
            Change::Image(change) => {
                editor.write_back(change.predicate.as_ref().map_or("/spec", |it| &it.path))?;
                image::for_each(editor.manifest, change, |path, image| {
                    editor.budget.spend(change.value.len())?;
                    image::rewrite(image, path, change)
                })
            }
            Change::Words(field, change) => {
                editor.write_back("/spec")?;
                container::change_words(editor.manifest, field, change, editor.budget)
            }
            Change::Metadata(field, change) => {
                editor.write_back("/metadata")?;
                let size = |(key, value): (&String, &String)| key.len() + value.len();
                editor.budget.spend(change.value.iter().map(size).sum())?;
                change_metadata(editor.manifest, field, change)
            }
            Change::Embedded(change) => embedded::patches(change).try_for_each(|(format, all)| {
                editor.patch_document(&change.field_path, format, all)
            }),
            Change::Plaintext(change) => {
                editor.write_back(&change.path)?;
                let written = change.value.as_ref().map_or(0, size);
                editor.budget.spend(change.path.len() + written)?;
                change_plaintext(editor.manifest, change)
            }
        }
    }

    /// The fields that it has set, once it has been applied.
    pub(crate) fn fields_set(&self, editor: &mut Editor<'_>) -> Result<Vec<SetField>, Problem> {
        let mut places = Vec::new();
        match &self.change {
            Change::Image(change) => image::for_each(editor.manifest, change, |path, _| {
                places.push(SetField::Image(path.to_owned(), change.component));
                Ok(())
            })?,
            Change::Words(field, change) => {
                container::for_each(editor.manifest, |path, container| {
                    let word = |word: &String| {
                        SetField::Item(format!("{path}/{field}"), word.as_str().into())
                    };
                    if container["name"] == change.container_name {
                        places.extend(change.value.iter().map(word));
                    }
                    Ok(())
                })?
            }
            Change::Metadata(field, change) => places.extend(change.value.keys().map(|key| {
                let pointer = PointerBuf::from_tokens(["metadata", field, key.as_str()]);
                SetField::Field(pointer.to_string())
            })),
            Change::Embedded(change) => {
                let path = &change.field_path;
                for (format, all) in embedded::patches(change) {
                    for it in all {
                        let document = editor.document(path, format)?;
                        let place =
                            SetField::patched(document, it.operator, &it.sub_path, &it.value)?;
                        places.push(SetField::Inside(path.clone(), format, place.into()));
                    }
                }
            }
            Change::Plaintext(it) => {
                let place = SetField::patched(editor.manifest, it.operator, &it.path, &it.value)?;
                places.push(place);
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
                    if is_filled_label && !is_label_value(value) {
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

/// Pruning drops labels and annotations that it leaves empty, so adding one makes its map anew.
fn change_plaintext(manifest: &mut Value, change: &PlaintextOverrider) -> Result<(), Problem> {
    let parent = (change.path.strip_prefix("/metadata/")).and_then(|rest| rest.split_once('/'));
    if change.operator == OverrideOperator::Add
        && let Some((field @ ("labels" | "annotations"), _)) = parent
        && let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut)
    {
        metadata.entry(field).or_insert_with(|| Map::new().into());
    }
    let value = change.value.as_ref();
    patch::apply(manifest, change.operator, &change.path, value)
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
