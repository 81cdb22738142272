//! Runs the planners on a copy of the hub until they rest, with a clock that skips every wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{ObjectId, ResourceBinding};
use flotilla_model::{Host, Model, Process, Response};
use flotilla_runtime::{Controller, Kind, Rest, Target, Write};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::Error;
use crate::copies::{Copies, works};
use crate::edits::Edits;
use crate::hub::HubCopy;
use crate::journal::Journal;
use crate::members::Members;
use crate::snapshot::Snapshot;
use crate::stages::{self, Approval};

/// Far more steps than a rollout over hundreds of clusters takes.
const MOST_STEPS: u32 = 50_000;
/// Some keys ask to be planned again for ever. Each time that this changes nothing, the key waits
/// twice as long, and after this many times, which is three days, it is left alone.
const IDLE_ROUNDS: u32 = 20;

/// The hub and the members once nothing is left to do.
pub(crate) struct Outcome {
    pub(crate) started: Timestamp,
    pub(crate) hub: Model,
    /// What the members ran at the start.
    pub(crate) before: Copies,
    pub(crate) copies: Copies,
    pub(crate) journal: Journal,
    pub(crate) approvals: Vec<Approval>,
}

/// Whenever the planners rest, the members answer; failing that, people approve; failing that,
/// time passes.
pub(crate) fn settle(
    snapshot: &Snapshot<'_>,
    edits: &Edits,
    now: Timestamp,
) -> Result<Outcome, Error> {
    let mut hub = HubCopy::new(snapshot, now);
    hub.model.set_catalog(edits.catalog.clone());
    hub.load(works(), "")?;
    let (mut members, mut approvals) = (Members::observe(&hub.model), Vec::new());
    for edit in &edits.all {
        hub.edit(edit, &edits.catalog)?;
    }
    let mut process = Process::start(controllers(), &hub.model);
    let mut run = Run {
        hub,
        started: now,
        version: 0,
        idle: BTreeMap::new(),
    };
    for _ in 0..MOST_STEPS {
        process.run(&mut run)?;
        let hub = &mut run.hub.model;
        if members.answer(hub, snapshot.source) || stages::approve(hub, &mut approvals) {
            continue;
        }
        let Some(due) = process.next_timer() else {
            members.finish(hub);
            return Ok(Outcome {
                started: now,
                hub: run.hub.model,
                before: members.before,
                copies: members.copies,
                journal: members.journal,
                approvals,
            });
        };
        hub.now = hub.now.max(due);
    }
    Err(Error::Restless)
}

/// Every role but execution, whose part [`Members`] plays.
fn controllers() -> Vec<Arc<dyn Controller>> {
    let mut clusters = flotilla_cluster::controllers();
    // No agent renews its Lease here, and a cluster is to stay as Ready as it is.
    clusters.retain(|controller| controller.name() == "cluster");
    [
        clusters,
        flotilla_detector::controllers(Default::default()),
        flotilla_scheduler::controllers(),
        flotilla_binding::controllers(Default::default()),
        flotilla_rollout::controllers(),
        flotilla_status::controllers(),
    ]
    .concat()
}

struct Run<'a> {
    hub: HubCopy<'a>,
    started: Timestamp,
    /// The hub's resource version when the present round began.
    version: u64,
    /// For each key with a timer: when that is due, and how often it has fired for nothing.
    idle: BTreeMap<(&'static str, ObjectId), (Timestamp, u32)>,
}

impl Run<'_> {
    /// Whether this is the scheduler, with a binding that has found no room. Its clock stands
    /// still: members report no usage here, so in time the room reserved in them would seem free.
    fn waits_for_room(&self, controller: &str, key: &ObjectId) -> bool {
        let failure = || {
            let at = Target::hub::<ResourceBinding>(&key.namespace, &key.name);
            let binding = ResourceBinding::deserialize(self.hub.model.get(&at)?).ok()?;
            (binding.decision()?.failure).filter(|_| binding.spec.competes())
        };
        controller.starts_with("scheduler") && failure().is_some()
    }
}

impl Host for Run<'_> {
    type Error = Error;

    fn model(&mut self) -> &mut Model {
        &mut self.hub.model
    }

    fn load(&mut self, kind: &Kind, namespace: &str) -> Result<(), Error> {
        self.hub.load(kind, namespace)
    }

    fn write(&mut self, write: &Write) -> Result<Response, Error> {
        self.hub.perform(write)
    }

    fn start_round(&mut self, controller: &str, key: &ObjectId) -> Timestamp {
        self.version = self.hub.model.version();
        match self.waits_for_room(controller, key) {
            true => self.started,
            false => self.hub.model.now,
        }
    }

    fn end_round(&mut self, controller: &'static str, key: &ObjectId, rest: &mut Rest) {
        let (now, task) = (self.hub.model.now, (controller, key.clone()));
        let idle = match self.idle.remove(&task) {
            Some((due, idle)) if self.version == self.hub.model.version() => {
                idle + u32::from(due <= now)
            }
            _ => 0,
        };
        let retry = rest.failure.take().map(|_| now);
        let Some(asked) = retry.or(rest.recheck.take()) else {
            return;
        };
        let due = asked.max(now + SignedDuration::from_millis(250 << idle.min(IDLE_ROUNDS)));
        self.idle.insert(task, (due, idle));
        if idle < IDLE_ROUNDS && !self.waits_for_room(controller, key) {
            rest.recheck = Some(due);
        }
    }
}
