//! Waits until the hub's garbage collector follows bindings.
//!
//! It looks for new kinds every 30 s. Until then `kubectl delete --cascade=orphan` leaves a
//! binding's owner in place, which is what a plain deletion looks like.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::ResourceBinding;
use flotilla_runtime::{Action, Connection, Hub, Target, Write};
use futures::future::try_join;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::{hub, output, wait};

const PROBE: &str = "flotilla-probe";
/// For a kind that every collector knows. A hub without one should not cost the longer wait.
const FIRST_SIGN: Duration = Duration::from_secs(10);
const DISCOVERY: Duration = Duration::from_secs(90);

/// Warns if it does not come to that.
pub(crate) async fn await_bindings(hub: &Connection) -> Result<()> {
    let known_kind = Target::hub::<ConfigMap>(Hub::NAMESPACE, PROBE);
    let binding = |namespace| {
        let resource =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": PROBE, "namespace": namespace});
        let body = json!({"spec": {"resource": resource, "schedulerName": PROBE}});
        let target = Target::hub::<ResourceBinding>(namespace, PROBE);
        is_collected(hub, target, body, DISCOVERY)
    };
    let runs = is_collected(hub, known_kind, json!({}), FIRST_SIGN).await?;
    if !runs || try_join(binding(Hub::NAMESPACE), binding("")).await? != (true, true) {
        output::progress(
            "warning: no garbage collector acts on the hub's bindings, so `kubectl delete --cascade=orphan` \
             will not work there: run a kube-controller-manager with the garbagecollector controller",
        );
    }
    Ok(())
}

/// Creates an object whose owner does not exist, and sees whether it goes.
async fn is_collected(
    hub: &Connection,
    target: Target,
    mut body: Value,
    patience: Duration,
) -> Result<bool> {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": PROBE, "uid": "none"});
    body["apiVersion"] = target.kind.api_version().into();
    body["kind"] = target.kind.name().into();
    body["metadata"] = json!({"name": PROBE, "ownerReferences": [owner]});
    hub::perform(hub, &Write::new(target.clone(), Action::Apply(body))).await?;
    let find = || async {
        let found = hub.find(&target).await;
        found.with_context(|| format!("cannot read {target}"))
    };
    let is_gone = || async { Ok(find().await?.is_none().then_some(())) };
    let gone = wait::until("the garbage collector", is_gone);
    if let Ok(ended) = tokio::time::timeout(patience, gone).await {
        return ended.map(|()| true);
    }
    if let Some(left) = find().await? {
        hub.delete(&left).await?;
    }
    Ok(false)
}
