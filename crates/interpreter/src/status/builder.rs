//! A template's status being rewritten, in the very form that the API server will store.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Fleet, Member, Stages};
use crate::json::{Json, is_empty};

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

/// What a condition says, without its times.
pub(super) struct Verdict {
    status: &'static str,
    reason: String,
    message: String,
}

impl Verdict {
    pub(super) fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            status: "True",
            reason: reason.to_owned(),
            message: message.into(),
        }
    }

    pub(super) fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            status: "False",
            ..Self::yes(reason, message)
        }
    }

    pub(super) fn unknown(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            status: "Unknown",
            ..Self::yes(reason, message)
        }
    }

    /// What a member's own condition says, under the member's name.
    pub(super) fn quoted(member: &Member, condition: &Value) -> Self {
        Self {
            status: match condition.text("/status") {
                "True" => "True",
                "False" => "False",
                _ => "Unknown",
            },
            reason: condition["reason"]
                .as_str()
                .unwrap_or("Reported")
                .to_owned(),
            message: match condition.text("/message") {
                "" => format!("As in {}.", member.name()),
                message => format!("{}: {message}", member.name()),
            },
        }
    }

    pub(super) fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// A time as the API server stores it.
pub(super) fn stamp(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub(super) struct Draft<'a> {
    pub(super) template: &'a Value,
    pub(super) fleet: Fleet<'a>,
    /// The members that sums are taken over.
    counted: Fleet<'a>,
    status: Map<String, Value>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(template: &'a Value, fleet: &Fleet<'a>) -> Self {
        let status = template["status"].as_object().cloned().unwrap_or_default();
        Self {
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

    /// Lets readers go by the counts only where those cannot mislead them. The rest of the time
    /// the generation keeps them waiting, and [`RECONCILING`] does at the first, which has none
    /// before it.
    pub(super) fn conclude(&mut self, is_done: impl Fn(&Member<'a>) -> bool, looks_complete: bool) {
        let fleet = self.fleet;
        let has_failed = matches!(fleet.stages, Stages::Failed(_));
        let counts_tell =
            !looks_complete && (has_failed || fleet.all_targets(Member::is_up_to_date));
        let is_observed = counts_tell || fleet.is_complete(&is_done);
        self.observe(is_observed);
        for (kind, reason, holds) in [
            (RECONCILING, WAITING, !is_observed && !has_failed),
            (STALLED, "RolloutFailed", has_failed),
        ] {
            if holds {
                self.set_condition(kind, Verdict::yes(reason, fleet.waiting_for(&is_done)));
            } else {
                self.remove_condition(kind);
            }
        }
    }

    /// Sets a condition and returns it. Its transition time moves only with its status.
    pub(super) fn set_condition(&mut self, kind: &str, verdict: Verdict) -> Option<&mut Value> {
        let since = match self.old().condition(kind) {
            Some(old)
                if old["status"] == verdict.status && old["lastTransitionTime"].is_string() =>
            {
                old["lastTransitionTime"].clone()
            }
            _ => self.now().into(),
        };
        let condition = json!({
            "type": kind,
            "status": verdict.status,
            "reason": verdict.reason,
            "message": verdict.message,
            "lastTransitionTime": since,
        });
        let conditions = self.status.entry("conditions").or_insert(Value::Null);
        if !conditions.is_array() {
            *conditions = json!([]);
        }
        let conditions = conditions.as_array_mut()?;
        match conditions.iter().position(|old| old["type"] == kind) {
            Some(index) => {
                let place = conditions.get_mut(index)?;
                *place = condition;
                Some(place)
            }
            None => {
                conditions.push(condition);
                conditions.last_mut()
            }
        }
    }

    /// Sets a condition that has a second time, in `field`, for the last change of any kind.
    pub(super) fn set_stamped_condition(&mut self, kind: &str, field: &str, verdict: Verdict) {
        let unchanged = self.old().condition(kind).filter(|old| {
            old["status"] == verdict.status
                && old["reason"] == verdict.reason
                && old["message"] == verdict.message
        });
        let stamp = unchanged
            .and_then(|old| old[field].as_str())
            .map_or_else(|| self.now(), str::to_owned);
        if let Some(condition) = self.set_condition(kind, verdict) {
            condition.put(&[field], stamp.into());
        }
    }

    pub(super) fn remove_condition(&mut self, kind: &str) {
        if let Some(mut conditions) = self.status.remove("conditions") {
            conditions.keep_items("", |condition| condition["type"] != kind);
            self.set("conditions", conditions);
        }
    }

    pub(super) fn finish(self) -> Value {
        self.status.into()
    }
}
