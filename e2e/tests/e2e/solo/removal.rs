//! Taking Flotilla, a cluster or a kind off a hub that has running workloads.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, eventually, holds};
use serde_json::{Value, json};

use super::outages::a_member_with_a_new_ca_or_a_new_token_is_served_again;
use super::quiet::ALL;
use crate::shared::deletion::is_unmarked;

fn uids(app: &App) -> Result<Vec<Value>> {
    ALL.iter().map(|(cluster, _)| app.uid_in(cluster)).collect()
}

#[test]
fn removing_flotilla_deletes_nothing_and_the_same_copies_are_managed_after_it_is_back() -> Result<()>
{
    let fleet = Fleet::exclusive();
    fleet.spoil();
    let app = App::running(&fleet, "removed", ALL)?;
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "by-hand", "namespace": app.namespace}});
    let work = json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": "by-hand"}, "spec": {"workload": {"manifests": [map]}}});
    fleet
        .hub()
        .ns("karmada-es-cluster1")
        .apply(&work.to_string())?;
    let by_hand = eventually("it has arrived", || {
        app.member("cluster1").object("cm", "by-hand")
    });
    let before = uids(&app)?;
    let is_managed_again = |image: &str| {
        fleet.install()?;
        app.apply(&[app.policy(ALL)])?;
        app.set_image(image)?;
        app.hub()
            .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
        ensure!(app.image_in("cluster3")? == image && uids(&app)? == before);
        holds!(app.member("cluster1").object("cm", "by-hand")? == by_hand)
    };

    fleet.hub().run(&[
        "delete",
        "crds",
        "--selector=app.kubernetes.io/managed-by=flotilla",
        "--timeout=90s",
    ])?;
    app.has_split(ALL)?;
    is_managed_again("app:2")?;

    let id = fleet
        .hub()
        .ns("karmada-system")
        .object("cm", "flotilla-hub")?["data"]["id"]
        .take();
    let id = id.as_str().unwrap_or_default();
    fleet.controller().kill();
    let said = fleet.flotilla(&["uninstall"])?;
    assert!(
        said.stderr.contains(id) || said.stdout.contains(id),
        "it tells the ID to come back with"
    );
    said.success()?;
    assert_eq!(
        fleet
            .hub()
            .list_labelled("crds", "app.kubernetes.io/managed-by=flotilla")?,
        [Value::Null; 0]
    );
    app.has_split(ALL)?;
    fleet.hub().init(&["--hub-id", id])?.success()?;
    is_managed_again("app:3")?;

    a_member_with_a_new_ca_or_a_new_token_is_served_again(&app)
}

#[test]
fn deleting_a_cluster_releases_its_copies_running() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "cluster-gone", ALL)?;
    fleet
        .hub()
        .run(&["delete", "cluster", "cluster3", "--timeout=90s"])?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2), ("cluster3", 2)]);
    is_unmarked(&app.copy("cluster3")?)?;
    is_unmarked(
        &fleet
            .member("cluster3")
            .object("namespace", &app.namespace)?,
    )
}

#[test]
fn a_kind_that_leaves_the_hub_takes_no_copy_with_it() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "kind-gone")?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "ledgers.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Ledger", "plural": "ledgers"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let create = |version: i32| {
        fleet.hub().apply(&definition.to_string())?;
        eventually("the kind is served", || {
            fleet.hub().run(&["get", "ledgers.example.com"])
        });
        app.apply(&[json!({"apiVersion": "example.com/v1", "kind": "Ledger", "metadata": {"name": "web"}, "version": version})])
    };
    let member = app.member("cluster1");
    member.apply(&definition.to_string())?;
    create(1)?;
    app.apply(&[app.policy_for("example.com/v1", "Ledger", &[("cluster1", 1)])])?;
    let copy = eventually("it has arrived", || member.object("ledger", "web"));

    fleet.hub().run(&["delete", "crd", "ledgers.example.com"])?;
    eventually("its removal is held", || {
        holds!(
            fleet
                .flotilla(&["deletions", "list"])?
                .success()?
                .contains(&app.namespace)
        )
    });
    create(2)?;
    let adopted = eventually("the new template has adopted it", || {
        let found = member.object("ledger", "web")?;
        ensure!(found["version"] == 2);
        Ok(found)
    });
    assert_eq!(adopted["metadata"]["uid"], copy["metadata"]["uid"]);
    Ok(())
}
