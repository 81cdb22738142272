//! Each member's copy: applied or why not, and healthy or why not.

use std::sync::Arc;

use flotilla_api::conditions::{self, READY, RENDERED, UNDERWAY};
use flotilla_api::{
    AggregatedStatus, Cluster, CopyState, Health, Problem, Reason, ResourceBinding, Role, Severity,
    Work,
};
use flotilla_overrides::Reach;
use flotilla_status::{Copy, NOT_READY, Survey, Wanted, problems_of, starting};
use serde_json::Value;

use super::inputs::Inputs;
use super::member::{self, Live};
use crate::builder::Builder;
use crate::explanation::{CopySummary, Source};
use crate::observed::reported_at;

/// From the binding's status alone, which is all that a tenant may read.
pub(super) fn of_binding(binding: &ResourceBinding, problems: Vec<Problem>, builder: &mut Builder) {
    for report in binding.reports() {
        builder.explanation.copies.push(CopySummary {
            source: Source::Binding,
            reported_at: reported_at(&binding.metadata),
            ..summary(report, Some(binding))
        });
    }
    for mut problem in problems {
        // To a tenant, as in the condition `Healthy`, every script that cannot read a copy is one.
        if let Reason::InterpretHealthFailed | Reason::ReflectStatusFailed = problem.reason {
            problem.reason = Reason::ScriptFailed;
        }
        builder.add(problem);
    }
}

/// `is_stored` says that the survey's status is the one on the hub, and so has the right times.
pub(super) fn of_survey(
    inputs: &Inputs<'_>,
    survey: Survey,
    is_stored: bool,
    builder: &mut Builder,
) {
    let (binding, now) = (&survey.binding, builder.now());
    let underway = conditions::find(binding.conditions(), UNDERWAY);
    let since = underway.map_or(now, |it| it.last_transition_time.0);
    let changed_at = builder.changed_at.filter(|_| !is_stored);
    let (copies, problems) = (&survey.copies, survey.problems);
    let problems = each(inputs, Some(binding), copies, problems, builder);
    add_all(inputs, problems, builder, |problem| match problem.reason {
        Reason::Queued => problem.lasting(changed_at.unwrap_or(since), now),
        _ => problem.lasting(since, now),
    });
}

/// The Works of a namespace, which has no binding, or of a template whose binding is gone.
pub(super) fn without_a_binding(inputs: &Inputs<'_>, builder: &mut Builder) {
    let copy = |work: &Arc<Work>| {
        let is_a_namespace = work.origin()?.role == Role::Namespace;
        let is_wanted = is_a_namespace && !inputs.is_deleted && work.removal().is_none();
        let cluster = inputs.cluster(work.cluster()?).cloned();
        Copy::unbound(work, cluster, is_wanted.then_some(Wanted::Required))
    };
    let copies: Vec<Copy> = inputs.works.iter().flatten().filter_map(copy).collect();
    let problems = copies.iter().flat_map(|it| problems_of(it, None)).collect();
    let problems = each(inputs, None, &copies, problems, builder);
    let now = builder.now();
    let since = builder.changed_at.unwrap_or(now);
    add_all(inputs, problems, builder, |it| it.lasting(since, now));
}

fn add_all(
    inputs: &Inputs<'_>,
    problems: Vec<Problem>,
    builder: &mut Builder,
    aged: impl Fn(Problem) -> Problem,
) {
    // What has stalled so far is why the later steps are not taken.
    let is_stalled = builder.is_stalled();
    for mut problem in problems {
        let cluster = problem.clusters.first().cloned().unwrap_or_default();
        match problem.reason {
            Reason::Queued if is_stalled => continue,
            Reason::Queued => {
                problem.message = format!("in {cluster}, {}", problem.message);
                problem.clusters.clear();
            }
            _ if problem.message == NOT_READY => problem.message = not_ready(inputs, &cluster),
            _ => {}
        }
        builder.add(aged(problem));
    }
}

/// Lists the copies, and returns their problems as corrected by what the members themselves show.
fn each(
    inputs: &Inputs<'_>,
    binding: Option<&ResourceBinding>,
    copies: &[Copy],
    mut problems: Vec<Problem>,
    builder: &mut Builder,
) -> Vec<Problem> {
    let sample = member::sample(copies);
    let mut corrected = Vec::new();
    for copy in copies {
        let is_here = |problem: &mut Problem| problem.clusters == [copy.name()];
        let mut own: Vec<Problem> = problems.extract_if(.., is_here).collect();
        let work = inputs.work(copy.name());
        let mut summary = CopySummary {
            overrides: (copy.cluster.as_ref()).map_or(Vec::new(), |it| overrides(inputs, it)),
            reported_at: work.and_then(|work| reported_at(&work.metadata)),
            ..summary(&copy.report, binding.filter(|_| work.is_some()))
        };
        if copy.wanted.is_none() {
            summary.message = own
                .first()
                .map_or_else(|| leaving(copy), |it| it.message.clone());
        } else if !copy.is_cluster_ready() {
            (summary.message, summary.previous_version) = (not_ready(inputs, copy.name()), None);
        } else if let Some(obstacle) = copy.progress.obstacle() {
            obstacle.clone_into(&mut summary.message);
        } else {
            let reported = own.pop_if(|it| it.reason != Reason::DeletionsHeld);
            own.extend(applied(inputs, copy, &sample, reported, &mut summary));
        }
        builder.explanation.copies.push(summary);
        corrected.append(&mut own);
    }
    corrected.append(&mut problems);
    corrected
}

