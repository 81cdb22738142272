//! Whether a member that refuses to change a copy would take a new one in its place.
//!
//! No code in the API says "immutable", and words prove nothing. What does is a refused field on
//! an update, together with a dry run in which the same manifest is created.

use flotilla_runtime::{Action, Cause, Failure, Live, Object, Target, Unknown, Write};
use serde_json::Value;

use super::body::complete;
use super::delivery::{Delivery, Step, Stop};
use super::refusals::Refusals;
use crate::wait::Wait;

/// What follows a write that the member refused for one of its fields.
pub(super) fn after_refusal(
    delivery: Delivery<'_>,
    target: &Target,
    refusals: &Refusals<'_>,
    refusal: &Failure,
) -> Result<Step, Stop> {
    let mut outcomes = delivery.view.outcomes_of(target);
    let tried = outcomes.find(|it| matches!(it.write.action, Action::DryRunCreate(_)));
    let failure = match tried.map(|tried| &tried.result) {
        Some(Ok(_)) => Failure::new(Cause::Immutable, &refusal.message),
        Some(Err(other)) if other.message == refusal.message => refusal.clone(),
        Some(Err(other)) => Failure {
            cause: other.cause,
            message: format!(
                "{refusal}. A new copy fails its dry run as well, so the old one stays: {other}"
            ),
            fields: Box::default(),
        },
        None => match delivery.view.live(target)? {
            Live::Found(old) => {
                let mut body = delivery.wanted();
                complete(delivery, &mut body, refusals, true)?;
                return Ok(dry_run_of_creation(target, body, &old)?.into());
            }
            Live::Absent | Live::KindMissing => refusal.clone(),
        },
    };
    Err(Wait::Failed(failure).into())
}

/// The dry run of creating `body` once `old` has gone.
pub(crate) fn dry_run_of_creation(
    target: &Target,
    mut body: Value,
    old: &Object,
) -> Result<Write, Unknown> {
    if old.id().is("", "Service") {
        free_allocations(&mut body, &old.value()?["spec"]);
    }
    Ok(Write::new(target.clone(), Action::DryRunCreate(body)))
}

/// The old Service still holds its ports and addresses, which a dry run would find taken.
fn free_allocations(service: &mut Value, old: &Value) {
    let Some(spec) = service.get_mut("spec").and_then(Value::as_object_mut) else {
        return;
    };
    let old_ports = old["ports"].as_array().into_iter().flatten();
    let mut held: Vec<&Value> = old_ports.map(|port| &port["nodePort"]).collect();
    held.push(&old["healthCheckNodePort"]);
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten().filter_map(Value::as_object_mut) {
        port.retain(|field, value| field != "nodePort" || !held.contains(&&*value));
    }
    spec.retain(|field, value| match field.as_str() {
        "healthCheckNodePort" => !held.contains(&&*value),
        "clusterIP" | "clusterIPs" => *value != old[field] || old["clusterIP"] == "None",
        _ => true,
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dry_run_asks_only_for_ports_and_addresses_that_the_old_service_does_not_hold() {
        let old =
            json!({"clusterIP": "10.0.0.1", "healthCheckNodePort": 3, "ports": [{"nodePort": 1}]});
        let ports = json!([{"nodePort": 1}, {"nodePort": 2}, {"nodePort": 3}]);
        let mut new = json!({"spec": {"clusterIP": "10.0.0.1", "ports": ports}});
        free_allocations(&mut new, &old);
        assert_eq!(new, json!({"spec": {"ports": [{}, {"nodePort": 2}, {}]}}));

        let mut headless = json!({"spec": {"clusterIP": "None"}});
        free_allocations(&mut headless, &json!({"clusterIP": "None"}));
        assert_eq!(headless["spec"]["clusterIP"], "None");
    }
}
