//! Where a binding wants copies, and how far each has come.

use std::collections::BTreeMap;

use flotilla_api::conditions::{
    self, APPLIED, AWAITS_DEPENDENCY, AWAITS_ROLLOUT, CONTESTED, DISPATCHING, FULLY_APPLIED,
    HUB_BEHIND, RENDERED, SCHEDULED, WAITING,
};
use flotilla_api::{
    AggregatedStatus, Cluster, Condition, Health, Origin, Placement, ResourceBinding, Revision,
    Share, Strategy, Uid, Work, keys,
};
use flotilla_runtime::{Unknown, View};

use crate::scheduled::Scheduling;
use crate::template::Template;

/// A binding with the state of its copies.
pub(crate) struct Copies<'a> {
    binding: &'a ResourceBinding,
    pub(crate) scheduling: Scheduling,
    /// Whether the binding was filled in from the template as it is now.
    pub(crate) is_current: bool,
    /// Every target and every cluster that still has a Work, by name.
    pub(crate) all: Vec<Copy>,
}

/// One cluster's part in a binding.
pub(crate) struct Copy {
    pub(crate) item: AggregatedStatus,
    pub(crate) delivery: Delivery,
    pub(crate) cluster_is_ready: bool,
    /// `None` for a copy that is leaving.
    pub(crate) wanted: Option<Wanted>,
    /// What was changed in the member and left so.
    pub(crate) drift: Option<String>,
    /// What the Work carries, for a workload.
    pub(crate) share: Option<Share>,
    /// The report answers the Work, and is about the binding's template and revision.
    pub(crate) is_current: bool,
    /// The member has taken the Work as it is now, of whichever revision that is.
    pub(crate) is_taken: bool,
    /// The Work is not applied, and not because it was told to wait.
    is_refused: bool,
    /// Why a script cannot read the copy's status or health.
    pub(crate) script_failure: Option<String>,
    /// Why it is not healthy, if execution has found out and the report counts.
    pub(crate) diagnosis: Option<Condition>,
}

/// Why a cluster is a target.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Placed { replicas: i32 },
    Required,
}

/// How far the binding's revision has come on its way to a cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Delivery {
    NoWork,
    EarlierRevision,
    /// A staged rollout keeps it at an earlier revision.
    NotDue,
    Unanswered,
    Standby,
    /// Execution says why it is not applied.
    Stopped(String),
    Applied,
}

