//! One cluster's copy: how far the binding's revision has come there, and how it is doing.

use std::sync::Arc;

use flotilla_api::conditions::{self, CONTESTED, DISPATCHING, DRIFTED, HUB_BEHIND};
use flotilla_api::{
    AggregatedStatus, Cluster, CopyState, Health, Origin, Problem, Reason, Revision, RolloutStatus,
    Severity, Share, SyncMode, Uid, Work,
};

/// One cluster's part in a binding.
pub struct Copy {
    /// As the binding lists it. Its health is `Unknown` unless the report is about the binding's
    /// revision, and from a Ready cluster.
    pub report: AggregatedStatus,
    /// `None` for a copy that is leaving.
    pub wanted: Option<Wanted>,
    pub progress: Progress,
    pub work: Option<Arc<Work>>,
    /// `None` if the cluster has left the fleet.
    pub cluster: Option<Arc<Cluster>>,
    /// The report answers the Work, and is about the binding's template and revision.
    pub(crate) is_current: bool,
    /// The member has taken the Work as it is now, of whichever revision that is.
    pub(crate) is_taken: bool,
}

/// Why a cluster is a target.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Placed {
        replicas: i32,
    },
    /// Another workload there needs it.
    Required,
}

/// How far the binding's revision has come on its way to a cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    NoWork,
    /// The binding controller has yet to put the revision in its Work.
    EarlierRevision,
    /// A staged rollout keeps it at an earlier revision.
    NotDue,
    /// Execution has yet to report on its Work.
    Unanswered,
    /// Its Work waits for the copy that it replaces to go.
    Standby,
    /// Execution has said why it is not applied.
    Stopped(Reason, String),
    Applied,
}

impl Progress {
    /// Why it is not applied.
    pub fn obstacle(&self) -> Option<&str> {
        match self {
            Self::NoWork => Some("its Work is not built yet"),
            Self::EarlierRevision => Some("its Work is at an earlier revision"),
            Self::NotDue => Some("a rollout keeps the new version from it"),
            Self::Unanswered => Some("its Work is not applied yet"),
            Self::Standby => Some("waits for the copy that it replaces to go"),
            Self::Stopped(_, message) => Some(message),
            Self::Applied => None,
        }
    }

    /// Whether nothing is known to be wrong, and a controller has just not come to it.
    pub(crate) fn is_queued(&self) -> bool {
        matches!(
            self,
            Self::NoWork | Self::EarlierRevision | Self::Unanswered
        )
    }
}

/// The version of a template that its copies are measured against.
pub(crate) struct Expected<'a> {
    pub(crate) uid: &'a Uid,
    /// `None` if any will do.
    pub(crate) revision: Option<Revision>,
    pub(crate) rollout: Option<&'a RolloutStatus>,
}

impl Expected<'_> {
    fn is_rendered_in(&self, origin: &Origin) -> bool {
        (self.revision.iter()).all(|revision| origin.template.revision == *revision)
    }

    fn is_not_due_in(&self, origin: &Origin) -> bool {
        let is_behind = origin.staged.as_ref().is_some_and(|staged| {
            let has_moved_on =
                |it: &RolloutStatus| it.revision != staged.revision || it.phase.has_failed();
            staged.follows || self.rollout.is_some_and(has_moved_on)
        });
        is_behind && !self.is_rendered_in(origin)
    }
}

impl Copy {
    pub(crate) fn new(
        name: &str,
        cluster: Option<Arc<Cluster>>,
        wanted: Option<Wanted>,
        work: Option<Arc<Work>>,
        expected: &Expected<'_>,
    ) -> Self {
        let mut copy = Self {
            report: AggregatedStatus {
                cluster_name: name.to_owned(),
                ..Default::default()
            },
            wanted,
            progress: Progress::NoWork,
            work: work.clone(),
            cluster,
            is_current: false,
            is_taken: false,
        };
        if let Some((work, origin)) = work.as_deref().and_then(|it| Some((it, it.origin()?))) {
            copy.read(work, origin, expected);
        }
        copy
    }

    /// A copy that has no binding to answer to: a namespace, or what a deleted template has left.
    pub fn unbound(
        work: &Arc<Work>,
        cluster: Option<Arc<Cluster>>,
        wanted: Option<Wanted>,
    ) -> Option<Self> {
        let expected = Expected {
            uid: &work.origin()?.template.uid,
            revision: None,
            rollout: None,
        };
        let name = work.cluster()?;
        let mut copy = Self::new(name, cluster, wanted, Some(work.clone()), &expected);
        // A namespace that the member had already is left as it is, and nothing is reported of it.
        if wanted.is_some() && copy.is_taken {
            (copy.progress, copy.report.health) = (Progress::Applied, Health::Healthy);
            (copy.report.applied, copy.report.applied_message) = (true, String::new());
        }
        Some(copy)
    }

