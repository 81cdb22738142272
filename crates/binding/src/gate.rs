//! The delete gate: the only place where a copy's removal is approved.
//!
//! It marks the Work with the reason, approves once nothing holds the removal, and in the next
//! plan deletes the Work at the resource version that the approval returned.

use flotilla_api::{
    Brake, Cluster, Disposal, Flaps, Hold, PropagationPolicy, Removal, RemovalReason,
    ResourceBinding, Work, keys,
};
use flotilla_interpreter::holds_data;
use flotilla_runtime::{Event, Tag, Target, Unknown, Write};
use jiff::Timestamp;

use crate::fate::Charge;
use crate::flaps;
use crate::scene::{Copy, Scene};
use crate::works::Draft;

/// A copy, a positive reason to let it go, and what else is known.
pub(crate) struct Case<'a> {
    pub(crate) copy: &'a Copy,
    pub(crate) reason: RemovalReason,
    /// What casts doubt on the reason, or asks for patience.
    pub(crate) hold: Option<Hold>,
    /// What must happen first: a move's completion, or the departure of what needs it.
    pub(crate) awaited: Option<String>,
    pub(crate) cause: Cause,
    pub(crate) disposal: Disposal,
    pub(crate) settings: DeleteSettings,
    pub(crate) flaps: Option<Flaps>,
}

/// What set an indirect removal off.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// A change that may be a mistake, which the brake counts.
    Edit,
    /// Failover, failback or a drain.
    Failover,
    /// Failover with `purgeMode: Directly`, which does not wait for the member.
    Purge,
}

#[derive(Clone, Copy)]
pub(crate) struct DeleteSettings {
    pub(crate) suspended: bool,
    pub(crate) preserved: bool,
}

impl DeleteSettings {
    /// From the binding; without one, from the policy that the Work names; else from the Work.
    pub(crate) fn of(copy: &Copy, scene: &Scene<'_>) -> Result<Self, Unknown> {
        let covers = |suspension: &Option<flotilla_api::Suspension>| {
            suspension
                .as_ref()
                .is_some_and(|it| it.covers(&copy.cluster_name))
        };
        let is_for_the_copy = scene
            .template
            .as_ref()
            .is_some_and(|template| *template.uid() == copy.origin.template.uid);
        if let Some(binding) = scene.binding().filter(|_| is_for_the_copy) {
            let preserved = binding.spec.preserve_resources_on_deletion;
            return Ok(Self {
                suspended: covers(&binding.spec.suspension),
                preserved,
            });
        }
        let spec = &copy.work.spec;
        let own = Self {
            suspended: spec.suspend_dispatching,
            preserved: spec.preserve_resources_on_deletion,
        };
        let Some(named) = &copy.origin.policy else {
            return Ok(own);
        };
        Ok(
            match scene
                .view
                .spec()
                .get::<PropagationPolicy>(&named.namespace, &named.name)?
            {
                Some(policy) => Self {
                    suspended: covers(&policy.spec.suspension),
                    preserved: own.preserved || policy.spec.preserve_resources_on_deletion,
                },
                None => own,
            },
        )
    }
}

impl<'a> Case<'a> {
    pub(crate) fn new(
        copy: &'a Copy,
        reason: RemovalReason,
        scene: &Scene<'_>,
    ) -> Result<Self, Unknown> {
        Ok(Self {
            copy,
            reason,
            hold: None,
            awaited: None,
            cause: Cause::Edit,
            disposal: Disposal::Delete,
            settings: DeleteSettings::of(copy, scene)?,
            flaps: copy.origin.flaps.clone(),
        })
    }

    pub(crate) fn direct(
        copy: &'a Copy,
        Charge {
            reason,
            hold,
            flaps,
        }: Charge,
        scene: &Scene<'_>,
    ) -> Result<Self, Unknown> {
        let awaited = if scene.id.is("", "Namespace") {
            contents(copy, scene)?
        } else if reason == RemovalReason::TemplateOrphaned {
            None
        } else {
            crate::rollout::kept_by_a_rollout(copy, scene)?
        };
        Ok(Self {
            hold,
            flaps,
            awaited,
            ..Self::new(copy, reason, scene)?
        })
    }

    fn disposal(&self) -> Disposal {
        if self.reason == RemovalReason::NoLongerNeeded && serves_an_orphan(&self.copy.work) {
            return Disposal::Release;
        }
        let keeps = self.settings.preserved || self.reason == RemovalReason::TemplateOrphaned;
        if keeps {
            Disposal::Release
        } else {
            self.disposal
        }
    }
}

