//! Writes the members' reports, aggregated, into the status of the template.

use std::collections::BTreeMap;

use flotilla_api::{Reason, ResourceBinding, RolloutPhase, digest};
use flotilla_interpreter::{Fleet, Member, Stages};
use flotilla_lookup as lookup;
use flotilla_runtime::{Event, Plan, Site, Unknown, View, Write};

use crate::copies::Copies;
use crate::refusal::Refusal;
use crate::template::Template;

/// What the members' reports come to.
pub(crate) struct Aggregate {
    pub(crate) plan: Plan,
    /// Why the status cannot be made or stored.
    pub(crate) error: Option<String>,
    pub(crate) totals: BTreeMap<String, i64>,
    /// Until the plan is carried out, a reader may take a rollout for finished that has just begun.
    pub(crate) is_urgent: bool,
}

pub(crate) fn plan(
    template: &Template,
    binding: &ResourceBinding,
    copies: &Copies<'_>,
    view: View<'_>,
    refusal: &mut Option<Refusal>,
) -> Result<Aggregate, Unknown> {
    let interpreter = lookup::interpreter(view, template.object.kind())?;
    let (members, obstacle) = (members(copies), copies.obstacle());
    let fleet = Fleet {
        members: &members,
        settled: copies.are_settled(),
        divided: binding.is_divided(),
        stages: stages(template, binding),
        obstacle: obstacle.as_deref(),
        now: view.now(),
    };
    let mut aggregate = Aggregate {
        plan: Plan::idle(),
        error: None,
        totals: interpreter.totals(&fleet),
        is_urgent: false,
    };
    let status = match interpreter.aggregate_status(&template.value, &fleet) {
        Ok(status) => status,
        Err(error) => {
            aggregate.plan = warn(template, error.to_string());
            aggregate.error = Some(error.to_string());
            return Ok(aggregate);
        }
    };
    let write = status.and_then(|status| {
        aggregate.is_urgent = interpreter.retracts(&template.value, &status)
            && (copies.are_changing() || fleet.stages != Stages::Done);
        Write::template_status(&template.object, &template.value["status"], &status)
    });
    match write {
        Some(write) => {
            aggregate.plan =
                unless_refused(template, write, &inputs(template, &fleet), view, refusal);
            aggregate.error = refusal.as_ref().and_then(Refusal::message);
        }
        None => *refusal = None,
    }
    if let Some(deadline) = interpreter.status_deadline(&template.value, &fleet) {
        aggregate.plan.recheck_at(deadline);
    }
    Ok(aggregate)
}

fn stages<'a>(template: &Template, binding: &'a ResourceBinding) -> Stages<'a> {
    if !binding.is_staged() {
        return Stages::Done;
    }
    match binding
        .rollout()
        .filter(|it| it.template == template.revision)
    {
        None => Stages::UnderWay("Waiting for the rollout to begin."),
        Some(rollout) if rollout.phase == RolloutPhase::Complete => Stages::Done,
        Some(rollout) if rollout.phase.has_failed() => Stages::Failed(&rollout.message),
        Some(rollout) => Stages::UnderWay(&rollout.message),
    }
}

fn unless_refused(
    template: &Template,
    write: Write,
    inputs: &str,
    view: View<'_>,
    refusal: &mut Option<Refusal>,
) -> Plan {
    let mut plan = Plan::idle();
    let tried = view.outcomes_of(&write.target).next_back();
    match tried.map(|tried| (&tried.result, tried.write == write)) {
        Some((Err(failure), _)) if !failure.is_routine() => {
            let message = format!("the hub refused the aggregated status: {failure}");
            plan = warn(template, message.clone());
            *refusal = Some(Refusal::outright(inputs, message, view.now()));
        }
        Some((Ok(_), is_same)) => *refusal = is_same.then(|| Refusal::in_part(inputs)),
        _ => {}
    }
    match refusal.as_ref().filter(|it| it.holds(inputs, view.now())) {
        Some(refusal) => plan.recheck = refusal.retry_at(),
        None => plan.writes.push(write),
    }
    plan
}

fn inputs(template: &Template, fleet: &Fleet<'_>) -> String {
    let reports: Vec<_> = fleet
        .members
        .iter()
        .map(|m| (m.item, m.current, m.ready, m.target, m.share))
        .collect();
    digest(&(
        template.object.uid(),
        template.object.resource_version(),
        (fleet.settled, fleet.divided, fleet.obstacle),
        format!("{:?}", fleet.stages),
        reports,
    ))
}

fn warn(template: &Template, message: String) -> Plan {
    let (about, uid) = (template.object.target(&Site::Hub), template.object.uid());
    let event = Event::normal(about, uid.clone(), Reason::AggregateStatusFailed, message);
    Plan {
        warnings: vec![event.as_warning()],
        ..Plan::idle()
    }
}

fn members<'a>(copies: &'a Copies<'_>) -> Vec<Member<'a>> {
    let members = copies.all.iter().map(|copy| Member {
        item: &copy.report,
        current: copy.is_current && copy.is_taken && copies.is_current,
        ready: copy.is_cluster_ready() && !copies.keeps_for_a_person(copy),
        target: copy.wanted.is_some(),
        share: (copy.share().map(|share| share.replicas)).filter(|_| copy.is_taken),
    });
    members.collect()
}