impl Delivery {
    pub(crate) fn obstacle(&self) -> Option<&str> {
        match self {
            Self::NoWork => Some("its Work is not built yet"),
            Self::EarlierRevision => Some("its Work is at an earlier revision"),
            Self::NotDue => Some("its rollout keeps it at an earlier revision"),
            Self::Unanswered => Some("its Work is not applied yet"),
            Self::Standby => Some("waits for the copy that it replaces to go"),
            Self::Stopped(cause) => Some(cause),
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

/// The incarnation and revision of the template that a binding stands for.
struct Subject<'a> {
    uid: &'a Uid,
    revision: Option<Revision>,
    rollout: Option<&'a flotilla_api::RolloutStatus>,
}

impl<'a> Copies<'a> {
    pub(crate) fn of(
        binding: &'a ResourceBinding,
        template: Option<&Template>,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        // A binding that a person wrote may name neither, and then follows the template.
        let present = template.map(Template::revision);
        let subject = Subject {
            uid: template.map_or(&binding.spec.resource.uid, Template::uid),
            revision: binding.revision().or_else(|| present.clone()),
            rollout: binding.rollout(),
        };
        let works = view.works(&binding.spec.resource.id())?;
        let mut parts: BTreeMap<&str, (Option<Wanted>, Option<&Work>)> = BTreeMap::new();
        for (cluster, wanted) in targets(binding) {
            parts.entry(cluster).or_insert((Some(wanted), None));
        }
        for work in works.iter().filter(|work| subject.owns(work)) {
            if let Some(cluster) = work.cluster() {
                parts.entry(cluster).or_default().1 = Some(work);
            }
        }
        let mut all = Vec::with_capacity(parts.len());
        for (name, (wanted, work)) in parts {
            let is_ready = view
                .spec()
                .get::<Cluster>("", name)?
                .is_some_and(|cluster| cluster.is_ready());
            all.push(Copy::new(name, is_ready, wanted, work, &subject));
        }
        let is_current = present.is_some() && present == subject.revision;
        Ok(Self {
            binding,
            scheduling: Scheduling::of(binding),
            is_current,
            all,
        })
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Copy> + Clone {
        self.all.iter().filter(|copy| copy.wanted.is_some())
    }

    pub(crate) fn with_works(&self) -> impl Iterator<Item = &Copy> {
        self.all
            .iter()
            .filter(|copy| copy.delivery != Delivery::NoWork)
    }

    pub(crate) fn render_failure(&self) -> Option<&Condition> {
        conditions::find(self.conditions(), RENDERED).filter(|rendered| rendered.status == "False")
    }

    /// Whether the targets and their shares are the final ones for the template as it is now.
    pub(crate) fn are_settled(&self) -> bool {
        self.is_current
            && self.scheduling.has_placed_everything(&self.binding.spec)
            && self.render_failure().is_none()
            && !self.await_a_change()
            && self.targets().next().is_some()
            && self.targets().all(Copy::has_final_share)
    }

    /// Whether the binding controller holds back a change that leaves the template as it is.
    fn await_a_change(&self) -> bool {
        let rendered = conditions::find(self.conditions(), RENDERED);
        rendered.is_some_and(|it| [AWAITS_ROLLOUT, AWAITS_DEPENDENCY].contains(&it.reason.as_str()))
    }

    /// Whether a copy is known to be in for a change. Most edits of a policy bring none, so the
    /// scheduler's answer is awaited.
    pub(crate) fn are_changing(&self) -> bool {
        let is_delivered = |copy: &Copy| copy.is_current && copy.is_taken;
        !self.is_current
            || (self.scheduling != Scheduling::Queued
                && !(self.are_settled() && self.targets().all(is_delivered)))
    }

    pub(crate) fn are_divided(&self) -> bool {
        let annotations = self.binding.metadata.annotations.as_ref();
        // A Job that has begun keeps its first placement.
        let applied: Option<Placement> = annotations
            .and_then(|all| serde_json::from_str(all.get(keys::APPLIED_PLACEMENT)?).ok());
        let placement = applied.as_ref().or(self.binding.spec.placement.as_ref());
        placement.is_some_and(|it| it.strategy() != Strategy::Duplicated)
    }

    /// Why the template as it is now cannot reach all its clusters.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let unplaced = match &self.scheduling {
            Scheduling::Decided(decision) => decision.failure.as_ref(),
            _ => None,
        };
        let unplaced = unplaced.filter(|_| {
            self.targets().next().is_none()
                || !self.scheduling.has_placed_everything(&self.binding.spec)
        });
        let refusal = || {
            self.targets().find_map(|copy| match &copy.delivery {
                Delivery::Stopped(cause) if copy.is_refused => {
                    Some(format!("{}: {cause}", copy.cluster()))
                }
                _ => None,
            })
        };
        (unplaced.map(|failure| failure.message.clone()))
            .or_else(|| Some(self.render_failure()?.message.clone()))
            .or_else(refusal)
            .filter(|_| self.is_current)
    }

    /// Whether the policy keeps a copy that has failed over until a person lets it go. No rollout
    /// waits for that.
    pub(crate) fn keeps_for_a_person(&self, copy: &Copy) -> bool {
        let mut tasks = self.binding.spec.graceful_eviction_tasks.iter();
        copy.wanted.is_none()
            && tasks
                .any(|it| it.from_cluster == copy.cluster() && it.suppress_deletion == Some(true))
    }

    /// Whether news is to be expected from a controller that has not come to this template yet.
    pub(crate) fn are_on_their_way(&self) -> bool {
        let is_blocked =
            self.render_failure().is_some() || conditions::is_true(self.conditions(), WAITING);
        !is_blocked
            && (!self.is_current
                || self.scheduling == Scheduling::Queued
                || self
                    .targets()
                    .any(|copy| copy.cluster_is_ready && copy.delivery.is_queued()))
    }

    /// Whether the binding has never had a status, and nothing has happened that is worth one.
    pub(crate) fn are_unheard_of(&self) -> bool {
        let has_status = [FULLY_APPLIED, SCHEDULED]
            .iter()
            .any(|type_| conditions::find(self.conditions(), type_).is_some());
        !has_status
            && !self.scheduling.has_failed()
            && self
                .all
                .iter()
                .all(|copy| copy.cluster_is_ready && copy.delivery.is_queued())
    }

    /// Whether the binding says `FullyApplied=True` beside a failure.
    pub(crate) fn belie_fully_applied(&self) -> bool {
        let has_failure = self.render_failure().is_some()
            || self
                .targets()
                .any(|copy| matches!(copy.delivery, Delivery::Stopped(_)));
        has_failure && conditions::is_true(self.conditions(), FULLY_APPLIED)
    }

    fn conditions(&self) -> &[Condition] {
        self.binding
            .status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}

/// Placements come first, so that a cluster that is also required keeps its share.
fn targets(binding: &ResourceBinding) -> impl Iterator<Item = (&str, Wanted)> {
    let spec = &binding.spec;
    let has_targets = spec.placement.is_some() || !spec.required_by.is_empty();
    let placed = spec.clusters.iter().filter(move |_| has_targets);
    let placed = placed.map(|target| {
        (
            target.name.as_str(),
            Wanted::Placed {
                replicas: target.replicas,
            },
        )
    });
    let required = spec.required_by.iter().flat_map(|parent| &parent.clusters);
    placed.chain(required.map(|target| (target.name.as_str(), Wanted::Required)))
}

impl Subject<'_> {
    fn owns(&self, work: &Work) -> bool {
        work.metadata.deletion_timestamp.is_none()
            && work
                .origin()
                .is_some_and(|origin| origin.template.uid == *self.uid)
    }

    fn holds_back(&self, origin: &Origin) -> bool {
        let is_behind = |staged: &flotilla_api::Staged| {
            staged.follows
                || self
                    .rollout
                    .is_some_and(|it| it.revision != staged.revision || it.phase.has_failed())
        };
        !self.is_rendered_in(origin) && origin.staged.as_ref().is_some_and(is_behind)
    }

    fn is_rendered_in(&self, origin: &Origin) -> bool {
        self.revision
            .as_ref()
            .is_none_or(|revision| origin.template.revision == *revision)
    }
}

impl Copy {
    fn new(
        cluster: &str,
        cluster_is_ready: bool,
        wanted: Option<Wanted>,
        work: Option<&Work>,
        subject: &Subject<'_>,
    ) -> Self {
        let mut copy = Self {
            item: AggregatedStatus {
                cluster_name: cluster.to_owned(),
                ..Default::default()
            },
            delivery: Delivery::NoWork,
            cluster_is_ready,
            wanted,
            drift: None,
            share: None,
            is_current: false,
            is_taken: false,
            is_refused: false,
            script_failure: None,
            diagnosis: None,
        };
        if let Some((work, origin)) = work.and_then(|work| Some((work, work.origin()?))) {
            copy.read(work, origin, subject);
        }
        copy
    }

