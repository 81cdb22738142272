//! Data that a change to a cluster, a kind or a whole namespace would cost.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, eventually, holds};
use serde_json::{Value, json};

use crate::shared::data::{await_hold, claim, claims, database, plan, run, runs};

const DEFINITION: &str = "vaults.example.com";

fn vault(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Vault", "metadata": {"name": name}})
}

/// Places the CRD of Vault in every member.
fn place_definition(fleet: &Fleet) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": DEFINITION},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Vault", "plural": "vaults"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let selector = json!({"apiVersion": definition["apiVersion"], "kind": definition["kind"], "name": DEFINITION});
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": {"name": "vaults"},
        "spec": {"resourceSelectors": [selector]},
    });
    fleet.hub().apply(
        &json!({"apiVersion": "v1", "kind": "List", "items": [definition, policy]}).to_string(),
    )?;
    eventually("every member serves it", || {
        let clusters = fleet.hub().list("clusters")?;
        holds!(
            clusters
                .iter()
                .all(|it| it["status"].to_string().contains("Vault"))
        )
    });
    Ok(())
}

/// Creates an object as the controller of `owner` would.
fn create_for(member: &Kubectl, owner: &Value, mut object: Value) -> Result<()> {
    let meta = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true,
    }]);
    member.apply(&object.to_string())
}

fn by_label(app: &App, api_version: &str, kind: &str) -> Value {
    let mut policy = app.policy_for(api_version, kind, &[]);
    let affinity = json!({"labelSelector": {"matchLabels": {"data": "here"}}});
    policy["spec"]["placement"] = json!({"clusterAffinity": affinity});
    policy
}

#[test]
fn neither_a_label_nor_a_drain_nor_a_deleted_crd_costs_data() -> Result<()> {
    let fleet = Fleet::exclusive();
    let hub = fleet.hub();
    place_definition(&fleet)?;
    hub.run(&["label", "cluster", "cluster1", "data=here"])?;
    let db = App::new(&fleet, "labelled")?.sibling("db");
    let [full, empty] = ["full", "empty"].map(|name| db.sibling(name));
    db.apply(&[
        by_label(&db, "apps/v1", "StatefulSet"),
        database(&db, 1, json!({})),
    ])?;
    for app in [&full, &empty] {
        app.apply(&[by_label(app, "example.com/v1", "Vault"), vault(&app.name)])?;
    }
    let (old, new) = (db.member("cluster1"), db.member("cluster2"));
    eventually("it runs", || runs(&db, &[("cluster1", 1)]));
    let [owner, stateless] =
        [&full, &empty].map(|it| eventually("it is there", || old.object("vault", &it.name)));
    create_for(&old, &owner, claim("vault"))?;
    create_for(&old, &stateless, db.sibling("server").deployment(0))?;

    // Every command that looks ahead asks the member.
    let lost = "PersistentVolumeClaim vault would be deleted";
    let planned = plan(
        &full,
        &full.policy_for("example.com/v1", "Vault", &[("cluster2", 1)]),
    )?;
    assert!(planned.contains(lost), "{planned}");
    hub.run(&["label", "cluster", "cluster2", "data=here"])?;
    eventually("it is in both", || {
        runs(&db, &[("cluster1", 1), ("cluster2", 1)])
    });
    let told = [
        lost,
        "data-db-0 would be left behind",
        "deletions confirm cluster1 vault.example.com/full",
    ];
    eventually("a drain tells what it would cost", || {
        let drained = fleet.flotilla(&["drain", "cluster1", "--dry-run"])?;
        let said = drained.failure()?;
        let is_all_told = told.iter().all(|it| said.contains(it));
        ensure!(is_all_told && !said.contains("/empty"), "{said}");
        Ok(())
    });

    hub.run(&["label", "cluster", "cluster1", "data-"])?;
    hub.run(&["label", "cluster", "cluster3", "data=here"])?;
    await_hold(&full, "vault.example.com", "cluster1", lost);
    await_hold(&db, "statefulset.apps", "cluster1", "would be left behind");
    fleet.await_copies(&db.namespace, "vault", "empty", &["cluster2", "cluster3"]);
    assert_eq!(
        old.object("vault", "full")?["metadata"]["uid"],
        owner["metadata"]["uid"]
    );
    old.await_field("sts", "db", "/status/readyReplicas", 1);
    assert_eq!(claims(&old)?.len(), 2);

    full.edit_policy(json!({"flotilla": {"move": "MakeBeforeBreak"}}))?;
    fleet.await_copies(&db.namespace, "vault", "full", &["cluster2", "cluster3"]);

    new.apply(&vault("own").to_string())?;
    hub.run(&["delete", "crd", DEFINITION])?;
    eventually(
        "it goes only from the member that has no object of it",
        || old.absent("crd", DEFINITION),
    );
    // A confirmation covers only what is held by then.
    let held: [(&str, &[&str]); 2] = [
        ("cluster2", &[DEFINITION, "/full", "/empty"]),
        ("cluster3", &["/full", "/empty"]),
    ];
    for (cluster, names) in held {
        eventually("the rest is held", || {
            let listed = fleet.flotilla(&["deletions", "list", cluster])?.success()?;
            ensure!(names.iter().all(|it| listed.contains(it)), "{listed}");
            Ok(())
        });
    }
    holds!(new.list("vaults")?.len() == 3 && claims(&old)?.contains("vault"))?;
    for cluster in ["cluster2", "cluster3"] {
        fleet
            .flotilla(&["deletions", "confirm", cluster])?
            .success()?;
    }
    eventually("it stays for the member's own object alone", || {
        fleet.member("cluster3").absent("crd", DEFINITION)?;
        let labels = &new.object("crd", DEFINITION)?["metadata"]["labels"];
        holds!(labels["karmada.io/managed"].is_null() && new.list("vaults")?.len() == 1)
    });
    new.object("vault", "own").map(drop)
}

