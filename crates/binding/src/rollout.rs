//! Staged rollout: decides which revision of its inputs each cluster's Work is rendered from.
//!
//! The binding's status is the record. [`stages`] moves it on, and a Work only ever follows what
//! the hub has already stored there, so a crash at any point repeats no step and skips none.

mod baseline;
mod follow;
mod inputs;
mod lead;
mod report;
mod stages;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use flotilla_api::{ResourceBinding, Revision, Staged};
use flotilla_runtime::{Unknown, Write};

pub(crate) use self::follow::kept_by_a_rollout;
use self::inputs::Inputs;
use self::store::Store;
use crate::render::Renderer;
use crate::scene::{Copy, Scene};
use crate::wanted::Wanted;
use crate::works::Draft;

/// What a Work is rendered from.
#[derive(Default)]
pub(crate) struct Source {
    /// `None` where no rollout has a say.
    pub(crate) staged: Option<Staged>,
    /// `None` for the template and the overrides as they are now.
    pub(crate) earlier: Option<Rc<Inputs>>,
}

impl Source {
    /// What a Work that says `before` is to say of its template, which is now at `present`. One
    /// that is behind never names the present, though only an override may have changed.
    pub(crate) fn template_revision(&self, before: &Revision, present: &Revision) -> Revision {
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

/// The source of each cluster that a rollout governs.
#[derive(Default)]
pub(crate) struct Sources {
    governed: BTreeMap<String, Option<Source>>,
    otherwise: Source,
}

impl Sources {
    /// `None` while the cluster's revision is not known: its copy only scales, and none is made.
    pub(crate) fn of(&self, cluster: &str) -> Option<&Source> {
        match self.governed.get(cluster) {
            Some(source) => source.as_ref(),
            None => Some(&self.otherwise),
        }
    }

    fn hold_the_rest(&mut self, wanted: &Wanted<'_>) {
        for name in wanted.targets.keys() {
            self.governed.entry(name.clone()).or_insert(None);
        }
    }
}

/// A template whose placement is known, and the copies that were made from it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) scene: &'a Scene<'a>,
    pub(crate) wanted: &'a Wanted<'a>,
    pub(crate) renderer: &'a Renderer<'a>,
    pub(crate) living: &'a [&'a Copy],
}

impl<'a> Subject<'a> {
    pub(crate) fn plan(self, draft: &mut Draft) -> Result<Sources, Unknown> {
        let mut sources = Sources::default();
        let Some(binding) = self.wanted.binding else {
            return Ok(sources);
        };
        let planned =
            follow::plan(self, binding, &mut sources, draft).and_then(|()| {
                match &binding.spec.extensions().rollout {
                    Some(policy) => lead::plan(self, binding, policy, &mut sources, draft),
                    None => self.retire(binding, &mut sources, draft),
                }
            });
        match planned {
            Err(Unknown::Failed(failure)) => {
                let cause = format!("its revision cannot be told: {failure}");
                draft.notes.failed("every cluster", "RolloutFailed", cause);
                sources.hold_the_rest(self.wanted);
            }
            planned => planned?,
        }
        Ok(sources)
    }

    /// Clears up after a `rollout` that was taken out of the policy. The record goes before any
    /// Work moves on, or a `rollout` that came back would send the clusters back to it.
    fn retire(
        self,
        binding: &ResourceBinding,
        sources: &mut Sources,
        draft: &mut Draft,
    ) -> Result<(), Unknown> {
        let erase = report::erase(binding);
        let was_staged = self.living.iter().any(|copy| copy.own_revision().is_some());
        if erase.is_some() || was_staged {
            draft.plan.writes.extend(forget(self.scene)?);
        }
        if erase.is_some() {
            sources.hold_the_rest(self.wanted);
        }
        draft.plan.writes.extend(erase);
        Ok(())
    }

    fn copy_in(self, cluster: &str) -> Option<&'a Copy> {
        let mut living = self.living.iter().copied();
        living.find(|copy| copy.cluster_name == cluster)
    }
}

/// Deletes every revision that is kept for a template.
pub(crate) fn forget(scene: &Scene<'_>) -> Result<Vec<Write>, Unknown> {
    match Store::open(scene.id, scene.view) {
        Ok(store) => Ok(store.delete_all_but(&[])),
        // Nothing else depends on the right to read revisions, and what is left is only clutter.
        Err(Unknown::Failed(_)) => Ok(Vec::new()),
        Err(pending) => Err(pending),
    }
}