    fn read(&mut self, work: &Work, origin: &Origin, subject: &Subject<'_>) {
        let report = work
            .report()
            .filter(|report| report.template_uid == *subject.uid);
        self.drift = conditions::find(conditions_of(work), conditions::DRIFTED)
            .map(|drifted| drifted.message.clone());
        self.share = origin.share;
        self.script_failure = conditions::find(conditions_of(work), conditions::INTERPRETED)
            .map(|failed| failed.message.clone());
        self.is_current = is_answered(work)
            && subject.is_rendered_in(origin)
            && report
                .is_some_and(|report| report.revision.as_ref() == Some(&origin.template.revision));
        self.is_taken = is_answered(work) && conditions::is_true(conditions_of(work), APPLIED);
        self.is_refused = !(self.is_taken || origin.standby || work.spec.suspend_dispatching);
        self.delivery = self.delivery_of(work, origin, subject);

        // A copy that is leaving stays as it was applied, whatever the template has become since.
        let is_leaving = self.wanted.is_none() && conditions::is_true(conditions_of(work), APPLIED);
        self.item.applied = self.delivery == Delivery::Applied || is_leaving;
        if !self.item.applied {
            self.item.applied_message = self.delivery.obstacle().unwrap_or_default().to_owned();
        }
        let reflected = work
            .status
            .as_ref()
            .and_then(|status| status.manifest_statuses.first());
        if let Some(reflected) = reflected.filter(|_| report.is_some()) {
            self.item.status = reflected.status.clone();
            let counts = self.is_current && self.cluster_is_ready;
            self.diagnosis = conditions::find(conditions_of(work), conditions::HEALTHY)
                .filter(|_| counts)
                .cloned();
            self.item.health = if counts {
                reflected.health
            } else {
                Health::Unknown
            };
        }
    }

    fn delivery_of(&self, work: &Work, origin: &Origin, subject: &Subject<'_>) -> Delivery {
        let find = |type_, status: &str| {
            conditions::find(conditions_of(work), type_).filter(|found| found.status == status)
        };
        let is_applied = self.is_current && find(APPLIED, "True").is_some();
        let stop = (find(HUB_BEHIND, "True").or(find(CONTESTED, "True")))
            .or(find(APPLIED, "False"))
            .or(find(DISPATCHING, "False").filter(|_| !is_applied));
        match stop.filter(|_| is_answered(work)) {
            Some(stop) => Delivery::Stopped(cause(stop)),
            None if subject.holds_back(origin) => Delivery::NotDue,
            None if !subject.is_rendered_in(origin) => Delivery::EarlierRevision,
            None if origin.standby => Delivery::Standby,
            None if is_applied => Delivery::Applied,
            None => Delivery::Unanswered,
        }
    }

    pub(crate) fn cluster(&self) -> &str {
        &self.item.cluster_name
    }

    fn has_final_share(&self) -> bool {
        match (&self.delivery, self.wanted, self.share) {
            (Delivery::NoWork | Delivery::Standby, ..) => false,
            (_, Some(Wanted::Placed { replicas }), Some(share)) => share.replicas == replicas,
            _ => true,
        }
    }
}

fn is_answered(work: &Work) -> bool {
    work.report()
        .is_some_and(|report| Some(report.observed_generation) == work.metadata.generation)
}

fn conditions_of(work: &Work) -> &[Condition] {
    work.status
        .as_ref()
        .map_or(&[], |status| &status.conditions)
}

fn cause(stop: &Condition) -> String {
    match stop.type_.as_str() {
        CONTESTED | HUB_BEHIND => format!("{}: {}", stop.type_, stop.message),
        _ if stop.message.is_empty() => stop.reason.clone(),
        _ => stop.message.clone(),
    }
}
