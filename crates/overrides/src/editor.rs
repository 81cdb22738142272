//! A manifest while it is being changed. A document inside it is parsed once, and stays open until
//! something else needs its text.

use std::collections::BTreeMap;

use flotilla_api::FieldPatch;
use serde_json::Value;

use crate::budget::{Budget, size};
use crate::embedded::Format;
use crate::error::Problem;
use crate::{patch, protected_fields};

pub(crate) struct Editor<'a> {
    /// The text of an open document is out of date here.
    pub(crate) manifest: &'a mut Value,
    pub(crate) budget: &'a mut Budget,
    /// The parsed documents, by the pointer to their text.
    open: BTreeMap<String, (Format, Value)>,
}

impl<'a> Editor<'a> {
    pub(crate) fn new(manifest: &'a mut Value, budget: &'a mut Budget) -> Self {
        Self {
            manifest,
            budget,
            open: BTreeMap::new(),
        }
    }

    pub(crate) fn patch_document(
        &mut self,
        path: &str,
        format: Format,
        patches: &[FieldPatch],
    ) -> Result<(), Problem> {
        for change in patches {
            let value = change.value.as_ref();
            self.budget.spend(value.map_or(0, size))?;
            let document = self.document(path, format)?;
            patch::apply(document, change.operator, &change.sub_path, value)
                .map_err(|problem| Problem::Inside(path.to_owned(), problem.into()))?;
        }
        if protected_fields::is_read_between_overriders(path) {
            self.write_back(path)?;
        }
        Ok(())
    }

    /// The document whose text is at `path`, opened if it was not.
    pub(crate) fn document(&mut self, path: &str, format: Format) -> Result<&mut Value, Problem> {
        let pointer = patch::locate(self.manifest, path)?;
        if self.open.get(&pointer).is_some_and(|open| open.0 != format) {
            self.write_back(&pointer)?;
        }
        let open = match self.open.remove(&pointer) {
            Some(open) => open,
            None => {
                let text = patch::string_at(self.manifest, path)?;
                let document = format.read(text, path)?;
                self.budget
                    .spend(size(&document).saturating_sub(text.len()))?;
                (format, document)
            }
        };
        Ok(&mut self.open.entry(pointer).or_insert(open).1)
    }

    /// Writes back the documents that reading or changing this path could touch or move.
    pub(crate) fn write_back(&mut self, path: &str) -> Result<(), Problem> {
        if self.open.is_empty() {
            return Ok(());
        }
        let pointer = patch::locate(self.manifest, path)?;
        let scope = patch::list_of(self.manifest, &pointer).unwrap_or(&pointer);
        let is_touched = |open: &String, _: &mut _| {
            patch::is_within(open, scope) || patch::is_within(scope, open)
        };
        for (pointer, (format, document)) in self.open.extract_if(.., is_touched) {
            let written = format.write(&document, &pointer)?;
            let text = patch::string_at(self.manifest, &pointer)?;
            self.budget
                .spend(written.len().saturating_sub(text.len()))?;
            *text = written;
        }
        Ok(())
    }
}
