//! The gate: the only place where it is approved that a copy goes, or shrinks at the cost of data.
//!
//! It marks the Work with the reason, asks the member what would go with the copy, approves once
//! nothing holds the removal, and in the next plan deletes the Work at the resource version that
//! the approval returned.

pub(crate) mod contents;
mod data;

use flotilla_api::{
    Brake, Cluster, Disposal, Flaps, Hold, PropagationPolicy, Removal, RemovalReason,
    ResourceBinding, Work, keys,
};
use flotilla_interpreter::holds_data;
use flotilla_lookup as lookup;
use flotilla_runtime::{Event, Target, Unknown, Write};
use jiff::Timestamp;

use self::data::DataCheck;
use crate::fate::{Charge, foreground};
use crate::index;
use crate::scene::{Copy, Scene};
use crate::works::Draft;
use crate::{flaps, left_data};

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
    /// The policy asks for this move, so data does not hold it. The data stays all the same.
    pub(crate) may_leave_data: bool,
    pub(crate) shrinks_to: Option<Remainder>,
    /// The manifest that is to take the copy's place, for its member to try.
    pub(crate) successor: Option<serde_json::Value>,
}

/// What is left of a copy that only shrinks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Remainder {
    pub(crate) replicas: i32,
    pub(crate) share: Option<i32>,
    /// Set if its pods get other numbers.
    pub(crate) first_ordinal: Option<i64>,
}

/// What set an indirect removal off.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// A change that may be a mistake, which the brake counts.
    Edit,
    /// Failover, failback or a drain.
    Failover,
}

#[derive(Clone, Copy, Default)]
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
            may_leave_data: false,
            shrinks_to: None,
            successor: None,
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
        let awaited = if reason == RemovalReason::TemplateOrphaned {
            None
        } else {
            crate::retention::awaited(copy, scene)?
        };
        // In one cluster their names keep a StatefulSet's pods from running beside a successor's.
        let is_named = scene.id.is("apps", "StatefulSet");
        let disposal = match is_named || foreground::is_awaited(copy, scene) {
            true => Disposal::DeleteAndWait,
            false => Disposal::Delete,
        };
        Ok(Self {
            hold,
            flaps,
            awaited,
            disposal,
            ..Self::new(copy, reason, scene)?
        })
    }

    /// The mark that the Work has from an earlier look at the same matter.
    fn earlier(&self) -> Option<Removal> {
        self.copy.work.mark().filter(|mark| {
            let remainder = mark.replicas.map(|replicas| Remainder {
                replicas,
                share: mark.share,
                first_ordinal: mark.first_ordinal,
            });
            mark.reason.is_indirect() == self.reason.is_indirect() && remainder == self.shrinks_to
        })
    }

    /// Until when the copy waits for a successor to its template.
    fn held_until(&self, now: Timestamp) -> Option<Timestamp> {
        (self.hold == Some(Hold::Successor))
            .then(|| held_until(&self.copy.work).unwrap_or(now + flaps::HOLD))
    }

    fn disposal(&self) -> Disposal {
        if self.reason == RemovalReason::NoLongerNeeded && serves_an_orphan(&self.copy.work) {
            return Disposal::Release;
        }
        // A claim on standby was never made, so there is nothing to delete or to ask a person about.
        let was_never_made = self.copy.origin.standby
            && self.reason.is_indirect()
            && holds_data(&self.copy.origin.template.id());
        let keeps = self.settings.preserved
            || was_never_made
            || self.reason == RemovalReason::TemplateOrphaned;
        if keeps {
            Disposal::Release
        } else {
            self.disposal
        }
    }
}

