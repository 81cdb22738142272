//! What the other tests rely on the harness for.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, FleetOptions, Stop, eventually};
use serde_json::json;

#[test]
fn changes_through_kubectl_are_read_back_and_counted() -> Result<()> {
    let fleet = Fleet::bare(&FleetOptions::members(0))?;
    let hub = fleet.hub().ns(&fleet.namespace("harness")?);
    let before = hub.settled_writes(Duration::from_millis(500), &[])?;

    hub.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {app: web}}")?;
    hub.patch("cm", "a", &json!({"data": {"key": "value"}}))?;
    assert_eq!(hub.object("ConfigMap", "a")?["data"]["key"], "value");
    assert_eq!(hub.list("configmaps")?.len(), 1);
    assert_eq!(hub.list_labelled("cm", "app=db")?.len(), 0);
    hub.delete("cm", "a")?;
    hub.absent("cm", "a")?;
    assert!(hub.get("nonsense", "a").is_err());

    eventually("the three writes are counted", || {
        let writes = hub.writes()?.since(&before);
        let counts = ["POST", "PATCH", "DELETE"].map(|verb| writes.count("configmaps", verb));
        ensure!(counts == [1, 1, 1], "{writes:?}");
        Ok(())
    });

    let dir = fleet.scratch().path().to_owned();
    drop(fleet);
    assert!(!dir.exists());
    Ok(())
}

#[test]
fn an_exclusive_test_leaves_a_working_fleet() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.controller().kill();
    fleet.member("cluster1").freeze()?;
    fleet.member("cluster2").stop(Stop::Kill)?;
    drop(fleet);

    let fleet = Fleet::exclusive();
    fleet.controller().get("/readyz")?;
    for member in fleet.members() {
        member.object("node", "node1")?;
    }
    Ok(())
}
