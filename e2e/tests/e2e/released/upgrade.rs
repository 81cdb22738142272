//! The present build takes over from the released one.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use flotilla_e2e::{Fleet, condition, eventually, holds};
use serde_json::{Value, json};

use crate::released::{self, PULLED, PUSHED};
use crate::shared::rollouts::{finish, rollout};

/// Longer than the brake waits after a start.
const CALM: Duration = Duration::from_secs(7);

/// All of each copy and pod but what the member's own controllers go on writing.
fn copies(fleet: &Fleet) -> Result<BTreeMap<String, Value>> {
    let mut found = BTreeMap::new();
    for member in fleet.members() {
        let mut objects = vec![("namespace", member.object("namespace", "shop")?)];
        for kind in ["deployments", "pods", "configmaps", "secrets", "pvc"] {
            let listed = member.ns("shop").list(kind)?;
            objects.extend(listed.into_iter().map(|object| (kind, object)));
        }
        for (kind, mut object) in objects {
            for pointer in ["/status", "/metadata/resourceVersion"] {
                object.pointer_mut(pointer).map(Value::take);
            }
            if let Value::Array(managers) = &mut object["metadata"]["managedFields"] {
                managers.retain(|it| it["manager"] == "flotilla");
            }
            let name = &object["metadata"]["name"];
            found.insert(format!("{kind} {name} in {}", member.name()), object);
        }
    }
    Ok(found)
}

#[test]
fn what_the_release_stored_is_carried_on_with_no_copy_changed() -> Result<()> {
    let fleet = released::load()?;
    let (web, plain) = (released::app(&fleet, "web"), released::app(&fleet, "plain"));
    let progress = || -> Result<Value> {
        let status = web.binding()?["status"]["rollout"].take();
        Ok(json!([
            status["phase"],
            status["number"],
            status["revision"]
        ]))
    };
    let (before, awaiting) = (copies(&fleet)?, progress()?);
    assert_eq!(awaiting[0], "AwaitingApproval");

    let _agent = released::upgrade(&fleet, &[])?;
    fleet.controller().wait_until_idle()?;
    fleet.hub().settled_writes(CALM, &["clusters/status"])?;
    let after = copies(&fleet)?;
    assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
    for (name, copy) in &before {
        assert_eq!(after[name], *copy, "{name}");
    }
    assert_eq!(progress()?, awaiting);
    eventually("both are Ready", || fleet.clusters_are_ready());
    for cluster in fleet.hub().list("clusters")? {
        assert_eq!(*condition(&cluster, "HubBehind"), Value::Null);
    }
    let held = fleet.flotilla(&["deletions", "list"])?.success()?;
    assert!(held.contains("shop/data"), "{held}");

    rollout(&web, "approve", &[])?.success()?;
    finish(&web)?;
    assert_eq!(web.image_in(PULLED)?, "app:2");
    let confirm = ["deletions", "confirm", PULLED, "pvc/data", "-n", "shop"];
    fleet.flotilla(&confirm)?.success()?;
    fleet.await_copies("shop", "pvc", "data", &[PUSHED]);
    plain.set_image("app:2")?;
    for cluster in [PUSHED, PULLED] {
        eventually("an edit arrives", || {
            holds!(plain.image_in(cluster)? == "app:2")
        });
        web.member(cluster).object("secret", "greeting")?;
        web.member(cluster).object("configmap", "settings")?;
    }
    Ok(())
}
