//! The members' reports on one template, and how far each can be trusted.

use flotilla_api::AggregatedStatus;
use jiff::Timestamp;
use serde_json::Value;

use super::reflect::BEHIND;
use crate::json::Json;

/// Everything that the members report about one template.
#[derive(Clone, Copy, Debug)]
pub struct Fleet<'a> {
    pub members: &'a [Member<'a>],
    /// There is a target, this revision is scheduled and rendered, and every target is in `members`.
    pub settled: bool,
    pub stages: Stages<'a>,
    pub now: Timestamp,
}

/// How a staged rollout of the template stands, with what it waits for or what happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stages<'a> {
    /// Also for a template whose policy has no stages.
    Done,
    UnderWay(&'a str),
    Failed(&'a str),
}

/// One cluster's report.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub item: &'a AggregatedStatus,
    /// The report is for this template's UID and present revision.
    pub current: bool,
    /// The cluster is Ready.
    pub ready: bool,
    /// False for a copy that is leaving.
    pub target: bool,
}

impl<'a> Member<'a> {
    pub(crate) fn name(&self) -> &'a str {
        self.item.cluster_name.as_str()
    }

    /// The reflected status, or null.
    pub(crate) fn status(&self) -> &'a Value {
        self.item.status.as_ref().unwrap_or(&Value::Null)
    }

    pub(crate) fn count(&self, field: &str) -> i64 {
        self.status()[field]
            .as_i64()
            .unwrap_or(0)
            .clamp(0, i32::MAX.into())
    }

    /// The replicas that this copy asks for.
    pub(crate) fn wanted(&self) -> i64 {
        match self.status().get("desiredReplicas") {
            Some(_) => self.count("desiredReplicas"),
            None => self.count("replicas"),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready
    }

    /// A copy that was evicted from a lost cluster is written off, or it would count as an old
    /// replica for as long as the cluster stays away.
    pub(crate) fn is_present(&self) -> bool {
        self.target || self.ready
    }

    /// The member's own controller has acted on the present revision.
    pub(crate) fn is_up_to_date(&self) -> bool {
        self.target && self.current && !self.status().is_null() && is_seen(self.status())
    }
}

impl<'a> Fleet<'a> {
    pub(crate) fn targets(&self) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(|member| member.target)
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(|member| member.is_present())
    }

    /// Whether the set of targets is final, no stage is left, and `holds` for each.
    pub(crate) fn all_targets(&self, holds: impl Fn(&Member<'a>) -> bool) -> bool {
        self.settled
            && self.stages == Stages::Done
            && self.targets().next().is_some()
            && self.targets().all(holds)
    }

    /// A sum that fits the `int32` fields of a status.
    pub(crate) fn total(&self, share: impl Fn(&Member<'a>) -> i64) -> i64 {
        self.members
            .iter()
            .map(share)
            .fold(0, i64::saturating_add)
            .min(i32::MAX.into())
    }

    pub(crate) fn sum(&self, field: &str, counts: impl Fn(&Member<'a>) -> bool) -> i64 {
        self.total(|member| {
            if counts(member) {
                member.count(field)
            } else {
                0
            }
        })
    }

    /// The replicas that the targets ask for together.
    pub(crate) fn wanted(&self) -> i64 {
        self.total(|member| if member.target { member.wanted() } else { 0 })
    }
}

/// Whether the member's controller has seen the generation of its copy.
pub(super) fn is_seen(reflected: &Value) -> bool {
    reflected[BEHIND] != true
        && reflected.count("/observedGeneration") >= reflected.count("/generation")
}

/// Names clusters in a message, which stays short however many there are.
pub(super) fn names<'a>(members: impl IntoIterator<Item = &'a Member<'a>>) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<&str> = members.into_iter().map(Member::name).collect();
    names.sort_unstable();
    let hidden = names.len().saturating_sub(SHOWN);
    names.truncate(SHOWN);
    match hidden {
        0 => names.join(", "),
        _ => format!("{} and {hidden} more", names.join(", ")),
    }
}
