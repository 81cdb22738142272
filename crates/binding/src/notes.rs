//! What this controller has to say about a template, as conditions on its binding.

use flotilla_api::{Condition, Work, conditions, names};
use flotilla_runtime::{Cause, Event, Plan, Site, View, Write};
use jiff::Timestamp;

use crate::scene::Scene;

/// Messages name this many clusters, and count the rest.
const NAMED: usize = 5;

#[derive(Default)]
pub(crate) struct Notes {
    failures: Remarks,
    failure_reason: Option<&'static str>,
    awaited: Remarks,
    overridden: Remarks,
    staged: Remarks,
    ordered: Remarks,
    moves: Remarks,
    held: Remarks,
    pub(crate) flapping: Option<String>,
    /// The reason and the message, when a namespaced policy asks for more than it may.
    pub(crate) refused: Option<(&'static str, String)>,
}

#[derive(Default)]
struct Remarks(Vec<String>);

impl Remarks {
    fn add(&mut self, cluster: &str, remark: String) {
        self.0.push(format!("{cluster}: {remark}"));
    }

    fn text(&self) -> Option<String> {
        let named = self.0.get(..NAMED).unwrap_or(&self.0).join("; ");
        match self.0.len() {
            0 => None,
            1..=NAMED => Some(named),
            count => Some(format!("{named}; and {} more", count - NAMED)),
        }
    }
}

impl Notes {
    pub(crate) fn failed(&mut self, cluster: &str, reason: &'static str, error: String) {
        self.failure_reason.get_or_insert(reason);
        self.failures.add(cluster, error);
    }

    pub(crate) fn awaiting(&mut self, cluster: &str, what: String) {
        self.awaited.add(cluster, what);
    }

    pub(crate) fn overridden(&mut self, cluster: &str, how: String) {
        self.overridden.add(cluster, how);
    }

    pub(crate) fn staged(&mut self, cluster: &str, wait: String) {
        self.staged.add(cluster, wait);
    }

    pub(crate) fn ordered(&mut self, cluster: &str, wait: String) {
        self.ordered.add(cluster, wait);
    }

    pub(crate) fn moving(&mut self, cluster: &str, wait: String) {
        self.moves.add(cluster, wait);
    }

    /// For a move that waits for a person.
    pub(crate) fn held(&mut self, cluster: &str, why: String) {
        self.held.add(cluster, why.clone());
        self.moving(cluster, why);
    }

    /// Turns the writes to Works that the hub has just refused into failures to report.
    pub(crate) fn take_refusals(&mut self, writes: &mut Vec<Write>, view: View<'_>) {
        for outcome in view
            .outcomes()
            .iter()
            .filter(|outcome| outcome.write.target.kind.is::<Work>())
        {
            let target = &outcome.write.target;
            if let Err(failure) = &outcome.result
                && !failure.is_routine()
                && failure.cause != Cause::NamespaceMissing
            {
                writes.retain(|write| write.target != *target);
                let cluster = names::cluster_of(&target.namespace).unwrap_or_default();
                self.failed(
                    cluster,
                    "SyncWorkFailed",
                    format!("the hub refuses its Work: {failure}"),
                );
            }
        }
    }

    /// `is_rendered` is false while the placement is not known. What was last said of it stands.
    pub(crate) fn publish(self, scene: &Scene<'_>, is_rendered: bool, plan: &mut Plan) {
        let failure = self.failure_reason.zip(self.failures.text());
        if let Some(((reason, message), template)) = failure.clone().zip(scene.template.as_ref()) {
            plan.warnings.push(
                Event::normal(
                    template.target(&Site::Hub),
                    template.uid().clone(),
                    reason,
                    message,
                )
                .as_warning(),
            );
            // A script that failed is tried again, as its failure may have been for lack of time.
            plan.recheck_at(scene.view.now() + jiff::SignedDuration::from_secs(30));
        }
        let Some(binding) = scene.binding() else {
            return;
        };
        let mut after = binding.clone();
        let (list, now) = (
            &mut after.status.get_or_insert_default().conditions,
            scene.view.now(),
        );
        let before = list.clone();
        say(
            list,
            conditions::FLAPPING,
            self.flapping
                .map(|message| (true, "DeletedAndRecreated", message)),
            now,
        );
        if is_rendered {
            let failure = failure.or(self
                .awaited
                .text()
                .map(|message| ("ExecutionSpaceMissing", message)));
            let failure = failure.map(|(reason, message)| (false, reason, message));
            if failure.is_some() && !conditions::is_false(list, conditions::FULLY_APPLIED) {
                say(list, conditions::FULLY_APPLIED, failure.clone(), now);
            }
            let overridden = self
                .overridden
                .text()
                .map(|message| (true, "ReplicasOverridden", message));
            let refused = (self.refused).map(|(reason, message)| (true, reason, message));
            let staged = self
                .staged
                .text()
                .map(|message| (true, conditions::AWAITS_ROLLOUT, message));
            let ordered =
                (self.ordered.text()).map(|message| (true, conditions::AWAITS_DEPENDENCY, message));
            say(
                list,
                conditions::RENDERED,
                failure.or(ordered).or(staged).or(refused).or(overridden),
                now,
            );
            say(
                list,
                conditions::MOVING,
                self.moves
                    .text()
                    .map(|message| (true, "CopiesWaiting", message)),
                now,
            );
            let held = self.held.text();
            let held = held.map(|message| (true, conditions::AWAITS_CONFIRMATION, message));
            say(list, conditions::DELETIONS_HELD, held, now);
        }
        if *list != before {
            plan.writes.extend(Write::status(binding, &after));
        }
    }
}

fn say(list: &mut Vec<Condition>, type_: &str, what: Option<(bool, &str, String)>, now: Timestamp) {
    match what {
        Some((status, reason, message)) => {
            conditions::set(list, type_, status, reason, message, None, now)
        }
        None => conditions::remove(list, type_),
    }
}
