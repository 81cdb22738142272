//! A manifest while it is being changed. A document inside it is parsed once, and stays open until
//! something else needs its text.

use std::collections::BTreeMap;

use flotilla_api::{FieldPatch, OverrideOperator};
use serde_json::Value;

use crate::budget::{Budget, size};
use crate::embedded::Format;
use crate::error::Problem;
use crate::{guard, patch};

pub(crate) struct Draft<'a> {
    /// The text of an open document is out of date here.
    pub(crate) manifest: &'a mut Value,
    pub(crate) budget: &'a mut Budget,
    /// By the pointer to the text.
    open: BTreeMap<String, (Format, Value)>,
}

impl<'a> Draft<'a> {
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
            self.budget.spend(change.value.as_ref().map_or(0, size))?;
            let document = self.document(path, format)?;
            patch::apply(
                document,
                change.operator,
                &change.sub_path,
                change.value.as_ref(),
            )
            .map_err(|problem| Problem::Inside(path.to_owned(), problem.into()))?;
        }
        if guard::watches(path) {
            self.close(path)?;
        }
        Ok(())
    }

    pub(crate) fn document(&mut self, path: &str, format: Format) -> Result<&mut Value, Problem> {
        let pointer = patch::locate(self.manifest, OverrideOperator::Replace, path)?;
        if self.open.get(&pointer).is_some_and(|open| open.0 != format) {
            self.close(&pointer)?;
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
    pub(crate) fn close(&mut self, path: &str) -> Result<(), Problem> {
        if self.open.is_empty() {
            return Ok(());
        }
        let pointer = patch::locate(self.manifest, OverrideOperator::Replace, path)?;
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
