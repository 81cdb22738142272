//! `flotilla deletions`, on claims that a policy no longer places.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, eventually};
use serde_json::{Value, json};

use super::data::claim;

#[test]
fn a_held_claim_is_listed_apart_and_only_the_one_that_is_named_is_confirmed() -> Result<()> {
    let fleet = Fleet::shared();
    let namespace = fleet.namespace("deletions")?;
    let (hub, member) = (
        fleet.hub().ns(&namespace),
        fleet.member("cluster1").ns(&namespace),
    );
    let deletions =
        |args: &[&str]| fleet.flotilla(&[&["deletions"], args, &["-n", &namespace]].concat());
    let placement = |clusters: &[&str]| json!({"clusterAffinity": {"clusterNames": clusters}});
    let spec = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "PersistentVolumeClaim"}], "placement": placement(&["cluster1", "cluster2"])});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "claims"}, "spec": spec});
    hub.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [claim("old"), claim("kept"), policy]}).to_string())?;
    hub.run(&[
        "wait",
        "--for=jsonpath={.status.phase}=Bound",
        "pvc/old",
        "pvc/kept",
        "--timeout=90s",
    ])?;

    hub.patch(
        "pp",
        "claims",
        &json!({"spec": {"placement": placement(&["cluster2"])}}),
    )?;
    eventually("both are held", || {
        let held: Vec<Value> =
            serde_json::from_str(&deletions(&["list", "-o", "json"])?.success()?)?;
        let held: Value = held
            .iter()
            .map(|entry| json!([entry["cluster"], entry["name"], entry["hold"]]))
            .collect();
        ensure!(
            held == json!([["cluster1", "kept", "Data"], ["cluster1", "old", "Data"]]),
            "{held}"
        );
        Ok(())
    });
    eventually("the metric counts them", || {
        let metrics = fleet.controller().metrics()?;
        let held = metrics.sum("flotilla_held_deletions", &[("cluster", "cluster1")]);
        ensure!(held >= Some(2.0), "{held:?}");
        Ok(())
    });
    assert!(
        deletions(&["list", "cluster1"])?
            .success()?
            .starts_with("These hold data")
    );
    assert!(
        deletions(&["confirm", "nowhere"])?
            .failure()?
            .contains("no cluster \"nowhere\"")
    );
    assert!(
        deletions(&["confirm", "cluster1", "deploy/old"])?
            .failure()?
            .contains("no deletion of deploy/old")
    );

    let confirmed = deletions(&["confirm", "cluster1", "pvc/old"])?.success()?;
    assert!(
        confirmed.contains(&format!("PersistentVolumeClaim {namespace}/old")),
        "{confirmed}"
    );
    eventually("the claim is gone", || member.absent("pvc", "old"));
    assert!(member.object("pvc", "kept")?["metadata"]["deletionTimestamp"].is_null());
    Ok(())
}
