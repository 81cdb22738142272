//! What a member really has is reconciled: strays show, and released copies are taken back.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Output, condition, eventually, holds, says};
use serde_json::{Value, json};

use crate::released::{self, PULLED, PUSHED};
use crate::shared::deletion::is_unmarked;
use crate::shared::takeover::list;

fn strays(fleet: &Fleet, cluster: &str, more: &[&str]) -> Result<Output> {
    fleet.flotilla(&[&["deletions", "strays", cluster], more].concat())
}

/// An object as a backup tool would create it again.
fn backup(mut object: Value) -> Value {
    for field in [
        "uid",
        "resourceVersion",
        "managedFields",
        "creationTimestamp",
    ] {
        object["metadata"][field] = Value::Null;
    }
    object
}

/// One test, since each step needs the fleet as the last one left it.
#[test]
fn strays_show_unasked_and_a_cluster_that_joins_again_takes_its_copies_back() -> Result<()> {
    let fleet = released::load()?;
    let _agent = released::upgrade(&fleet, &["--cluster-status-update-frequency=1s"])?;
    let app = released::app(&fleet, "plain");
    let pulled = fleet.member(PULLED).kubeconfig();

    members_are_restored_with_what_has_since_gone(&app.sibling("old"))?;
    strays_show_on_the_cluster_and_go_only_by_a_command(&app.sibling("old"))?;
    a_namespace_that_was_released_is_taken_back_with_its_template(&fleet)?;
    a_deleted_cluster_that_joins_again_takes_back_only_its_own(&app)?;

    // By now the agent has searched at its own pace.
    let words = ["True", "shop/old", "--cluster-kubeconfig"];
    fleet
        .hub()
        .await_condition("cluster", PULLED, "Strays", &words);
    assert!(strays(&fleet, PULLED, &[])?.failure()?.contains("shop/old"));
    let wrong = [
        "--delete",
        "--cluster-kubeconfig",
        &fleet.member(PUSHED).kubeconfig(),
    ];
    assert!(
        strays(&fleet, PULLED, &wrong)?
            .failure()?
            .contains("another cluster")
    );
    strays(
        &fleet,
        PULLED,
        &["--release", "--cluster-kubeconfig", &pulled],
    )?
    .success()?;
    is_unmarked(&app.member(PULLED).object("deploy", "old")?)
}

/// No Role is placed anywhere by then, so nothing watches that kind.
fn members_are_restored_with_what_has_since_gone(old: &App) -> Result<()> {
    let (fleet, metadata) = (old.fleet, json!({"name": "old"}));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let templates = [
        old.deployment(1),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}),
    ];
    let selector =
        |it: &Value| json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": "old"});
    let mut policy = old.policy(&[]);
    policy["spec"] = json!({
        "resourceSelectors": templates.each_ref().map(selector),
        "placement": {"clusterAffinity": {"clusterNames": [PUSHED, PULLED]}},
    });
    old.apply(&[&templates[..], &[policy]].concat())?;
    let (kinds, mut backups) = (["deploy", "roles", "pvc"], Vec::new());
    for kind in kinds {
        fleet.await_copies("shop", kind, "old", &[PUSHED, PULLED]);
    }
    for member in fleet.members() {
        let copies = kinds.map(|kind| member.ns("shop").object(kind, "old").map(backup));
        backups.push((member, copies.into_iter().collect::<Result<Vec<_>>>()?));
    }
    old.hub().run(&["delete", "deploy,role,pvc", "old"])?;
    for kind in kinds {
        fleet.await_copies("shop", kind, "old", &[]);
    }
    eventually("the Works are gone", || holds!(old.works()?.is_empty()));
    (fleet.controller()).restart(&["--cluster-status-update-frequency=1s"])?;
    for (member, copies) in backups {
        member
            .output(&["create", "--filename=-"], &list(&copies))?
            .success()?;
    }
    Ok(())
}

