//! Waits until the hub's garbage collector follows bindings.
//!
//! It looks for new kinds every 30 s. Until then `kubectl delete --cascade=orphan` leaves a
//! binding's owner in place, which is what a plain deletion looks like.

use std::time::Duration;

use anyhow::Result;
use flotilla_api::ResourceBinding;
use flotilla_client::{Connection, Target};
use flotilla_lookup::Hub;
use futures::future::try_join;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::builtin::PROBE;
use crate::{objects, wait};

/// For a kind that every collector knows. A hub without one should not cost the longer wait.
const FIRST_SIGN: Duration = Duration::from_secs(10);
/// Three of the collector's looks for new kinds.
const DISCOVERY: Duration = Duration::from_secs(90);

/// False if it does not come to that.
pub(super) async fn follows_bindings(hub: &Connection) -> Result<bool> {
    let known_kind = Target::hub::<ConfigMap>(Hub::NAMESPACE, PROBE);
    let binding = |namespace| {
        let resource =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": PROBE, "namespace": namespace});
        let body = json!({"spec": {"resource": resource, "schedulerName": PROBE}});
        let target = Target::hub::<ResourceBinding>(namespace, PROBE);
        is_collected(hub, target, body, DISCOVERY)
    };
    let runs = is_collected(hub, known_kind, json!({}), FIRST_SIGN).await?;
    Ok(runs && try_join(binding(Hub::NAMESPACE), binding("")).await? == (true, true))
}

/// Creates an object whose owner does not exist, and sees whether it goes within `limit`.
async fn is_collected(
    hub: &Connection,
    target: Target,
    mut body: Value,
    limit: Duration,
) -> Result<bool> {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": PROBE, "uid": "none"});
    body["metadata"] = json!({"ownerReferences": [owner]});
    objects::apply(hub, &target, body).await?;
    let is_gone = || async { Ok(objects::find(hub, &target).await?.is_none().then_some(())) };
    let has_gone = wait::up_to(limit, is_gone).await?.is_some();
    objects::delete_if_present(hub, &target).await?;
    Ok(has_gone)
}