pub(crate) fn gate(case: &Case<'_>, scene: &Scene<'_>, draft: &mut Draft) -> Result<(), Unknown> {
    let copy = case.copy;
    if case.earlier().is_some_and(|mark| mark.approved.is_some()) {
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
    let mark = judge(case, scene, draft)?;
    if left_data::is_worth_a_record(copy, &mark) {
        draft.left_data.push(copy.cluster_name.clone());
    }
    draft.plan.writes.extend(write(case, &mark, scene));
    Ok(())
}

/// The mark for a case: approved, or else with a note on what keeps the gate shut.
pub(crate) fn judge(
    case: &Case<'_>,
    scene: &Scene<'_>,
    draft: &mut Draft,
) -> Result<Removal, Unknown> {
    let (copy, now, earlier) = (case.copy, scene.view.now(), case.earlier());
    let earlier = earlier.as_ref();
    let is_waiting = (case.held_until(now))
        .filter(|until| now < *until)
        .inspect(|until| draft.plan.recheck_at(*until))
        .is_some();
    let (contents, held_contents) = match case.disposal() {
        Disposal::Release => (None, None),
        _ => contents::awaited(copy, scene)?.unzip(),
    };
    let data = DataCheck::of(case, earlier);
    let brake = brake(case, earlier, &data);
    let holds = |hold: &Hold| !(brake == Brake::Confirmed && hold.is_lifted_by_confirming());
    let doubt = case.hold.filter(|it| *it != Hold::Successor || is_waiting);
    let suspension = case.settings.suspended.then_some(Hold::Suspended);
    let others = [doubt, suspension, held_contents.flatten()];
    let has_begun_counting =
        brake == Brake::Counting && earlier.is_some_and(|it| it.brake != brake);
    let mut mark = Removal {
        reason: case.reason,
        template_uid: copy.origin.template.uid.clone(),
        since: (earlier.filter(|_| !has_begun_counting)).map_or(now, |mark| mark.since),
        brake,
        hold: [doubt, data.hold]
            .into_iter()
            .chain(others)
            .flatten()
            .find(holds),
        replicas: case.shrinks_to.map(|it| it.replicas),
        share: case.shrinks_to.and_then(|it| it.share),
        first_ordinal: case.shrinks_to.and_then(|it| it.first_ordinal),
        question: None,
        holds_data: data.holds_data,
        approved: None,
    };
    let awaited = (case.awaited.clone().or(contents)).or_else(|| obstacle(case, brake, scene));
    let is_last = awaited.is_none() && brake != Brake::Held && !others.iter().flatten().any(holds);
    mark.question = data.question(case, &mark, is_last);

    let obstacle = (mark.why_held(&copy.work).or(awaited)).or_else(|| data.awaited(case, &mark));
    match obstacle {
        Some(obstacle) if mark.awaits_confirmation() => {
            draft.notes.held(&copy.cluster_name, obstacle)
        }
        Some(obstacle) if case.reason.is_indirect() => {
            draft.notes.moving(&copy.cluster_name, obstacle)
        }
        Some(_) => {}
        None if case.reason.is_indirect() && !is_proven(case, scene)? => {}
        None => mark.approved = Some(case.disposal()),
    }
    Ok(mark)
}

/// The brake counts what an edit removes, and the deleted templates that take data along.
fn brake(case: &Case<'_>, earlier: Option<&Removal>, data: &DataCheck<'_>) -> Brake {
    let is_an_edit = case.cause == Cause::Edit
        && case.disposal() != Disposal::Release
        && case.shrinks_to.is_none();
    match (earlier.map(|mark| mark.brake), case.reason.is_indirect()) {
        (Some(Brake::Confirmed), _) => Brake::Confirmed,
        (_, false) if !data.holds_data => Brake::Exempt,
        (Some(Brake::Exempt), false) => Brake::Counting,
        (_, true) if !is_an_edit || data.hold == Some(Hold::Data) => Brake::Exempt,
        (earlier, _) => earlier.unwrap_or(Brake::Counting),
    }
}

/// What keeps the gate shut for every copy in a cluster alike.
fn obstacle(case: &Case<'_>, brake: Brake, scene: &Scene<'_>) -> Option<String> {
    let obstacle = if scene.hub.paused {
        "writes to members are paused: run `flotilla resume`"
    } else if case.reason.is_indirect() && !case.copy.is_ready() {
        "it waits for the cluster to be Ready"
    } else if brake == Brake::Counting {
        "the brake is counting what else leaves the cluster"
    } else {
        return None;
    };
    Some(obstacle.to_owned())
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
    Ok(lookup::is_installed_live(view)?
        && binding.transpose()?.unwrap_or(true)
        && cluster?.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none()))
}

fn write(case: &Case<'_>, mark: &Removal, scene: &Scene<'_>) -> Option<Write> {
    let copy = case.copy;
    let mut work = (*copy.work).clone();
    work.set_removal(Some(mark));
    let held_until = case.held_until(scene.view.now());
    let annotations = work.metadata.annotations.get_or_insert_default();
    annotations.extend(held_until.map(|until| (keys::HELD_UNTIL.to_owned(), until.to_string())));
    let origin = work.spec.flotilla.as_mut()?;
    (origin.flaps, origin.successor) = (case.flaps.clone(), case.successor.clone());
    work.spec.suspend_dispatching = case.settings.suspended;
    work.spec.preserve_resources_on_deletion = case.settings.preserved;
    update(copy, &work)
}

/// The write of a changed Work, with an event if its mark has just been approved or held.
pub(crate) fn update(copy: &Copy, work: &Work) -> Option<Write> {
    let write = Write::update(&*copy.work, work)?;
    let Some(mark) = work.mark() else {
        return Some(write);
    };
    let subject = format!(
        "{} in cluster {}",
        copy.origin.template.id(),
        copy.cluster_name
    );
    let is_newly_held = mark.hold.is_some()
        && copy
            .work
            .mark()
            .is_none_or(|before| before.hold != mark.hold);
    Some(match (mark.approved, mark.why_held(work)) {
        (Some(disposal), _) => {
            let verb = if disposal == Disposal::Release {
                "releasing"
            } else {
                "deleting"
            };
            let message = format!("{verb} {subject}: {}", mark.reason);
            write.with_event(Event::on(work, mark.reason.name(), message))
        }
        (None, Some(why)) if is_newly_held => {
            let message = format!("keeping {subject} although {}: {why}", mark.reason);
            write
                .because(&message)
                .with_event(Event::on(work, "RemovalHeld", message).as_warning())
        }
        (None, _) => write,
    })
}

/// Takes the gate's mark off a Work that is wanted again.
pub(crate) fn clear(work: &mut Work) {
    work.set_removal(None);
    if let Some(origin) = &mut work.spec.flotilla {
        origin.successor = None;
    }
    if let Some(annotations) = &mut work.metadata.annotations {
        annotations.remove(keys::HELD_UNTIL);
    }
}

fn serves_an_orphan(work: &Work) -> bool {
    work.metadata
        .annotations
        .as_ref()
        .is_some_and(|all| all.contains_key(keys::NEEDED_BY_ORPHAN))
}

/// An orphan's Work is all that says what it needs, so its dependencies are told before it goes.
fn protect_dependencies(copy: &Copy, scene: &Scene<'_>) -> Result<Vec<Write>, Unknown> {
    if copy.origin.references().next().is_none() {
        return Ok(Vec::new());
    }
    let beside = index::Tenant {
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
            .references()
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
        .by_index::<Work>(beside)?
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