fn summary(report: &AggregatedStatus, binding: Option<&ResourceBinding>) -> CopySummary {
    let previous = binding.filter(|it| it.serves_previous_version(report));
    let status = report.status.as_ref();
    let ready = status.and_then(|it| readiness(it, it["desiredReplicas"].as_i64()?));
    CopySummary {
        cluster: report.cluster_name.clone(),
        applied: report.applied,
        health: report.health,
        message: report.applied_message.clone(),
        previous_version: previous.map(|_| match ready {
            Some(ready) => format!("running the previous version, {ready}"),
            None => "running the previous version".to_owned(),
        }),
        overrides: Vec::new(),
        source: Source::Work,
        reported_at: None,
        unread: None,
    }
}

fn not_ready(inputs: &Inputs<'_>, name: &str) -> String {
    match (inputs.cluster(name)).map(|it| conditions::find(it.conditions(), READY)) {
        None => "the cluster is no longer part of the fleet".to_owned(),
        Some(None) => format!("{NOT_READY}: it has never reported"),
        Some(Some(ready)) => format!("{NOT_READY}: {}", ready.message),
    }
}

fn leaving(copy: &Copy) -> String {
    match copy.work.as_ref().and_then(|work| work.removal()) {
        Some(mark) => format!("its copy is to go, as {}", mark.reason),
        None => "no longer placed here, and kept as it is".to_owned(),
    }
}

/// The problem of a copy that is applied: by its member's word where that can be had, and otherwise
/// as its Work has `reported` it.
fn applied(
    inputs: &Inputs<'_>,
    copy: &Copy,
    sample: &[&str],
    reported: Option<Problem>,
    summary: &mut CopySummary,
) -> Option<Problem> {
    let work = copy.work.as_deref()?;
    let (name, is_a_job) = (copy.name(), inputs.id.is("batch", "Job"));
    let (mut problem, mut status) = (reported, copy.report.status.clone().unwrap_or_default());
    let has_failed_script = CopyState::of(work).script_failure.is_some();
    match (!has_failed_script).then(|| member::look(inputs, copy, work, sample)) {
        None => {}
        Some(Live::Unread(why)) => summary.unread = Some(why),
        // A Job that has ended may have been cleaned up.
        Some(Live::Gone) if is_a_job => {}
        Some(Live::Gone) => {
            (summary.source, summary.reported_at) = (Source::Member, None);
            (summary.applied, summary.health) = (false, Health::Unknown);
            "it is gone from the member".clone_into(&mut summary.message);
            let step = "its copy has yet to be created again";
            return Some(Problem::new(Reason::Queued, step).in_cluster(name));
        }
        Some(Live::Seen(seen)) => {
            (summary.source, summary.reported_at) = (Source::Member, None);
            (summary.health, status) = (seen.health, seen.status);
            problem = match (seen.diagnosis, problem) {
                // Execution has already waited out its grace time.
                (Some(found), Some(known)) if found.reason == known.reason => {
                    Some(found.with_severity(Severity::Stalled))
                }
                (Some(found), _) => Some(found),
                // A Job is healthy until it has failed, even one whose pods never start.
                (None, _) if seen.health == Health::Healthy => copy
                    .diagnosis()
                    .filter(|_| is_a_job)
                    .map(|it| it.in_cluster(name)),
                (None, known) => known.or_else(|| Some(starting().in_cluster(name))),
            };
        }
    }
    let ready = copy
        .share()
        .and_then(|it| readiness(&status, it.replicas.into()));
    summary.message = ready.clone().unwrap_or_default();
    let mut problem = problem?;
    if summary.health == Health::Healthy && !has_failed_script {
        summary.health = Health::Unhealthy;
    }
    match (&problem.reason, ready) {
        (Reason::Unhealthy, Some(ready)) => {
            problem.message = format!("{}; {ready}", problem.message)
        }
        (Reason::Unhealthy, None) => {}
        _ => summary.message.clone_from(&problem.message),
    }
    Some(problem)
}

fn readiness(status: &Value, wanted: i64) -> Option<String> {
    let ready = (status["readyReplicas"].as_i64()).or(status["replicas"].as_i64().map(|_| 0))?;
    Some(format!("{ready} of {wanted} ready"))
}

/// The override policies that change the copy. A failure is in the binding's `Rendered` condition.
fn overrides(inputs: &Inputs<'_>, cluster: &Cluster) -> Vec<String> {
    let template = (inputs.template.as_ref()).filter(|_| !inputs.overrides.is_empty());
    let Some(mut manifest) = template.and_then(|it| it.value().ok()) else {
        return Vec::new();
    };
    flotilla_interpreter::prune(&mut manifest);
    let mut policies = inputs.overrides.clone();
    let reach = reach(inputs);
    policies.retain(|policy| reach.includes(policy));
    match flotilla_overrides::apply(&mut manifest, &policies, cluster) {
        Ok(applied) => applied.policies().iter().map(ToString::to_string).collect(),
        Err(error) => vec![error.policy().to_string()],
    }
}

/// It depends on the hub's RBAC, which few users may read, so the binding's word is taken.
fn reach(inputs: &Inputs<'_>) -> Reach {
    let ignoring = inputs.own_binding().filter(|own| {
        let rendered = conditions::find(own.conditions(), RENDERED);
        rendered.is_some_and(|it| it.reason == Reason::OverridesIgnored)
    });
    match ignoring.map(ResourceBinding::last_policy) {
        None => Reach::All,
        Some(Some(policy)) if policy.namespace.is_empty() => Reach::Nothing,
        Some(_) => Reach::Selecting,
    }
}
