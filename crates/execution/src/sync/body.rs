//! Completes the body of a write.

use flotilla_api::{keys, remove_field};
use serde_json::Value;

use super::defaults;
use super::delivery::{Delivery, Stop};
use super::refusals::Refusals;
use crate::markers;

/// Adds the markers, and takes out the hub's defaults that the member has refused.
pub(super) fn complete(
    delivery: Delivery<'_>,
    body: &mut Value,
    refusals: &Refusals<'_>,
    created_by_us: bool,
) -> Result<(), Stop> {
    let (manifest, hub) = (delivery.manifest, &delivery.member.hub);
    markers::mark(body, manifest, hub, delivery.work, created_by_us);
    let content = delivery.content()?.map(|content| content.to_string());
    markers::annotate(body, keys::CONTENT, content.as_deref());
    if refusals.last().is_some() {
        let refused = refusals.fields();
        for pointer in defaults::of(delivery.work, manifest).unsure {
            if refused.covers(&pointer) && body.pointer(&pointer) == manifest.pointer(&pointer) {
                remove_field(body, &pointer);
            }
        }
    }
    Ok(())
}
