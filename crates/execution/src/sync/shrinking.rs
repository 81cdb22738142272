//! Refuses the updates that may cost a copy its data, unless the gate has approved them.

use flotilla_interpreter::{Interpreter, first_ordinal, may_hold_data};
use serde_json::Value;

use super::delivery::Delivery;
use crate::wait::Wait;

/// Adoption, a repair and a Work that was built again can all find more replicas than the gate
/// knew of.
pub(super) fn check_shrinking(
    delivery: Delivery<'_>,
    body: &Value,
    current: &Value,
    interpreter: &Interpreter,
) -> Result<(), Wait> {
    let Some(origin) = delivery.work.origin().filter(|it| it.share.is_some()) else {
        return Ok(());
    };
    // A built-in count that is left out reads as 1, and is not written.
    let is_written = origin.template.is_custom() || !body["spec"]["replicas"].is_null();
    if !is_written || delivery.is_standby() || !may_hold_data(delivery.work) {
        return Ok(());
    }
    let [now, then] = [current, body].map(|it| interpreter.read_replicas(it).ok().flatten());
    match now.zip(then) {
        Some((now, then)) if then < now && origin.may_shrink_from < Some(now) => {
            Err(Wait::WouldShrink(now))
        }
        _ => Ok(()),
    }
}

/// Pods that get other numbers give up their claims, which takes the gate's approval.
pub(super) fn check_ordinals(
    delivery: Delivery<'_>,
    body: &Value,
    current: &Value,
) -> Result<(), Wait> {
    let is_approved = (delivery.work.origin()).is_none_or(|it| it.may_shrink_from.is_some());
    let [now, then] = [current, body].map(first_ordinal);
    if now == then || is_approved || delivery.is_standby() || !may_hold_data(delivery.work) {
        return Ok(());
    }
    Err(Wait::Other(format!(
        "its pods are numbered from {now} there, and to number them from {then} would cost their \
         claims: give spec.ordinals.start one value on the hub and in the member"
    )))
}
