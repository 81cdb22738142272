//! The order in which objects reach a cluster: a new revision, or a first, waits for what it needs.
//!
//! The wait is a Work that is not written yet, so it costs no write and needs nothing of an agent.

use std::fmt;

use flotilla_api::{ORDERED, ObjectId, Reason, ResourceBinding, Work, conditions, unorder_command};
use flotilla_copies::revisions::{Source, unmarked};
use flotilla_copies::{Copy, Desired, Target};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{Feed, News, Typed, Unknown, View};
use serde_json::Value;

use crate::index::{OfPolicy, Part};
use crate::notes::Notes;
use crate::observe::dependency::{DependencyState as State, Destination};
use crate::observe::references::{self, References};
use crate::settings::Settings;

pub(crate) struct Order<'a> {
    pub(crate) desired: &'a Desired<'a>,
    pub(crate) interpreter: &'a Interpreter,
    pub(crate) settings: &'a Settings,
    pub(crate) view: View<'a>,
}

/// Another template that a manifest waits for, and how far that has come.
struct Awaited(ObjectId, State);

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(id, state) = self;
        match state {
            State::Applied | State::Ready => write!(f, "{id}, which serves it, to be ready"),
            State::Refused(it) => write!(f, "{id}, which is refused ({})", it.why),
            State::Stopped(it) => write!(f, "{id} ({})", it.why),
            State::NotSent | State::OnItsWay => write!(f, "{id} to be applied"),
        }
    }
}