fn strays_show_on_the_cluster_and_go_only_by_a_command(old: &App) -> Result<()> {
    let (fleet, member) = (old.fleet, old.member(PUSHED));
    let count = || -> Result<_> {
        let metrics = fleet.controller().metrics()?;
        Ok(metrics.sum("flotilla_stray_copies", &[("cluster", PUSHED)]))
    };
    eventually("all three are counted", || holds!(count()? == Some(3.0)));
    (fleet.controller().metrics()?).check_alerts(&["FlotillaStrayCopies"], &[])?;
    let command = "flotilla deletions strays cluster1 --delete";
    let words = ["True", "Deployment shop/old", "Role shop/old", command];
    fleet
        .hub()
        .await_condition("cluster", PUSHED, "Strays", &words);
    let checked = fleet.flotilla(&["doctor"])?;
    assert!(checked.stdout.contains("Role shop/old"), "{checked}");
    let status = fleet.flotilla(&["status"])?;
    assert!(status.stdout.contains("Strays"), "{status}");
    // Longer than from one search to the next.
    fleet.hub().settled_writes(Duration::from_secs(4), &[])?;
    member.object("deploy", "old")?;

    let said = strays(fleet, PUSHED, &["--delete"])?.success()?;
    member.absent("deploy", "old")?;
    member.absent("roles", "old")?;
    assert!(member.object("pvc", "old")?["metadata"]["deletionTimestamp"].is_null());
    let (_, offered) = said.split_once("flotilla ").unwrap_or_default();
    let offered: Vec<&str> = offered
        .lines()
        .take(1)
        .flat_map(|it| it.split(' '))
        .collect();
    fleet.flotilla(&offered)?.success()?;
    eventually("none is left", || {
        member.absent("pvc", "old")?;
        ensure!(condition(&fleet.hub().object("cluster", PUSHED)?, "Strays").is_null());
        holds!(count()? == Some(0.0))
    });
    member.object("deploy", "plain").map(drop)
}

fn a_namespace_that_was_released_is_taken_back_with_its_template(fleet: &Fleet) -> Result<()> {
    let (hub, member) = (fleet.hub(), fleet.member(PUSHED).ns("shared"));
    let managed = "/metadata/labels/karmada.io~1managed";
    hub.run(&["create", "namespace", "shared"])?;
    member.await_field("namespace", "shared", managed, "true");
    member.run(&["create", "configmap", "theirs"])?;
    hub.run(&["delete", "namespace", "shared"])?;
    member.await_field("namespace", "shared", managed, Value::Null);

    hub.run(&["create", "namespace", "shared"])?;
    member.await_field("namespace", "shared", managed, "true");
    let taken = member.object("namespace", "shared")?["metadata"].take();
    assert_eq!(taken["annotations"]["flotilla.dev/created"], "true");
    holds!(taken["labels"]["flotilla.dev/released"].is_null())
}

fn a_deleted_cluster_that_joins_again_takes_back_only_its_own(app: &App) -> Result<()> {
    let (fleet, member) = (app.fleet, app.member(PUSHED));
    let (replaced, unwanted) = (app.sibling("replaced"), app.sibling("unwanted"));
    for it in [&replaced, &unwanted] {
        let mut policy = it.policy_for("v1", "ConfigMap", &[]);
        policy["spec"]["placement"] =
            json!({"clusterAffinity": {"clusterNames": [PUSHED, PULLED]}});
        it.apply(&[
            policy,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": it.name}}),
        ])?;
        fleet.await_copies("shop", "cm", &it.name, &[PUSHED, PULLED]);
    }
    let uid = app.uid_in(PUSHED)?;
    fleet
        .hub()
        .run(&["delete", "cluster", PUSHED, "--timeout=90s"])?;
    is_unmarked(&app.copy(PUSHED)?)?;
    // Another object, with the very labels of the one that was released.
    let clone = backup(member.object("cm", "replaced")?).to_string();
    member.run(&["delete", "cm", "replaced"])?;
    member
        .output(&["create", "--filename=-"], &clone)?
        .success()?;
    app.hub().delete("cm", "unwanted")?;
    eventually("that binding and the execution namespace are gone", || {
        app.hub().absent("rb", "unwanted-configmap")?;
        fleet.hub().absent("namespace", "karmada-es-cluster1")
    });

    fleet.join(PUSHED)?;
    app.set_image("app:2")?;
    eventually("edits arrive again", || {
        holds!(app.image_in(PUSHED)? == "app:2")
    });
    assert_eq!(app.uid_in(PUSHED)?, uid);
    eventually("the other object is a conflict", || {
        says(&replaced.work_in(PUSHED)?, "Applied", "False", "conflict")
    });
    let words = ["True", "ConfigMap shop/unwanted"];
    fleet
        .hub()
        .await_condition("cluster", PUSHED, "Strays", &words);
    Ok(())
}
