//! Which revision of its inputs a Work is rendered from.

use std::rc::Rc;

use flotilla_api::{CopyScripts, Revision, Staged};
use flotilla_overrides::AsRecorded;

use super::inputs::Inputs;

/// The default is everything as it is now, which is what a template without a rollout gets.
#[derive(Default)]
pub struct Source {
    pub staged: Option<Staged>,
    /// The template and its overrides, unless they are the present ones.
    pub earlier: Option<Rc<Inputs>>,
    /// The cluster as the overrides found it, unless they would find it so now.
    pub as_read: Option<AsRecorded>,
    pub scripts: Option<CopyScripts>,
}

impl Source {
    /// The revision of its template that a Work is to name, given the one that it named `before`.
    /// A Work that is behind never names the `present` one, even if only an override has changed,
    /// or it would be reported as up to date.
    pub fn template_revision(&self, before: &Revision, present: &Revision) -> Revision {
        match &self.earlier {
            None => present.clone(),
            Some(_) if before != present && !before.content.is_empty() => before.clone(),
            Some(inputs) => Revision {
                content: inputs.revision.clone(),
                generation: before.generation,
            },
        }
    }
}
