//! The places that cluster-wide policies have set, which namespaced ones must leave as they are.
//!
//! They come from the rules and not from a comparison, since a rule that sets what the template
//! already says changes nothing.

use flotilla_api::{ImageComponent, OverrideOperator};
use serde_json::Value;

use crate::draft::Draft;
use crate::embedded::Format;
use crate::error::Problem;
use crate::{PolicyName, image, patch};

pub(crate) enum Place {
    /// A field, or its absence.
    Field(String),
    /// Whether the list has this item, wherever other items move it.
    Item(String, Value),
    Image(String, ImageComponent),
    /// A place in the document at this path.
    Inside(String, Format, Box<Place>),
}

impl Place {
    /// Of a JSON Patch operation that has been applied to `document`.
    pub(crate) fn patched(
        document: &Value,
        operator: OverrideOperator,
        path: &str,
        value: Option<&Value>,
    ) -> Result<Self, Problem> {
        let pointer = patch::locate(document, OverrideOperator::Replace, path)?;
        Ok(match patch::list_of(document, &pointer) {
            Some(list) if operator == OverrideOperator::Remove => Self::Field(list.to_owned()),
            Some(list) => Self::Item(list.to_owned(), value.cloned().unwrap_or_default()),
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

    fn read(&self, draft: &mut Draft<'_>) -> Result<Option<Value>, Problem> {
        let Self::Inside(path, format, place) = self else {
            draft.close(self.path())?;
            return Ok(self.read_in(draft.manifest));
        };
        match draft.document(path, *format) {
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
pub(crate) struct Pins(Vec<(PolicyName, Place)>);

impl Pins {
    pub(crate) fn add(&mut self, policy: &PolicyName, places: Vec<Place>) {
        (self.0).extend(places.into_iter().map(|place| (policy.clone(), place)));
    }

    pub(crate) fn read(&self, draft: &mut Draft<'_>) -> Result<Vec<Option<Value>>, Problem> {
        let read = |(_, place): &(_, Place)| {
            draft.budget.spend(0)?;
            place.read(draft)
        };
        self.0.iter().map(read).collect()
    }

    /// `before` is what an earlier [`Pins::read`] gave.
    pub(crate) fn check(
        &self,
        before: &[Option<Value>],
        draft: &mut Draft<'_>,
    ) -> Result<(), Problem> {
        let after = self.read(draft)?;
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
