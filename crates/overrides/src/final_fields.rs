//! The fields that ClusterOverridePolicies have set, which a tenant's policies may not change.
//!
//! They come from the rules and not from a comparison, since a rule that sets what the template
//! already says changes nothing.

use flotilla_api::{ImageComponent, OverrideOperator};
use serde_json::Value;

use crate::editor::Editor;
use crate::embedded::Format;
use crate::error::Problem;
use crate::{PolicyName, image, patch};

/// What one overrider has set.
pub(crate) enum SetField {
    /// A field, or its absence.
    Field(String),
    /// Whether the list has this item, wherever other items move it.
    Item(String, Value),
    Image(String, ImageComponent),
    /// A place in the document at this path.
    Inside(String, Format, Box<SetField>),
}

impl SetField {
    /// What a JSON Patch operation has set in `document`, to which it has been applied.
    pub(crate) fn patched(
        document: &Value,
        operator: OverrideOperator,
        path: &str,
        value: &Option<Value>,
    ) -> Result<Self, Problem> {
        let pointer = patch::locate(document, path)?;
        Ok(match patch::list_of(document, &pointer) {
            Some(list) if operator == OverrideOperator::Remove => Self::Field(list.to_owned()),
            Some(list) => Self::Item(list.to_owned(), value.clone().unwrap_or_default()),
            None => Self::Field(pointer),
        })
    }

    fn path(&self) -> &str {
        match self {
            Self::Field(path)
            | Self::Item(path, _)
            | Self::Image(path, _)
            | Self::Inside(path, ..) => path,
        }
    }

    fn read(&self, editor: &mut Editor<'_>) -> Result<Option<Value>, Problem> {
        let Self::Inside(path, format, place) = self else {
            editor.write_back(self.path())?;
            return Ok(self.read_in(editor.manifest));
        };
        match editor.document(path, *format) {
            Ok(document) => Ok(place.read_in(document)),
            Err(Problem::Type { .. } | Problem::Syntax { .. }) => Ok(None),
            Err(problem) => Err(problem),
        }
    }

    fn read_in(&self, document: &Value) -> Option<Value> {
        let found = document.pointer(self.path());
        match self {
            Self::Field(_) | Self::Inside(..) => found.cloned(),
            Self::Item(_, item) => found?.as_array()?.contains(item).then_some(Value::Null),
            Self::Image(_, part) => image::part(found?.as_str()?, *part).map(Value::from),
        }
    }
}

#[derive(Default)]
pub(crate) struct FinalFields(Vec<(PolicyName, SetField)>);

impl FinalFields {
    pub(crate) fn add(&mut self, policy: &PolicyName, places: Vec<SetField>) {
        (self.0).extend(places.into_iter().map(|place| (policy.clone(), place)));
    }

    pub(crate) fn read(&self, editor: &mut Editor<'_>) -> Result<Vec<Option<Value>>, Problem> {
        let read = |(_, place): &(_, SetField)| {
            editor.budget.check_time()?;
            place.read(editor)
        };
        self.0.iter().map(read).collect()
    }

    /// Fails if any differs from `before`, which an earlier [`Self::read`] gave.
    pub(crate) fn check(
        &self,
        before: &[Option<Value>],
        editor: &mut Editor<'_>,
    ) -> Result<(), Problem> {
        let after = self.read(editor)?;
        let mut pins = self.0.iter().zip(before.iter().zip(&after));
        match pins.find(|(_, (before, after))| before != after) {
            Some(((by, place), _)) => Err(Problem::Final {
                path: place.path().to_owned(),
                by: by.clone(),
            }),
            None => Ok(()),
        }
    }
}
