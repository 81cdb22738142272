//! The order in which objects reach a cluster: a new revision, or a first, waits for what it needs.
//!
//! The wait is a Work that is not written yet, so it costs no write and needs nothing of an agent.
//! [`references`] finds what a manifest needs, and [`delivery`] how far that has come.

mod delivery;
mod references;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use flotilla_api::{
    Cluster, ORDERED, ObjectId, ResourceBinding, Work, conditions, unorder_command,
};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{Feed, Typed, Unknown};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::delivery::{Delivery, Destination};
use self::references::References;
use crate::index;
use crate::rollout::{Source, content_of};
use crate::scene::{Copy, Scene};
use crate::wanted::{Skipped, Wanted};
use crate::works::Draft;

/// A wait is told only once it has lasted this long. Most are over at once, and to tell takes writes.
const WORTH_TELLING: SignedDuration = SignedDuration::from_secs(3);
/// How often a wait that a burst explains is looked at again.
const IN_A_BURST: SignedDuration = SignedDuration::from_secs(30);

/// Since when some copy of a template has been waiting.
pub(crate) type WaitingSince = Cell<Option<Timestamp>>;

pub(crate) struct Order<'a> {
    scene: &'a Scene<'a>,
    wanted: &'a Wanted<'a>,
    interpreter: &'a Interpreter,
    references: References<'a>,
    since: &'a WaitingSince,
    is_waiting: Cell<bool>,
}

enum Wait {
    For(ObjectId, Delivery),
    /// For the pods of a workload that serves a webhook or an API.
    ToBeReady(ObjectId),
}

impl<'a> Order<'a> {
    pub(crate) fn new(
        (scene, wanted): (&'a Scene<'a>, &'a Wanted<'a>),
        interpreter: &'a Interpreter,
        skipped: &'a Skipped,
        since: &'a WaitingSince,
    ) -> Self {
        let view = scene.view.spec();
        Self {
            scene,
            wanted,
            interpreter,
            references: References { view, skipped },
            since,
            is_waiting: Cell::new(false),
        }
    }

    /// Whether the manifest in `rendered` must not reach its cluster yet. The notes then say why.
    pub(crate) fn holds(
        &self,
        rendered: &Work,
        copy: Option<&Copy>,
        (cluster, source): (&Cluster, &Source),
        draft: &mut Draft,
    ) -> Result<bool, Unknown> {
        let running = copy.filter(|it| !it.origin.standby);
        let running = running.and_then(|it| it.work.spec.workload.manifests.first());
        let manifest = rendered.spec.workload.manifests.first();
        let Some((binding, manifest)) = self.wanted.binding.zip(manifest) else {
            return Ok(false);
        };
        let is_unordered = |it: &Value| it["metadata"]["annotations"][ORDERED] == "false";
        // Nothing may keep a rollback from a cluster.
        let is_no_release = |running| source.earlier.is_some() || self.is_same(running, manifest);
        if running.is_some_and(is_no_release)
            || self.wanted.is_released
            || is_unordered(manifest)
            || is_unordered(&self.wanted.content)
        {
            return Ok(false);
        }
        let to = Destination {
            references: self.references,
            view: self.scene.view,
            cluster,
            dependent: binding,
        };
        // A rollout sends ahead what follows it, and judges a refusal itself.
        let is_led = running.is_some() && source.staged.as_ref().is_some_and(|it| !it.follows);
        let is_a_move = running.is_none() && self.runs_elsewhere(cluster);
        let mut wait = self.for_dependencies(&to, rendered, manifest, is_led, is_a_move)?;
        if wait.is_none() {
            wait = self.for_servers(&to, manifest, running)?;
        }
        if wait.is_none() && is_a_move {
            wait = self.for_companions(&to)?;
        }
        if let Some(wait) = &wait {
            self.tell(wait, (binding, cluster), draft);
        }
        Ok(wait.is_some())
    }

    /// Once every copy has been asked about.
    pub(crate) fn conclude(&self) {
        if !self.is_waiting.get() {
            self.since.set(None);
        }
    }

    /// Scaling, and a change of policy, are no new revision.
    fn is_same(&self, running: &Value, rendered: &Value) -> bool {
        let content = |manifest| content_of(manifest, self.interpreter);
        running == rendered || content(running) == content(rendered)
    }

    fn runs_elsewhere(&self, cluster: &Cluster) -> bool {
        let mut copies = self.scene.copies.iter();
        copies.any(|it| it.cluster_name != cluster.name() && it.has_run(self.scene.view.now()))
    }

    fn for_dependencies(
        &self,
        to: &Destination<'_>,
        rendered: &Work,
        manifest: &Value,
        is_led: bool,
        is_a_move: bool,
    ) -> Result<Option<Wait>, Unknown> {
        let (id, kind) = (self.scene.id, self.wanted.template.kind());
        let mut needed = Vec::new();
        if let Some(origin) = rendered.origin() {
            if origin.template.definition_uid.is_some() {
                needed.push(references::definition_of(kind));
            }
            if origin.references().next().is_some() {
                let named = self.interpreter.dependencies(manifest).unwrap_or_default();
                needed.extend(self.references.resolve(named, manifest, id)?);
            }
        }
        // All are read before any is waited for, so that their kinds load side by side.
        let deliveries: Vec<_> = needed.iter().map(|it| to.delivery_of(it)).collect();
        let mut waits = Vec::new();
        for (needed, delivery) in needed.into_iter().zip(deliveries) {
            let delivery = delivery?;
            let is_passed_over = match &delivery {
                Delivery::NotSent | Delivery::There(_) => true,
                _ if is_led && to.is_required(&needed)? => true,
                Delivery::Refused { has_a_copy, .. } | Delivery::Stopped { has_a_copy, .. } => {
                    (is_a_move && *has_a_copy) || self.is_optional(&needed, manifest)
                }
                Delivery::OnItsWay => false,
            };
            if !is_passed_over && !self.references.lead_from(&needed, id)? {
                waits.push((needed, delivery));
            }
        }
        waits.sort_by_key(|(_, delivery)| !matches!(delivery, Delivery::Refused { .. }));
        let first = waits.into_iter().next();
        Ok(first.map(|(needed, delivery)| Wait::For(needed, delivery)))
    }

