//! Each member's copy: applied or why not, and healthy or why not.

use flotilla_api::conditions::{self, APPLIED, CONTESTED, HEALTHY, INTERPRETED, READY};
use flotilla_api::{Cluster, Health, Hold, ResourceBinding, Role, SyncMode, Work, confirm_command};
use flotilla_execution::Ailment;
use flotilla_interpreter::Interpreter;
use flotilla_overrides::Reach;
use flotilla_status::{CopyReport, Progress, survey};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::member::{self, Sight};
use super::scene::Scene;
use crate::Verdict::{Degraded, Progressing, Stalled};
use crate::draft::{Draft, UNDER_WAY};
use crate::liveness::OVERDUE;
use crate::observed::reported_at;
use crate::remedy::{SUSPENDED, reason_of_refusal};
use crate::{CopyState, Source, binding};

pub(super) fn of_binding(scene: &Scene<'_>, own: &ResourceBinding, draft: &mut Draft) {
    let Ok(reports) = scene.hub.look(|view| survey(view, own)) else {
        return binding::summed_up(own, draft);
    };
    // A binding that still says all is well has yet to hear of an ill health that is new.
    let since = binding::condition(own, HEALTHY).map(|it| match it.status.as_str() {
        "True" => scene.reader.now(),
        _ => it.last_transition_time.0,
    });
    each(scene, &reports, since, draft);
    let mut findings = draft.told.findings.iter();
    if !findings.any(|it| it.reason == conditions::DELETIONS_HELD) {
        binding::moving(own, draft);
    }
}

/// The Works of a namespace, which has no binding, or of a template whose binding is gone.
pub(super) fn without_a_binding(scene: &Scene<'_>, draft: &mut Draft) {
    let mut reports = Vec::new();
    for work in scene.works.iter().flatten() {
        let applied = work
            .current_report()
            .and(conditions::find(work.conditions(), APPLIED));
        let is_a_namespace = work.origin().is_some_and(|it| it.role == Role::Namespace);
        let report = CopyReport {
            cluster: work.cluster().unwrap_or_default().to_owned(),
            is_wanted: is_a_namespace && !scene.is_deleted && work.removal().is_none(),
            progress: match applied {
                Some(applied) if applied.status == "True" => Progress::Applied,
                Some(refusal) => Progress::Stopped(refusal.message.clone()),
                None => Progress::Queued("its Work is not applied yet".to_owned()),
            },
            health: if is_a_namespace {
                Health::Healthy
            } else {
                Health::Unknown
            },
        };
        reports.push(report);
    }
    each(scene, &reports, None, draft);
}

fn each(scene: &Scene<'_>, reports: &[CopyReport], since: Option<Timestamp>, draft: &mut Draft) {
    let sample = member::sample(scene, reports);
    let turn = Turn {
        since,
        is_blocked: draft.is_stalled()
            || scene
                .own_binding()
                .and_then(binding::awaited_dependency)
                .is_some(),
        sample: &sample,
    };
    for report in reports {
        explain(scene, report, turn, draft);
    }
}

pub(super) fn not_ready(cluster: Option<&Cluster>) -> String {
    match cluster.map(|cluster| conditions::find(cluster.conditions(), READY)) {
        None => "the cluster is no longer part of the fleet".to_owned(),
        Some(None) => "the cluster is not Ready: it has never reported".to_owned(),
        Some(Some(ready)) => format!("the cluster is not Ready: {}", ready.message),
    }
}

#[derive(Clone, Copy)]
struct Turn<'a> {
    /// When the binding's health last changed.
    since: Option<Timestamp>,
    /// What has stalled so far is why the later steps are not taken.
    is_blocked: bool,
    /// The members that are read.
    sample: &'a [&'a str],
}