pub(crate) fn gate(case: &Case<'_>, scene: &Scene<'_>, draft: &mut Draft) -> Result<(), Unknown> {
    let (copy, now) = (case.copy, scene.view.now());
    let earlier = copy
        .mark
        .as_ref()
        .filter(|mark| mark.reason.is_indirect() == case.reason.is_indirect());
    if earlier.is_some_and(|mark| mark.approved.is_some()) {
        if !copy.work.is_terminating() {
            draft.plan.writes.push(Write::delete(&*copy.work));
        }
        return Ok(());
    }

    if case.reason == RemovalReason::TemplateOrphaned {
        let protections = protect_dependencies(copy, scene)?;
        if !protections.is_empty() {
            draft.plan.writes.extend(protections);
            return Ok(());
        }
    }

    let held_until = (case.hold == Some(Hold::Successor))
        .then(|| held_until(&copy.work).unwrap_or(now + flaps::HOLD));
    let is_waiting = held_until
        .filter(|until| now < *until)
        .inspect(|until| draft.plan.recheck_at(*until))
        .is_some();
    let destroys = case.disposal() != Disposal::Release;
    let is_data = case.reason.is_indirect()
        && destroys
        && (holds_data(scene.id) || takes_its_claims(&copy.work));
    let brake = match earlier.map(|mark| mark.brake) {
        Some(Brake::Confirmed) => Brake::Confirmed,
        _ if !case.reason.is_indirect() || !destroys || is_data || case.cause != Cause::Edit => {
            Brake::Exempt
        }
        earlier => earlier.unwrap_or(Brake::Counting),
    };
    let holds = [
        case.hold
            .filter(|hold| *hold != Hold::Successor || is_waiting),
        is_data.then_some(Hold::Data),
        case.settings.suspended.then_some(Hold::Suspended),
    ];
    let hold = holds
        .into_iter()
        .flatten()
        .find(|hold| !(brake == Brake::Confirmed && hold.is_lifted_by_confirming()));
    let mut mark = Removal {
        reason: case.reason,
        template_uid: copy.origin.template.uid.clone(),
        since: earlier.map_or(now, |mark| mark.since),
        brake,
        hold,
        approved: None,
    };

    match obstacle(case, &mark, scene) {
        Some(obstacle) if case.reason.is_indirect() => {
            draft.notes.moving(&copy.cluster_name, obstacle)
        }
        Some(_) => {}
        None if case.reason.is_indirect() && !is_proven(case, scene)? => return Ok(()),
        None => mark.approved = Some(case.disposal()),
    }
    draft
        .plan
        .writes
        .extend(write(case, &mark, held_until, scene));
    Ok(())
}

/// What keeps the gate shut, if anything does.
fn obstacle(case: &Case<'_>, mark: &Removal, scene: &Scene<'_>) -> Option<String> {
    let confirm = format!(
        "`flotilla deletions confirm {}` removes it",
        case.copy.cluster_name
    );
    let needs_the_member = case.reason.is_indirect() && case.cause != Cause::Purge;
    match (mark.hold, mark.brake) {
        (Some(hold), _) => Some(format!("it stays because {hold}; {confirm}")),
        (_, Brake::Held) => Some(format!(
            "too much of the cluster would be removed at once, or was behind an edit that had \
             stalled; {confirm}"
        )),
        _ if case.awaited.is_some() => case.awaited.clone(),
        _ if scene.hub.paused => Some("writes to members are paused".to_owned()),
        _ if needs_the_member && !case.copy.is_ready() => {
            Some("it is removed once the cluster is Ready".to_owned())
        }
        (_, Brake::Counting) => {
            Some("the brake is counting what else leaves the cluster".to_owned())
        }
        _ => None,
    }
}

/// Checks against the server that an indirect reason does not come from a stale cache, or from
/// Flotilla or the cluster being taken off the hub.
fn is_proven(case: &Case<'_>, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let view = scene.view;
    let cluster = view.live_get::<Cluster>("", &case.copy.cluster_name);
    let binding = scene.binding().map(|cached| {
        let at = Target::of(cached);
        let live = view.live_get::<ResourceBinding>(&at.namespace, &at.name)?;
        let (known, live) = (&cached.metadata, live.as_ref().map(|live| &live.metadata));
        Ok::<_, Unknown>(
            live.is_some_and(|live| live.uid == known.uid && live.generation == known.generation),
        )
    });
    Ok(view.is_installed_live()?
        && binding.transpose()?.unwrap_or(true)
        && cluster?.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none()))
}