#[test]
fn deleting_a_namespace_of_thirty_claims_deletes_none_until_that_is_confirmed() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "claims")?;
    let mut policy = app.policy_for("v1", "PersistentVolumeClaim", &[("cluster1", 1)]);
    policy["spec"]["resourceSelectors"][0]["name"].take();
    let all = (0..31).map(|number| claim(&format!("data-{number}")));
    app.apply(&Vec::from_iter(all.chain([policy])))?;
    let member = app.member("cluster1");
    eventually("they are there", || holds!(claims(&member)?.len() == 31));
    app.hub().delete("pvc", "data-30")?;
    eventually("one goes as in one cluster", || {
        holds!(claims(&member)?.len() == 30)
    });

    fleet
        .hub()
        .run(&["delete", "namespace", &app.namespace, "--wait=false"])?;
    let words = ["True", "30 copies", "flotilla deletions confirm cluster1"];
    (fleet.hub()).await_condition("cluster", "cluster1", "DeletionsHeld", &words);
    holds!(claims(&member)?.len() == 30)?;
    fleet
        .flotilla(&["deletions", "confirm", "cluster1"])?
        .success()?;
    eventually("they have gone", || holds!(claims(&member)?.is_empty()));
    Ok(())
}

#[test]
fn an_eviction_or_a_replacement_waits_for_what_a_move_would() -> Result<()> {
    let fleet = Fleet::exclusive();
    let db = App::new(&fleet, "evicted")?.sibling("db");
    let (old, new) = (db.member("cluster1"), db.member("cluster2"));
    let mut policy = db.policy_for("apps/v1", "StatefulSet", &[]);
    let terms =
        ["cluster1", "cluster2"].map(|it| json!({"affinityName": it, "clusterNames": [it]}));
    policy["spec"]["placement"] = json!({"clusterAffinities": terms});
    policy["spec"]["flotilla"] = json!({"move": "BreakBeforeMake"});
    db.apply(&[policy, database(&db, 1, json!({}))])?;
    eventually("it runs", || runs(&db, &[("cluster1", 1)]));
    old.patch(
        "pod",
        "db-0",
        &json!({"metadata": {"finalizers": ["example.com/slow"]}}),
    )?;
    fleet
        .flotilla(&["taint", "cluster1", "broken:NoExecute"])?
        .success()?;
    eventually("the old pod is stopping", || {
        ensure!(new.list("pods")?.is_empty(), "db-0 runs twice");
        holds!(old.object("pod", "db-0")?["metadata"]["deletionTimestamp"].is_string())
    });
    db.hub().await_condition(
        "rb",
        "db-statefulset",
        "Moving",
        &["cluster1 to stop first"],
    );
    new.absent("sts", "db")?;
    old.patch("pod", "db-0", &json!({"metadata": {"finalizers": null}}))?;
    eventually("it has moved", || runs(&db, &[("cluster2", 1)]));

    let web = App::running(&fleet, "replaced", &[("cluster3", 1)])?;
    let (member, before) = (web.member("cluster3"), web.uid_in("cluster3")?);
    member.run(&["create", "quota", "none", "--hard=count/deployments.apps=0"])?;
    member.await_field("quota", "none", "/status/used/count~1deployments.apps", "1");
    fleet.controller().kill();
    web.hub().delete("deploy", "web")?;
    web.apply(&[web.deployment(2)])?;
    fleet.controller().restart(&[])?;
    let confirm = await_hold(&web, "deployment.apps", "cluster3", "exceeded quota");
    assert_eq!(web.uid_in("cluster3")?, before);
    member.delete("quota", "none")?;
    web.await_split(&[("cluster3", 2)]);
    assert_ne!(web.uid_in("cluster3")?, before);
    assert!(run(&fleet, &confirm).is_err(), "nothing is left to confirm");
    Ok(())
}