    fn is_optional(&self, needed: &ObjectId, manifest: &Value) -> bool {
        let optional = self.interpreter.optional_dependencies(manifest);
        (optional.iter().flatten()).any(|it| it.kind == needed.kind && it.name == needed.name)
    }

    /// A webhook that nothing answers refuses the member's writes, and such an API breaks its
    /// discovery. An edit that calls nothing new goes ahead, as it may be the cure for just that.
    fn for_servers(
        &self,
        to: &Destination<'_>,
        manifest: &Value,
        running: Option<&Value>,
    ) -> Result<Option<Wait>, Unknown> {
        let called = running.map(references::endpoints).unwrap_or_default();
        for endpoint in references::endpoints(manifest).difference(&called) {
            match to.delivery_of(&endpoint.service)? {
                Delivery::NotSent => continue,
                Delivery::There(_) => {}
                Delivery::Refused { has_a_copy, .. } | Delivery::Stopped { has_a_copy, .. }
                    if has_a_copy => {}
                other => return Ok(Some(Wait::For(endpoint.service.clone(), other))),
            }
            let mut wait = None;
            for server in self.references.behind(&endpoint.service)? {
                match to.delivery_of(&server)? {
                    Delivery::NotSent => {}
                    Delivery::There(true) => {
                        wait = None;
                        break;
                    }
                    Delivery::There(false) => wait = Some(Wait::ToBeReady(server)),
                    other => wait = Some(Wait::For(server, other)),
                }
            }
            if wait.is_some() {
                return Ok(wait);
            }
        }
        Ok(None)
    }

    /// A workload that moves finds its policy's objects without replicas there. It does not refer to
    /// them, so it waits only until each has been tried.
    fn for_companions(&self, to: &Destination<'_>) -> Result<Option<Wait>, Unknown> {
        let Some(claim) = to
            .dependent
            .claim()
            .filter(|_| to.dependent.spec.is_workload())
        else {
            return Ok(None);
        };
        let (view, namespace) = (self.scene.view.unwatched(), &self.scene.id.namespace);
        let tag = |cluster| index::Companion {
            policy: &claim.policy,
            namespace,
            cluster,
        };
        let all =
            view.objects_by_index(&Feed::hub(ResourceBinding::kind_in(namespace)), tag(""))?;
        let tried = view.objects_by_index(&Feed::hub(&Work::kinds()[0]), tag(to.cluster.name()))?;
        if tried.len() >= all.len() {
            return Ok(None);
        }
        for binding in all
            .iter()
            .rev()
            .filter_map(|it| it.typed::<ResourceBinding>().ok())
        {
            let id = binding.spec.resource.id();
            // Only the one that is waited for is watched: a policy may have thousands.
            if !binding.is_staged()
                && to.unwatched().delivery_of(&id)? == Delivery::OnItsWay
                && to.delivery_of(&id)? == Delivery::OnItsWay
                && !self.references.lead_from(&id, self.scene.id)?
            {
                return Ok(Some(Wait::For(id, Delivery::OnItsWay)));
            }
        }
        Ok(None)
    }

    fn tell(
        &self,
        wait: &Wait,
        (binding, cluster): (&ResourceBinding, &Cluster),
        draft: &mut Draft,
    ) {
        let (view, now) = (self.scene.view, self.scene.view.now());
        let since = self.since.get().unwrap_or(now);
        self.since.set(Some(since));
        self.is_waiting.set(true);
        // The binding's other conditions say that, and it is the cause.
        if !cluster.is_ready() {
            return;
        }
        let said = binding.status.as_ref().map_or(&[][..], |it| &it.conditions);
        let reasons = [
            conditions::DEPENDENCY_REFUSED,
            conditions::AWAITS_DEPENDENCY,
        ];
        let is_told = conditions::find(said, conditions::RENDERED)
            .is_some_and(|it| reasons.contains(&it.reason.as_str()));
        if !is_told && now < since + WORTH_TELLING {
            return draft.plan.recheck_at(since + WORTH_TELLING);
        }
        if !is_told && view.is_in_a_burst() && matches!(wait, Wait::For(_, Delivery::OnItsWay)) {
            return draft.plan.recheck_at(now + IN_A_BURST);
        }
        let what = match wait {
            Wait::ToBeReady(server) => format!("{server}, which serves it, to be ready"),
            Wait::For(id, Delivery::Refused { why, .. }) => {
                format!("{id}, which is refused ({why})")
            }
            Wait::For(id, Delivery::Stopped { why, .. }) => format!("{id} ({why})"),
            Wait::For(id, _) => format!("{id} to be applied"),
        };
        let command = unorder_command(self.scene.id);
        let message = format!("it waits for {what}. To send it all the same, run `{command}`");
        match wait {
            Wait::For(_, Delivery::Refused { .. }) => {
                (draft.notes).failed(cluster.name(), conditions::DEPENDENCY_REFUSED, message)
            }
            _ => draft.notes.ordered(cluster.name(), message),
        }
    }
}

/// Whether a manifest has its member call a Service, which must then outlive it.
pub(crate) fn calls_a_service(manifest: &Value) -> bool {
    !references::endpoints(manifest).is_empty()
}