fn write(
    case: &Case<'_>,
    mark: &Removal,
    held_until: Option<Timestamp>,
    scene: &Scene<'_>,
) -> Option<Write> {
    let copy = case.copy;
    let mut work = (*copy.work).clone();
    work.set_removal(Some(mark));
    let annotations = work.metadata.annotations.get_or_insert_default();
    annotations.extend(held_until.map(|until| (keys::HELD_UNTIL.to_owned(), until.to_string())));
    work.spec.flotilla.as_mut()?.flaps = case.flaps.clone();
    work.spec.suspend_dispatching = case.settings.suspended;
    work.spec.preserve_resources_on_deletion = case.settings.preserved;
    let write = Write::update(&*copy.work, &work)?;

    let subject = format!("{} in cluster {}", scene.id, copy.cluster_name);
    let is_newly_held = mark.hold.filter(|hold| {
        copy.mark
            .as_ref()
            .is_none_or(|before| before.hold != Some(*hold))
    });
    Some(match (mark.approved, is_newly_held) {
        (Some(disposal), _) => {
            let verb = if disposal == Disposal::Release {
                "releasing"
            } else {
                "deleting"
            };
            let message = format!("{verb} {subject}: {}", mark.reason);
            write.with_event(Event::on(&work, mark.reason.name(), message))
        }
        (None, Some(hold)) => {
            let message = format!("keeping {subject} although {}: {hold}", mark.reason);
            write
                .because(&message)
                .with_event(Event::on(&work, "RemovalHeld", message).as_warning())
        }
        (None, None) => write,
    })
}

/// Takes the gate's mark off a Work that is wanted again.
pub(crate) fn clear(work: &mut Work) {
    work.set_removal(None);
    if let Some(annotations) = &mut work.metadata.annotations {
        annotations.remove(keys::HELD_UNTIL);
    }
}

/// A StatefulSet can have its member delete its claims with it.
pub fn takes_its_claims(work: &Work) -> bool {
    work.spec
        .workload
        .manifests
        .iter()
        .map(|manifest| &manifest["spec"])
        .any(|spec| {
            spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
                && spec["volumeClaimTemplates"].is_array()
        })
}

fn serves_an_orphan(work: &Work) -> bool {
    work.metadata
        .annotations
        .as_ref()
        .is_some_and(|all| all.contains_key(keys::NEEDED_BY_ORPHAN))
}

/// An orphan's Work is all that says what it needs, so its dependencies are told before it goes.
fn protect_dependencies(copy: &Copy, scene: &Scene<'_>) -> Result<Vec<Write>, Unknown> {
    if copy.origin.needs.is_empty() {
        return Ok(Vec::new());
    }
    let beside = Tag::Tenant {
        cluster: &copy.cluster_name,
        namespace: &scene.id.namespace,
    };
    let protect = |work: &Work| {
        let (id, manifest) = (
            work.origin()?.template.id(),
            work.spec.workload.manifests.first()?,
        );
        let labels =
            serde_json::from_value(manifest["metadata"]["labels"].clone()).unwrap_or_default();
        copy.origin
            .needs
            .iter()
            .find(|need| need.selects(&id, &labels))?;
        let mut after = work.clone();
        after
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(keys::NEEDED_BY_ORPHAN.to_owned(), "true".to_owned());
        Write::update(work, &after)
    };
    Ok(scene
        .view
        .spec()
        .tagged::<Work>(beside)?
        .iter()
        .filter_map(|work| protect(work))
        .collect())
}

fn held_until(work: &Work) -> Option<Timestamp> {
    work.metadata
        .annotations
        .as_ref()?
        .get(keys::HELD_UNTIL)?
        .parse()
        .ok()
}

/// A namespace goes after the copies in it, so that execution finds it empty.
fn contents(copy: &Copy, scene: &Scene<'_>) -> Result<Option<String>, Unknown> {
    let inside = scene.view.spec().tagged::<Work>(Tag::Tenant {
        cluster: &copy.cluster_name,
        namespace: &scene.id.name,
    })?;
    let will_go = |work: &Work| {
        !work
            .removal()
            .is_some_and(|mark| mark.awaits_confirmation())
    };
    Ok(inside
        .iter()
        .any(|work| will_go(work))
        .then(|| "its contents go first".to_owned()))
}
