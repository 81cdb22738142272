//! Staged rollout: decides which revision of its inputs each cluster's Work is rendered from.
//!
//! [`stages`] moves the binding's status on, and [`record`] copies it to where no one else writes.
//! A Work only ever follows what is in both, so a crash at any point repeats no step and skips none.

mod arrival;
mod baseline;
mod circumstances;
mod follow;
mod inputs;
mod lead;
mod pods;
mod record;
mod report;
mod stages;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use flotilla_api::{CopyScripts, ResourceBinding, Revision, Staged};
use flotilla_interpreter::Interpreter;
use flotilla_overrides::AsRead;
use flotilla_runtime::Unknown;
use serde_json::Value;

pub(crate) use self::arrival::Arrival;
pub(crate) use self::follow::kept_by_a_rollout;
use self::inputs::Inputs;
use self::lead::Lead;
pub(crate) use self::record::{forget, remember};
use self::store::Store;
use crate::render::Renderer;
use crate::scene::{Copy, Scene};
use crate::wanted::Wanted;
use crate::works::Draft;

/// What makes a manifest a revision: all but its markers and its replica count.
pub(crate) fn content_of(manifest: &Value, interpreter: &Interpreter) -> Value {
    let mut content = inputs::unmarked(manifest);
    interpreter.revise_replicas(&mut content, 0).ok();
    content
}

/// What a Work is rendered from.
#[derive(Default)]
pub(crate) struct Source {
    /// `None` where no rollout has a say.
    pub(crate) staged: Option<Staged>,
    /// `None` for the template and the overrides as they are now.
    pub(crate) earlier: Option<Rc<Inputs>>,
    /// `None` if the overrides find the cluster as that revision did.
    pub(crate) as_read: Option<AsRead>,
    /// `None` where no rollout has a say.
    pub(crate) scripts: Option<CopyScripts>,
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
        let planned = follow::plan(self, binding, &mut sources, draft)
            .and_then(|()| self.lead(binding, &mut sources, draft));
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

    fn lead(
        self,
        binding: &ResourceBinding,
        sources: &mut Sources,
        draft: &mut Draft,
    ) -> Result<(), Unknown> {
        let policy = binding.spec.extensions().rollout.as_ref();
        let store = match Store::open(self.scene.id, self.scene.view) {
            // Only what has had stages depends on the right to read revisions.
            Err(Unknown::Failed(_)) if !binding.is_staged() && !self.was_staged() => return Ok(()),
            store => store?,
        };
        if policy.is_some() {
            return Lead::new(self, binding, &store)?.plan(policy, sources, draft);
        }
        let recorded = record::status(binding, store.record.as_ref());
        // A client that does not know the field drops it from a binding, until the detector comes.
        if (recorded.is_some() || self.was_staged())
            && arrival::lags_its_policy(binding, self.scene)?
        {
            sources.hold_the_rest(self.wanted);
            return Ok(());
        }
        if recorded.is_some_and(|it| it.phase.has_failed()) {
            let lead = Lead::new(self, binding, &store)?;
            if lead.holds_a_failure()? {
                return lead.plan(None, sources, draft);
            }
        }
        // The record goes before any Work moves on, or a `rollout` that came back would send the
        // clusters back to it.
        let erase = report::erase(binding);
        if erase.is_some() || store.has_record() {
            sources.hold_the_rest(self.wanted);
        }
        draft.plan.writes.extend(store.delete_all());
        draft.plan.writes.extend(erase);
        Ok(())
    }

    fn was_staged(self) -> bool {
        self.living.iter().any(|copy| copy.own_revision().is_some())
    }

    fn copy_in(self, cluster: &str) -> Option<&'a Copy> {
        let mut living = self.living.iter().copied();
        living.find(|copy| copy.cluster_name == cluster)
    }
}