    fn read(&mut self, work: &Work, origin: &Origin, expected: &Expected<'_>) {
        let state = CopyState::of(work);
        let revision = work.current_report().and_then(|it| it.revision.as_ref());
        self.is_current = state.is_own
            && expected.is_rendered_in(origin)
            && revision == Some(&origin.template.revision);
        self.is_taken = state.is_applied();
        let is_applied = self.is_current && self.is_taken;
        self.progress = match stop(work, &state, is_applied) {
            Some(stop) => stop,
            None if expected.is_not_due_in(origin) => Progress::NotDue,
            None if !expected.is_rendered_in(origin) => Progress::EarlierRevision,
            None if origin.standby => Progress::Standby,
            None if is_applied => Progress::Applied,
            None => Progress::Unanswered,
        };

        // A copy that is leaving stays as it was applied, whatever the template has become since.
        let stays =
            self.wanted.is_none() && conditions::is_true(work.conditions(), conditions::APPLIED);
        match self.progress.obstacle().filter(|_| !stays) {
            Some(obstacle) => obstacle.clone_into(&mut self.report.applied_message),
            None => self.report.applied = true,
        }
        self.report.status = state.status.filter(|_| state.is_own).cloned();
        if self.is_current && self.is_cluster_ready() {
            self.report.health = state.health;
        }
    }

    pub fn name(&self) -> &str {
        &self.report.cluster_name
    }

    pub fn is_cluster_ready(&self) -> bool {
        self.cluster.as_ref().is_some_and(|it| it.is_ready())
    }

    /// Whether its cluster has an agent, which alone reaches it.
    pub fn is_pulled(&self) -> bool {
        (self.cluster.iter()).any(|it| it.spec.sync_mode == SyncMode::Pull)
    }

    /// The replicas that its Work carries, for a workload.
    pub fn share(&self) -> Option<Share> {
        self.work.as_ref()?.origin()?.share
    }

    pub(crate) fn has_final_share(&self) -> bool {
        match (&self.progress, self.wanted, self.share()) {
            (Progress::NoWork | Progress::Standby, ..) => false,
            (_, Some(Wanted::Placed { replicas }), Some(share)) => share.replicas == replicas,
            _ => true,
        }
    }

    /// Why it is not applied, unless its Work was told to wait.
    pub(crate) fn refusal(&self) -> Option<&str> {
        let work = self.work.as_ref()?;
        let was_told_to_wait = work.origin()?.standby || work.spec.suspend_dispatching;
        match &self.progress {
            Progress::Stopped(_, message) if !self.is_taken && !was_told_to_wait => Some(message),
            _ => None,
        }
    }

    /// What was changed in the member and left so.
    pub(crate) fn drift(&self) -> Option<&str> {
        Some(&conditions::find(self.work.as_ref()?.conditions(), DRIFTED)?.message)
    }

    /// What its Work says, if that is about the binding's revision.
    pub(crate) fn current_state(&self) -> Option<CopyState<'_>> {
        let work = self.work.as_deref().filter(|_| self.is_current);
        work.map(CopyState::of)
    }

    /// Why it is not healthy, if execution has found out. Execution has waited out the grace time.
    pub fn diagnosis(&self) -> Option<Problem> {
        let state = self.current_state().filter(|_| self.is_cluster_ready())?;
        let cause = state.diagnosis?;
        let problem = Problem::new(cause.reason, cause.message);
        Some(problem.with_severity(Severity::Stalled))
    }

    /// A Job counts as healthy until it has failed, even one whose pods never start.
    pub(crate) fn is_unhealthy(&self) -> bool {
        match self.report.health {
            Health::Unhealthy => true,
            Health::Healthy => self.diagnosis().is_some(),
            Health::Unknown => false,
        }
    }
}

/// What execution says keeps the Work, as it is now, from being applied or from staying so.
fn stop(work: &Work, state: &CopyState<'_>, is_applied: bool) -> Option<Progress> {
    work.current_report()?;
    let is = |type_, status| conditions::with_status(work.conditions(), type_, status);
    let raised = [
        (HUB_BEHIND, Reason::HubBehind),
        (CONTESTED, Reason::Contested),
    ];
    for (type_, reason) in raised {
        if let Some(found) = is(type_, "True") {
            let message = format!("{type_}: {}", found.message);
            return Some(Progress::Stopped(reason, message));
        }
    }
    let suspension = is(DISPATCHING, "False").filter(|_| !is_applied);
    let cause = (state.delivery.cause().cloned()).or(suspension.map(Into::into))?;
    let message = match cause.message {
        "" => cause.reason.to_string(),
        message => message.to_owned(),
    };
    Some(Progress::Stopped(cause.reason, message))
}