fn explain(scene: &Scene<'_>, report: &CopyReport, turn: Turn<'_>, draft: &mut Draft) {
    let name = report.cluster.as_str();
    let (cluster, work) = (scene.cluster(name), scene.work(name));
    let mut copy = CopyState {
        cluster: name.to_owned(),
        applied: report.progress == Progress::Applied,
        health: report.health,
        message: String::new(),
        overrides: cluster.map(|it| overrides(scene, it)).unwrap_or_default(),
        source: Source::Work,
        reported_at: work.and_then(|work| reported_at(&work.metadata)),
        unread: None,
    };
    if let Some(work) = work.filter(|_| report.is_wanted)
        && let Some(mark) = work.mark().filter(|it| it.replicas.is_some())
        && let Some(holder) = mark.holder(work)
    {
        let message = match mark.first_ordinal {
            Some(_) => format!("it gets no edit, since {holder}; an override changes its ordinals"),
            None => format!("it keeps its replicas, since {holder}; {}", mark.reason),
        };
        held(name, work, &message, draft);
    }
    match (cluster.filter(|it| it.is_ready()), &report.progress, work) {
        (_, _, Some(work)) if !report.is_wanted => {
            copy.applied = conditions::is_true(work.conditions(), APPLIED);
            copy.message = leaving(name, cluster, work, draft);
        }
        (None, ..) => {
            copy.message = not_ready(cluster);
            draft.find_in(name, Stalled, "ClusterNotReady", &copy.message);
        }
        (Some(cluster), Progress::Applied, Some(work)) => {
            applied(scene, cluster, work, &mut copy, turn, draft);
        }
        (_, Progress::Applied, None) => {}
        (_, Progress::Stopped(why), work) => {
            copy.message.clone_from(why);
            let mut marks = scene.works.iter().flatten().filter_map(|it| it.mark());
            stopped(
                name,
                why,
                work,
                marks.any(|it| it.awaits_confirmation()),
                draft,
            );
        }
        (_, Progress::Waiting(why), _) => {
            copy.message.clone_from(why);
            draft.find_in(name, Progressing, "Waiting", why);
        }
        (Some(cluster), Progress::Queued(why), work) => {
            copy.message.clone_from(why);
            let is_the_agents_turn = cluster.spec.sync_mode == SyncMode::Pull
                && work.is_some_and(|work| work.current_report().is_none());
            if is_the_agents_turn {
                let (verdict, why) = (draft.after(OVERDUE, None), "its agent has yet to apply it");
                draft.find_in(name, verdict, "AgentNotAnswering", why);
            } else if !turn.is_blocked {
                draft.owe(format!("in {name}, {why}"));
            }
        }
    }
    draft.told.copies.push(copy);
}

/// A failure is in the binding's `Rendered` condition, which has been read.
fn overrides(scene: &Scene<'_>, cluster: &Cluster) -> Vec<String> {
    let template = scene
        .template
        .as_ref()
        .filter(|_| !scene.overrides.is_empty());
    let Some(mut manifest) = template.and_then(|it| it.value().ok()) else {
        return Vec::new();
    };
    flotilla_interpreter::prune(&mut manifest);
    let mut policies = scene.overrides.clone();
    let reach = reach(scene);
    policies.retain(|policy| reach.includes(policy));
    match flotilla_overrides::apply(&mut manifest, &policies, cluster) {
        Ok(applied) => applied.policies().iter().map(ToString::to_string).collect(),
        Err(error) => vec![error.policy().to_string()],
    }
}

/// It depends on the hub's RBAC, which few users may read, so the binding's word is taken.
fn reach(scene: &Scene<'_>) -> Reach {
    let ignoring = scene.own_binding().filter(|own| {
        let rendered = crate::binding::condition(own, conditions::RENDERED);
        rendered.is_some_and(|it| it.reason == conditions::OVERRIDES_IGNORED)
    });
    match ignoring.map(ResourceBinding::last_policy) {
        None => Reach::All,
        Some(Some(policy)) if policy.namespace.is_empty() => Reach::Nothing,
        Some(_) => Reach::Selecting,
    }
}

fn stopped(cluster: &str, why: &str, work: Option<&Work>, is_held: bool, draft: &mut Draft) {
    let all = work.map_or(&[][..], Work::conditions);
    let refusal = conditions::find(all, APPLIED).filter(|it| it.status == "False");
    let (verdict, reason) = match (reason_of_refusal(why), refusal.map(|it| it.reason.as_str())) {
        // The binding has told of it, unless it was lifted a moment ago.
        (Some(SUSPENDED), _) => (Progressing, SUSPENDED),
        // What they wait for is the cause, and is told where it is held.
        (_, Some(reason @ (conditions::DRY_RUN_ACCEPTED | "WouldShrink"))) if is_held => {
            (Progressing, reason)
        }
        (_, Some(reason @ (conditions::DRY_RUN_ACCEPTED | "CopyTerminating" | "WouldShrink"))) => {
            (draft.after(UNDER_WAY, None), reason)
        }
        _ if conditions::is_true(all, conditions::HUB_BEHIND) => (Stalled, conditions::HUB_BEHIND),
        (Some(reason), _) => (Stalled, reason),
        // A namespace reaches a member a moment after its contents may.
        (None, Some("AppliedFailed" | "ClusterNotReady")) => {
            (draft.after(OVERDUE, None), "NotApplied")
        }
        (None, Some(reason)) => (Stalled, reason),
        (None, None) if conditions::is_true(all, CONTESTED) => (Degraded, CONTESTED),
        (None, None) => (Stalled, "NotApplied"),
    };
    draft.find_in(cluster, verdict, reason, why);
}

