//! Builds a template's new status from its old one, in the very form that the API server stores.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::fleet::{Fleet, Member, Stages};
use crate::json::{Json, is_empty};
use crate::kind::Kind;

/// The conditions by which kstatus, and so Helm and Flux, knows any kind to be unfinished or failed.
pub(super) const RECONCILING: &str = "Reconciling";
pub(super) const STALLED: &str = "Stalled";
/// The reason of a condition that no member has given.
pub(super) const WAITING: &str = "WaitingForClusters";

/// How the API server stores a count of 0. Matching it lets callers skip a write by comparing.
#[derive(Clone, Copy)]
pub(super) enum Zero {
    Omitted,
    Written,
}

/// What a condition says, without its type and its times.
pub(super) struct Condition(Value);

impl Condition {
    pub(super) fn new(status: &str, reason: &str, message: impl Into<String>) -> Self {
        Self(json!({"status": status, "reason": reason, "message": message.into()}))
    }

    pub(super) fn yes(reason: &str, message: impl Into<String>) -> Self {
        Self::new("True", reason, message)
    }

    pub(super) fn no(reason: &str, message: impl Into<String>) -> Self {
        Self::new("False", reason, message)
    }

    /// What a member's own condition says, under the member's name.
    pub(super) fn quoted(member: &Member, condition: &Value) -> Self {
        let status = match condition.text("/status") {
            known @ ("True" | "False") => known,
            _ => "Unknown",
        };
        let message = match condition.text("/message") {
            "" => format!("As in {}.", member.name()),
            message => format!("{}: {message}", member.name()),
        };
        let reason = condition["reason"].as_str().unwrap_or("Reported");
        Self::new(status, reason, message)
    }
}

/// A time as the API server stores it.
pub(super) fn stamp(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub(super) struct StatusBuilder<'a> {
    kind: Kind,
    pub(super) template: &'a Value,
    pub(super) fleet: Fleet<'a>,
    /// The members that sums are taken over.
    counted: Fleet<'a>,
    status: Map<String, Value>,
}

impl<'a> StatusBuilder<'a> {
    pub(super) fn new(kind: Kind, template: &'a Value, fleet: &Fleet<'a>) -> Self {
        let status = template["status"].as_object().cloned().unwrap_or_default();
        Self {
            kind,
            template,
            fleet: *fleet,
            counted: *fleet,
            status,
        }
    }

    /// The status that the template has now.
    pub(super) fn old(&self) -> &'a Value {
        &self.template["status"]
    }

    pub(super) fn now(&self) -> String {
        stamp(self.fleet.now)
    }

    pub(super) fn generation(&self) -> i64 {
        self.template.count("/metadata/generation")
    }

    /// A field of the new status, or null.
    pub(super) fn get(&self, field: &str) -> &Value {
        self.status.get(field).unwrap_or(&Value::Null)
    }

    /// Unless the copies are parts of a whole, takes counts from the one with the least progress.
    pub(super) fn count_by<P: Ord>(&mut self, progress: impl Fn(&Member<'a>) -> P) {
        self.counted = self.fleet.counted(progress);
    }

    /// Sets a field, or removes it if the value is null or empty.
    pub(super) fn set(&mut self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        if is_empty(&value) {
            self.status.remove(field);
        } else {
            self.status.insert(field.into(), value);
        }
    }

    pub(super) fn set_object(&mut self, field: &str, fields: Map<String, Value>) {
        self.status.insert(field.into(), fields.into());
    }

    pub(super) fn set_count(&mut self, field: &str, zero: Zero, count: i64) -> i64 {
        match (count, zero) {
            (0, Zero::Omitted) => self.set(field, Value::Null),
            _ => self.set(field, count),
        }
        count
    }

    pub(super) fn sum(
        &mut self,
        field: &str,
        zero: Zero,
        counts: impl Fn(&Member<'a>) -> bool,
    ) -> i64 {
        self.sum_within(i64::MAX, field, zero, counts)
    }

    /// A sum that the API server refuses above `limit`.
    pub(super) fn sum_within(
        &mut self,
        limit: i64,
        field: &str,
        zero: Zero,
        counts: impl Fn(&Member<'a>) -> bool,
    ) -> i64 {
        self.set_count(field, zero, self.counted.sum(field, counts).min(limit))
    }

    /// Declares the template's present generation observed, or takes that back: an override, a
    /// dependency or a move starts a rollout with no new generation.
    pub(super) fn observe(&mut self, is_observed: bool) {
        let observed = self.generation() - i64::from(!is_observed);
        self.set_count("observedGeneration", Zero::Omitted, observed.max(0));
    }

    /// Keeps kubectl, Helm and Flux from taking an unfinished rollout for a finished one. They
    /// wait while `observedGeneration` is behind, so it catches up only once the counts tell the
    /// truth. The first generation has none before it, and there [`RECONCILING`] keeps them waiting.
    pub(super) fn conclude(&mut self, is_done: impl Fn(&Member<'a>) -> bool, looks_complete: bool) {
        let fleet = self.fleet;
        let has_failed = matches!(fleet.stages, Stages::Failed(_));
        let counts_tell =
            !looks_complete && (has_failed || fleet.all_targets(Member::is_up_to_date));
        let is_observed = counts_tell || fleet.is_complete(&is_done);
        self.observe(is_observed);
        let because = |reason| Condition::yes(reason, fleet.waiting_for(&is_done));
        let is_waiting = !is_observed && !has_failed;
        self.set_condition(RECONCILING, is_waiting.then(|| because(WAITING)));
        self.set_condition(STALLED, has_failed.then(|| because("RolloutFailed")));
    }

    /// Sets a condition or, given `None`, removes it.
    pub(super) fn set_condition(&mut self, kind: &str, condition: impl Into<Option<Condition>>) {
        let mut all = match self.status.remove("conditions") {
            Some(Value::Array(all)) => all,
            _ => Vec::new(),
        };
        let at = all.iter().position(|old| old["type"] == kind);
        match (condition.into(), at) {
            (Some(new), Some(at)) => all[at] = self.with_times(kind, new),
            (Some(new), None) => all.push(self.with_times(kind, new)),
            (None, _) => all.retain(|old| old["type"] != kind),
        }
        self.set("conditions", all);
    }

    /// The transition time moves only with the status. Some kinds have a second time, which moves
    /// with any change.
    fn with_times(&self, kind: &str, Condition(mut new): Condition) -> Value {
        let old = self.old().condition(kind).unwrap_or(&Value::Null);
        let mut set_time = |field: &str, moves_with: &[&str]| {
            let is_same = moves_with.iter().all(|key| old[key] == new[key]);
            let kept = old[field].as_str().filter(|_| is_same);
            new[field] = kept.map_or_else(|| self.now(), str::to_owned).into();
        };
        set_time("lastTransitionTime", &["status"]);
        let any_change = ["status", "reason", "message"];
        match self.kind {
            Kind::Deployment => set_time("lastUpdateTime", &any_change),
            Kind::Job | Kind::Pod => set_time("lastProbeTime", &any_change),
            _ => {}
        }
        new["type"] = kind.into();
        new
    }

    pub(super) fn finish(self) -> Value {
        self.status.into()
    }
}
