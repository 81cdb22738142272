//! The members' reports on one template, and how far each can be trusted.

use flotilla_api::{AggregatedStatus, text};
use jiff::Timestamp;
use serde_json::Value;

use crate::json::Json;
use crate::reflect::BEHIND;

/// Everything that the members report about one template.
#[derive(Clone, Copy, Debug)]
pub struct Fleet<'a> {
    pub members: &'a [Member<'a>],
    /// There is a target, and this revision is scheduled and rendered.
    pub settled: bool,
    /// The copies are parts of one whole, so their counts add up. Otherwise each is all of it.
    pub divided: bool,
    pub stages: Stages<'a>,
    /// Why this revision cannot reach all its clusters, if that is a fault and not a wait.
    pub obstacle: Option<&'a str>,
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

/// One cluster's report. A target that has made none has no status.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub item: &'a AggregatedStatus,
    /// The member has taken the present revision of this template, and the report is about it.
    pub current: bool,
    /// The cluster is Ready.
    pub ready: bool,
    /// False for a copy that is leaving.
    pub target: bool,
    /// The part of the template's replicas that the reported copy stands for.
    pub share: Option<i32>,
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
        self.status()[field].count("").min(i32::MAX.into())
    }

    /// The replicas that this copy asks for.
    pub(crate) fn wanted(&self) -> i64 {
        match self.status().get("desiredReplicas") {
            Some(_) => self.count("desiredReplicas"),
            None => self.count("replicas"),
        }
    }

    /// A count in the template's terms. Readers compare it with the template's replicas, while an
    /// override or an autoscaler may have the copy run more or fewer than its share.
    pub(crate) fn scaled(&self, field: &str) -> i64 {
        match (self.status()["desiredReplicas"].as_i64(), self.share) {
            (Some(wanted), Some(share)) => rescale(self.count(field), wanted, share),
            _ => self.count(field),
        }
    }

    /// A lost cluster's last report proves nothing, unless nothing was to run there.
    pub(crate) fn is_trustworthy(&self) -> bool {
        self.ready || self.wanted() == 0
    }

    /// Whether it has no pod to spare, and each of these counts is what it asks for.
    pub(crate) fn has_all(&self, fields: &[&str]) -> bool {
        self.is_up_to_date()
            && self.is_trustworthy()
            && self.count("replicas") <= self.wanted()
            && fields.iter().all(|it| self.count(it) >= self.wanted())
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
        self.target
            && self.current
            && !self.status().is_null()
            && is_observed_in_member(self.status())
    }
}

impl<'a> Fleet<'a> {
    pub(crate) fn targets(&self) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(|member| member.target)
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(|member| member.is_present())
    }

    /// Whether this `holds` for every target, with the targets final and no stage of a rollout left.
    pub(crate) fn all_targets(&self, holds: impl Fn(&Member<'a>) -> bool) -> bool {
        self.settled
            && self.stages == Stages::Done
            && self.targets().next().is_some()
            && self.targets().all(holds)
    }

    /// The copies that are leaving, and still run pods.
    fn lingering(&self) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(|member| {
            let pods = member.count("replicas") + member.count("currentNumberScheduled");
            !member.target && member.ready && pods > 0
        })
    }

    /// Whether every target is done, and no pod runs anywhere else.
    pub(crate) fn is_complete(&self, is_done: impl Fn(&Member<'a>) -> bool) -> bool {
        self.all_targets(is_done) && self.lingering().next().is_none()
    }

    /// Says why not every target is done.
    pub(crate) fn waiting_for(&self, is_done: impl Fn(&Member<'a>) -> bool) -> String {
        let behind = names(self.targets().filter(|member| !is_done(member)));
        let lingering = names(self.lingering());
        match (self.stages, self.obstacle) {
            (Stages::UnderWay(why) | Stages::Failed(why), _) | (_, Some(why)) => why.to_owned(),
            _ if !behind.is_empty() => format!("Waiting for {behind}."),
            _ if !lingering.is_empty() => format!("Waiting for it to leave {lingering}."),
            _ => "Waiting for a change to be placed; the ResourceBinding says more.".to_owned(),
        }
    }

    /// The members whose counts are the template's: all of them if it is divided, and otherwise the
    /// target that has made the least progress.
    pub(crate) fn counted<P: Ord>(&self, progress: impl Fn(&Member<'a>) -> P) -> Self {
        let last = (self.present().filter(|_| !self.divided))
            .min_by_key(|member| (!member.target, progress(member)));
        Self {
            members: last.map_or(self.members, std::slice::from_ref),
            ..*self
        }
    }

    /// A sum that fits the `int32` fields of a status.
    pub(crate) fn total(&self, share: impl Fn(&Member<'a>) -> i64) -> i64 {
        let shares = self.members.iter().map(share);
        shares.fold(0, i64::saturating_add).min(i32::MAX.into())
    }

    pub(crate) fn sum(&self, field: &str, counts: impl Fn(&Member<'a>) -> bool) -> i64 {
        self.total(|it| if counts(it) { it.scaled(field) } else { 0 })
    }
}

/// Turns a count out of `wanted` into one out of `share`: 2 of 4 becomes 1 of 2. The result equals
/// `share` only if the count equals `wanted`, so an unfinished copy never looks finished.
pub(super) fn rescale(count: i64, wanted: i64, share: i32) -> i64 {
    let [count, wanted, share] =
        [count, wanted, share.into()].map(|it| it.clamp(0, i32::MAX.into()));
    if count < wanted {
        count * share / wanted
    } else {
        share + count - wanted
    }
}

/// Whether the member's controller has seen the generation of its copy.
pub(super) fn is_observed_in_member(reflected: &Value) -> bool {
    reflected[BEHIND] != true
        && reflected.count("/observedGeneration") >= reflected.count("/generation")
}

/// Names clusters in a message, which stays short however many there are.
pub(super) fn names<'a>(members: impl IntoIterator<Item = &'a Member<'a>>) -> String {
    let mut names: Vec<&str> = members.into_iter().map(Member::name).collect();
    names.sort_unstable();
    text::list(names, 5)
}