impl Order<'_> {
    /// Whether the manifest in `rendered` must not reach its cluster yet. The notes then say why.
    pub(crate) fn holds(
        &self,
        rendered: &Work,
        copy: Option<&Copy>,
        target: &Target,
        source: &Source,
        notes: &mut Notes,
    ) -> Result<bool, Unknown> {
        let running = (copy.filter(|it| !it.origin.standby)).and_then(|it| it.work.manifest());
        let Some((binding, manifest)) = self.desired.binding.zip(rendered.manifest()) else {
            return Ok(false);
        };
        let is_unordered = |it: &Value| it["metadata"]["annotations"][ORDERED] == "false";
        // Nothing may keep a rollback from a cluster.
        let is_nothing_new = |running| source.earlier.is_some() || self.is_same(running, manifest);
        if running.is_some_and(is_nothing_new)
            || self.desired.is_released()
            || is_unordered(manifest)
            || is_unordered(&self.desired.content)
        {
            return Ok(false);
        }
        let to = Destination {
            references: References {
                view: self.view.spec(),
                settings: self.settings,
            },
            view: self.view,
            cluster: &target.cluster,
            dependent: binding,
        };
        let runs_elsewhere =
            |it: &Copy| it.cluster_name != to.cluster.name() && it.has_run(self.view.now());
        let change = match running {
            None if self.desired.seen.copies.iter().any(runs_elsewhere) => Change::Move,
            Some(_) if source.staged.as_ref().is_some_and(|it| !it.follows) => Change::Staged,
            _ => Change::Plain,
        };
        let mut awaited = self.dependency(&to, rendered, manifest, change)?;
        if awaited.is_none() {
            awaited = self.server(&to, manifest, running)?;
        }
        if awaited.is_none() && change == Change::Move {
            awaited = self.companion(&to)?;
        }
        if let Some(awaited) = &awaited {
            let is_unedited = |it: &Copy| it.origin.template.revision == self.desired.revision;
            let may_read_as_finished = running.is_some() && copy.is_some_and(is_unedited);
            self.tell(awaited, &to, may_read_as_finished, notes);
        }
        Ok(awaited.is_some())
    }

    /// Scaling, and a change of policy, are no new revision.
    fn is_same(&self, running: &Value, rendered: &Value) -> bool {
        let content = |manifest| {
            let mut content = unmarked(manifest);
            self.interpreter.revise_replicas(&mut content, 0).ok();
            content
        };
        running == rendered || content(running) == content(rendered)
    }

    /// What the manifest refers to, or its CRD. One that is refused is named before the others.
    fn dependency(
        &self,
        to: &Destination<'_>,
        rendered: &Work,
        manifest: &Value,
        change: Change,
    ) -> Result<Option<Awaited>, Unknown> {
        let (id, mut needed) = (&self.desired.seen.id, Vec::new());
        if let Some(origin) = rendered.origin() {
            if origin.template.is_custom() {
                needed.push(references::definition_of(self.desired.template.kind()));
            }
            if origin.references().next().is_some() {
                let named = self.interpreter.dependencies(manifest).unwrap_or_default();
                needed.extend(to.references.resolve(named, manifest, id)?);
            }
        }
        // All are read before any is waited for, so that their loads and requests run side by side.
        let states: Vec<_> = needed.iter().map(|it| to.state_of(it)).collect();
        let (mut awaited, mut applied) = (Vec::new(), Vec::new());
        for (needed, state) in needed.into_iter().zip(states) {
            let state = state?;
            let is_passed_over = match &state {
                State::NotSent => true,
                _ if change == Change::Staged && to.is_required(&needed)? => true,
                State::Applied | State::Ready => {
                    applied.push(needed);
                    continue;
                }
                State::OnItsWay => false,
                State::Stopped(it) | State::Refused(it) => {
                    (change == Change::Move && it.has_a_copy) || self.is_optional(&needed, manifest)
                }
            };
            if !is_passed_over && !to.references.lead_from(&needed, id)? {
                awaited.push(Awaited(needed, state));
            }
        }
        // The hub is asked last, when nothing else is in the way.
        applied.retain(|_| awaited.is_empty());
        let answers = Vec::from_iter(applied.iter().map(|it| to.has_an_unseen_edit(it)));
        for (needed, is_edited) in applied.into_iter().zip(answers) {
            // The edit may have reached the cache since the state was read.
            if is_edited? || to.state_of(&needed)? == State::OnItsWay {
                awaited.push(Awaited(needed, State::OnItsWay));
            }
        }
        Ok((awaited.into_iter()).min_by_key(|it| !matches!(it.1, State::Refused(_))))
    }

    fn is_optional(&self, needed: &ObjectId, manifest: &Value) -> bool {
        let optional = self.interpreter.optional_dependencies(manifest);
        (optional.iter().flatten()).any(|it| it.kind == needed.kind && it.name == needed.name)
    }

    /// What serves a webhook or an API. A webhook that nothing answers refuses the member's writes,
    /// and such an API breaks its discovery. An edit that calls nothing new goes ahead, as it may be
    /// the cure for just that.
    fn server(
        &self,
        to: &Destination<'_>,
        manifest: &Value,
        running: Option<&Value>,
    ) -> Result<Option<Awaited>, Unknown> {
        let called = running.map(references::endpoints).unwrap_or_default();
        let all = references::endpoints(manifest);
        let new = all.difference(&called);
        'endpoints: for (endpoint, state) in
            Vec::from_iter(new.map(|it| (it, to.state_of(&it.service))))
        {
            match state? {
                State::NotSent => continue,
                State::Applied | State::Ready => {}
                State::Stopped(it) | State::Refused(it) if it.has_a_copy => {}
                state => return Ok(Some(Awaited(endpoint.service.clone(), state))),
            }
            let mut awaited = None;
            for workload in to.references.behind(&endpoint.service)? {
                match to.state_of(&workload)? {
                    State::NotSent => {}
                    State::Ready => continue 'endpoints,
                    state => awaited = Some(Awaited(workload, state)),
                }
            }
            if awaited.is_some() {
                return Ok(awaited);
            }
        }
        Ok(None)
    }

    /// One of the policy's objects without replicas, which a workload that moves is to find there.
    /// It does not refer to them, so it waits only until each has been tried.
    fn companion(&self, to: &Destination<'_>) -> Result<Option<Awaited>, Unknown> {
        let Some(claim) = (to.dependent.claim()).filter(|_| to.dependent.spec.is_workload()) else {
            return Ok(None);
        };
        let (view, namespace) = (self.view.unwatched(), &self.desired.seen.id.namespace);
        let read = |kind, part| {
            view.objects_by_index(&Feed::hub(kind), OfPolicy(&claim.policy, namespace, part))
        };
        let all = read(ResourceBinding::kind_in(namespace), Part::Companions)?;
        let cluster = to.cluster.name();
        let tried = read(&Work::kinds()[0], Part::CompanionsTriedIn(cluster))?;
        if tried.len() >= all.len() {
            return Ok(None);
        }
        for binding in (all.iter().rev()).filter_map(|it| it.typed::<ResourceBinding>().ok()) {
            let id = binding.spec.resource.id();
            // Only the one that is waited for is watched: a policy may have thousands.
            if !binding.is_staged()
                && to.glance_at(&id)? == State::OnItsWay
                && to.state_of(&id)? == State::OnItsWay
                && !to.references.lead_from(&id, &self.desired.seen.id)?
            {
                return Ok(Some(Awaited(id, State::OnItsWay)));
            }
        }
        Ok(None)
    }

    fn tell(
        &self,
        awaited: &Awaited,
        to: &Destination<'_>,
        may_read_as_finished: bool,
        notes: &mut Notes,
    ) {
        let said =
            conditions::find(to.dependent.conditions(), conditions::RENDERED).map(Reason::of);
        let is_told = matches!(
            said,
            Some(Reason::DependencyRefused | Reason::AwaitsDependency)
        );
        // Most waits are over at once, and to tell of one takes two writes.
        let news = match awaited.1 == State::OnItsWay && self.view.is_in_a_burst() {
            // The template is as it was, so only this tells its status that a change is on its way.
            _ if may_read_as_finished => News::Urgent,
            true => News::Pending,
            false => News::Partial,
        };
        // Of a cluster that is not Ready the binding's other conditions tell, and that is the cause.
        if !to.cluster.is_ready() || !(is_told || self.view.may_report(news)) {
            return;
        }
        let cluster = to.cluster.name();
        let command = unorder_command(&self.desired.seen.id);
        let message = format!("it waits for {awaited}. To send it all the same, run `{command}`");
        match awaited.1 {
            State::Refused(_) => notes.fail(Reason::DependencyRefused, cluster, message),
            _ => notes.add(Reason::AwaitsDependency, cluster, message),
        }
    }
}

/// What a manifest is to its cluster.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// The first of a template that runs elsewhere.
    Move,
    /// A revision from the template's own rollout, which sends the dependencies ahead and judges a
    /// refusal itself.
    Staged,
    Plain,
}
