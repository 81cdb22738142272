//! Writes the members' reports, aggregated, into the status of the template.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{ResourceBinding, Revision, RolloutPhase, Uid, digest};
use flotilla_interpreter::{Fleet, Interpreter, Member, Stages};
use flotilla_runtime::{Event, Object, Plan, Site, Unknown, View, Write};
use serde_json::Value;

use crate::copies::Copies;
use crate::refusal::Refusal;

/// The very object that a binding names.
pub(crate) struct Template {
    object: Arc<Object>,
    value: Value,
    revision: Revision,
}

/// What the members' reports come to.
pub(crate) struct Aggregate {
    pub(crate) plan: Plan,
    /// Why the status cannot be made or stored.
    pub(crate) error: Option<String>,
    pub(crate) totals: BTreeMap<String, i64>,
    /// Until the plan is carried out, a reader may take a rollout for finished that has just begun.
    pub(crate) is_urgent: bool,
}

impl Template {
    /// `None` if it is gone, going, unreadable or another incarnation. The binding's own status
    /// does not wait for it.
    pub(crate) fn of(binding: &ResourceBinding, view: View<'_>) -> Result<Option<Self>, Unknown> {
        let named = &binding.spec.resource;
        let found = match view.template(&named.id()) {
            Ok(found) => found.present(),
            Err(Unknown::Failed(_)) => None,
            Err(pending) => return Err(pending),
        };
        let is_named = |object: &Arc<Object>| named.uid.is_empty() || *object.uid() == named.uid;
        let object = found
            .filter(is_named)
            .filter(|object| !object.is_terminating());
        Ok(object.and_then(|object| {
            Some(Self {
                value: object.value().ok()?,
                revision: object.revision().ok()?.clone(),
                object,
            })
        }))
    }

    pub(crate) fn uid(&self) -> &Uid {
        self.object.uid()
    }

    pub(crate) fn revision(&self) -> Revision {
        self.revision.clone()
    }

    pub(crate) fn plan(
        &self,
        binding: &ResourceBinding,
        copies: &Copies<'_>,
        view: View<'_>,
        refusal: &mut Option<Refusal>,
    ) -> Result<Aggregate, Unknown> {
        let kind = self.object.kind();
        let interpreter = Interpreter::new(view.rules(kind.api_version(), kind.name())?);
        let (members, obstacle) = (members(copies), copies.obstacle());
        let fleet = Fleet {
            members: &members,
            settled: copies.are_settled(),
            divided: copies.are_divided(),
            stages: self.stages(binding),
            obstacle: obstacle.as_deref(),
            now: view.now(),
        };
        let mut aggregate = Aggregate {
            plan: Plan::idle(),
            error: None,
            totals: interpreter.totals(&fleet),
            is_urgent: false,
        };
        let status = match interpreter.aggregate_status(&self.value, &fleet) {
            Ok(status) => status,
            Err(error) => {
                aggregate.plan = self.warn(error.to_string());
                aggregate.error = Some(error.to_string());
                return Ok(aggregate);
            }
        };
        let write = status.and_then(|status| {
            aggregate.is_urgent = interpreter.retracts(&self.value, &status)
                && (copies.are_changing() || fleet.stages != Stages::Done);
            Write::template_status(&self.object, &self.value["status"], &status)
        });
        match write {
            Some(write) => {
                aggregate.plan = self.unless_refused(write, &self.inputs(&fleet), view, refusal);
                aggregate.error = refusal.as_ref().and_then(Refusal::message);
            }
            None => *refusal = None,
        }
        if let Some(deadline) = interpreter.status_deadline(&self.value, &fleet) {
            aggregate.plan.recheck_at(deadline);
        }
        Ok(aggregate)
    }

    fn stages<'a>(&self, binding: &'a ResourceBinding) -> Stages<'a> {
        if !binding.is_staged() {
            return Stages::Done;
        }
        match binding
            .rollout()
            .filter(|it| it.template == self.revision())
        {
            None => Stages::UnderWay("Waiting for the rollout to begin."),
            Some(rollout) if rollout.phase == RolloutPhase::Complete => Stages::Done,
            Some(rollout) if rollout.phase.has_failed() => Stages::Failed(&rollout.message),
            Some(rollout) => Stages::UnderWay(&rollout.message),
        }
    }

    fn unless_refused(
        &self,
        write: Write,
        inputs: &str,
        view: View<'_>,
        refusal: &mut Option<Refusal>,
    ) -> Plan {
        let mut plan = Plan::idle();
        let tried = view
            .outcomes()
            .iter()
            .rfind(|tried| tried.write.target == write.target);
        match tried.map(|tried| (&tried.result, tried.write == write)) {
            Some((Err(failure), _)) if !failure.is_routine() => {
                let message = format!("the hub refused the aggregated status: {failure}");
                plan = self.warn(message.clone());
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

    fn inputs(&self, fleet: &Fleet<'_>) -> String {
        let reports: Vec<_> = fleet
            .members
            .iter()
            .map(|m| (m.item, m.current, m.ready, m.target, m.share))
            .collect();
        digest(&(
            self.uid(),
            self.object.resource_version(),
            (fleet.settled, fleet.divided, fleet.obstacle),
            format!("{:?}", fleet.stages),
            reports,
        ))
    }

    fn warn(&self, message: String) -> Plan {
        let about = self.object.target(&Site::Hub);
        let warning =
            Event::normal(about, self.uid().clone(), "AggregateStatusFailed", message).as_warning();
        Plan {
            warnings: vec![warning],
            ..Plan::idle()
        }
    }
}

fn members<'a>(copies: &'a Copies<'_>) -> Vec<Member<'a>> {
    let members = copies.all.iter().map(|copy| Member {
        item: &copy.item,
        current: copy.is_current && copy.is_taken && copies.is_current,
        ready: copy.cluster_is_ready && !copies.keeps_for_a_person(copy),
        target: copy.wanted.is_some(),
        share: (copy.share.map(|share| share.replicas)).filter(|_| copy.is_taken),
    });
    members.collect()
}