#[test]
fn a_held_database_keeps_its_rights_and_the_secret_that_its_template_has_dropped() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "held-whole")?.sibling("db");
    let named = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "db"}});
    let rbac = "rbac.authorization.k8s.io/v1";
    let mut grant = named(rbac, "ClusterRoleBinding");
    grant["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": app.namespace, "name": "db"}]);
    grant["roleRef"] =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"});
    let mut for_grant = app.policy_for(rbac, "ClusterRoleBinding", &[]);
    for_grant["kind"] = "ClusterPropagationPolicy".into();
    for_grant["spec"]["placement"] = json!({});
    let mut policy = app.policy_for("apps/v1", "StatefulSet", &[]);
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [term("cluster1"), term("cluster2")]});
    policy["spec"]["propagateDeps"] = true.into();
    let mut without = database(&app, 1, json!({}));
    without["spec"]["template"]["spec"]["serviceAccountName"] = "db".into();
    let mut with = without.clone();
    with["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "db"}}]);
    app.apply(&[
        named("v1", "ServiceAccount"),
        named("v1", "Secret"),
        grant,
        for_grant,
        policy,
        with,
    ])?;
    let member = app.member("cluster1");
    eventually("it runs, with all that it needs", || {
        member.object("secret", "db")?;
        member.object("clusterrolebinding", "db")?;
        runs(&app, &[("cluster1", 1)])
    });

    let taint = |taints| {
        fleet
            .hub()
            .patch("cluster", "cluster1", &json!({"spec": {"taints": taints}}))
    };
    taint(json!([{"key": "upkeep", "effect": "NoExecute"}]))?;
    await_hold(&app, "statefulset.apps", "cluster1", "would be left behind");
    app.apply(&[without])?;
    app.hub().delete("secret", "db")?;
    fleet.controller().wait_until_idle()?;
    member.object("secret", "db")?;
    member.object("clusterrolebinding", "db")?;
    taint(json!([]))?;
    eventually("the edit has arrived", || member.absent("secret", "db"));
    member.object("clusterrolebinding", "db").map(drop)
}
