//! What the other tests rely on the harness for.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, FleetOptions, Kubectl, eventually};
use serde_json::{Value, json};

#[test]
fn changes_through_kubectl_are_read_back_and_counted() -> Result<()> {
    let fleet = Fleet::bare(&FleetOptions::for_tests(0))?;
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

    a_checkpoint_undoes_what_was_created_changed_and_deleted(&hub)?;

    let dir = fleet.scratch().path().to_owned();
    drop(fleet);
    assert!(!dir.exists());
    Ok(())
}

fn a_checkpoint_undoes_what_was_created_changed_and_deleted(hub: &Kubectl) -> Result<()> {
    let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": "\"'\\'\n é"}});
    let held = || -> Result<Vec<Value>> {
        let essence = |it: &Value| json!([it["metadata"]["uid"], it["data"]]);
        Ok(hub.list("cm")?.iter().map(essence).collect())
    };
    for name in ["b", "d", "f"] {
        hub.apply(&map(name).to_string())?;
    }
    let (before, mut checkpoint) = (held()?, hub.etcd()?.checkpoint()?);
    for _ in 0..2 {
        for name in ["a", "b1", "c", "g"] {
            hub.apply(&map(name).to_string())?;
        }
        hub.patch("cm", "d", &json!({"data": {"text": "other"}}))?;
        hub.delete("cm", "f")?;
        hub.etcd()?.restore(&mut checkpoint)?;
        assert_eq!(held()?, before);
    }
    Ok(())
}

#[test]
fn what_is_applied_from_this_process_is_what_kubectl_would_have_made() -> Result<()> {
    let fleet = Fleet::shared();
    let (own, real) = (App::new(&fleet, "own")?, App::new(&fleet, "real")?);
    own.apply(&[own.deployment(1)])?;
    own.scale(2)?;
    own.set_image("app:2")?;
    own.hub()
        .patch("deploy", "web", &json!({"spec": {"paused": true}}))?;
    real.hub().feed(&["apply"], &real.deployment(1))?;
    for line in [
        "scale deploy/web --replicas=2",
        "set image deploy/web app=app:2",
        r#"patch deploy/web --type=merge --patch={"spec":{"paused":true}}"#,
    ] {
        real.hub().run(&Vec::from_iter(line.split(' ')))?;
    }

    let written = |app: &App| -> Result<String> {
        let object = app.hub().object("deploy", "web")?;
        let managers = object["metadata"]["managedFields"].as_array();
        let owned = |it: &Value| (it["manager"].to_string(), it["fieldsV1"].clone());
        let owners = BTreeMap::from_iter(managers.into_iter().flatten().map(owned));
        let essence = json!([object["spec"], object["metadata"]["annotations"], owners]);
        Ok(essence.to_string().replace(&app.namespace, ""))
    };
    assert_eq!(written(&own)?, written(&real)?);
    Ok(())
}