fn leaving(name: &str, cluster: Option<&Cluster>, work: &Work, draft: &mut Draft) -> String {
    let Some(mark) = work.removal() else {
        return "no longer placed here, and kept as it is".to_owned();
    };
    let going = format!("its copy is to go, as {}", mark.reason);
    let obstacle = match mark.holder(work) {
        Some(holder) => holder,
        None if !cluster.is_some_and(Cluster::is_ready) => not_ready(cluster),
        None => return going,
    };
    let message = format!("a deletion is held, since {obstacle}; {going}");
    match mark.hold {
        _ if mark.awaits_confirmation() && mark.reason.is_indirect() => {
            let message = format!("{message}; edits of the template do not reach it meanwhile");
            held(name, work, &message, draft)
        }
        _ if mark.awaits_confirmation() => held(name, work, &message, draft),
        Some(Hold::Contents) => draft.find_in(name, Degraded, conditions::DELETIONS_HELD, &message),
        Some(Hold::Successor) => draft.find_in(name, Progressing, "AwaitingSuccessor", &message),
        _ => draft.find_in(name, Degraded, "ClusterNotReady", &message),
    }
    message
}

fn held(cluster: &str, work: &Work, message: &str, draft: &mut Draft) {
    let Some(template) = work.origin().map(|origin| origin.template.id()) else {
        return;
    };
    let finding = draft.add(Degraded, conditions::DELETIONS_HELD, Some(cluster), message);
    if finding.clusters.len() == 1 {
        let command = confirm_command(cluster, &template);
        finding.next_step = format!("Undo the change, or run `{command}`.");
    }
}

/// The member's word where it can be had, and otherwise the Work's.
fn applied(
    scene: &Scene<'_>,
    cluster: &Cluster,
    work: &Work,
    copy: &mut CopyState,
    turn: Turn<'_>,
    draft: &mut Draft,
) {
    let name = cluster.name();
    if let Some(failure) = conditions::find(work.conditions(), INTERPRETED) {
        copy.message.clone_from(&failure.message);
        return draft.find_in(name, Stalled, &failure.reason, &failure.message);
    }
    let reflected = work
        .status
        .as_ref()
        .and_then(|it| it.manifest_statuses.first());
    let mut status = reflected
        .and_then(|it| it.status.clone())
        .unwrap_or_default();
    let mut found = None;
    match member::look(scene, cluster, work, turn.sample) {
        Sight::Seen {
            health,
            status: live,
            diagnosis,
        } => {
            (copy.source, copy.reported_at) = (Source::Member, None);
            (copy.health, status, found) = (health, live, diagnosis);
        }
        // A Job that has ended may have been cleaned up.
        Sight::Gone if scene.id.is("batch", "Job") => {}
        Sight::Gone => {
            (copy.source, copy.reported_at) = (Source::Member, None);
            (copy.applied, copy.health) = (false, Health::Unknown);
            "it is gone from the member".clone_into(&mut copy.message);
            return draft.owe(format!("its copy in {name} has yet to be created again"));
        }
        Sight::Unread(why) => copy.unread = Some(why),
    }
    // A Job is healthy until it has failed, even one whose pods never start.
    let told = conditions::find(work.conditions(), HEALTHY)
        .filter(|_| copy.health != Health::Healthy || scene.id.is("batch", "Job"));
    if copy.health == Health::Healthy && (found.is_some() || told.is_some()) {
        copy.health = Health::Unhealthy;
    }
    let has_ended = |it: &Interpreter| it.is_finished(&json!({"status": status}));
    copy.message = readiness(work, &status).unwrap_or_default();
    if let Some(found) = found {
        let reason = found.ailment.reason();
        let verdict = match told.is_some_and(|told| told.reason == reason) {
            true => Stalled,
            false => draft.after(found.ailment.patience(), turn.since),
        };
        copy.message = found.message();
        let finding = draft.add(verdict, reason, Some(name), &copy.message);
        let is_first = finding.clusters.len() == 1 && verdict == Stalled;
        if let Some(pod) = found.pod.filter(|_| is_first) {
            let sample = format!(" Pod {pod} in {name} shows it.");
            finding.next_step.push_str(&sample);
        }
    } else if let Some(told) = told.filter(|it| Ailment::from_reason(&it.reason).is_some()) {
        copy.message.clone_from(&told.message);
        draft.find_in(name, Stalled, &told.reason, &told.message);
    } else if copy.health == Health::Unhealthy && scene.interpreter.iter().any(has_ended) {
        "it has run and failed".clone_into(&mut copy.message);
        draft.find_in(name, Stalled, Ailment::RunFailed.reason(), &copy.message);
    } else if copy.health != Health::Healthy {
        let message = match copy.message.as_str() {
            "" => "it is not healthy yet, and shows no fault".to_owned(),
            ready => format!("it is not healthy yet, and shows no fault; {ready}"),
        };
        draft.find_in(
            name,
            draft.after(UNDER_WAY, turn.since),
            "Unhealthy",
            &message,
        );
    }
}

fn readiness(work: &Work, status: &Value) -> Option<String> {
    let share = work.origin()?.share?.replicas;
    let ready = (status["readyReplicas"].as_i64()).or(status["replicas"].as_i64().map(|_| 0))?;
    Some(format!("{ready} of {share} ready"))
}
