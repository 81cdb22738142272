//! What deletes a copy, and all that does not.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, eventually, holds};
use serde_json::{Value, json};

use super::propagation::ONE_EACH;

/// But for the label by which a hub takes back what it has released.
pub(crate) fn is_unmarked(copy: &Value) -> Result<()> {
    let markers = json!([copy["metadata"]["labels"], copy["metadata"]["annotations"]]).to_string();
    let markers = markers.replace("flotilla.dev/released", "");
    ensure!(
        !markers.contains("karmada.io") && !markers.contains("flotilla.dev"),
        "{markers}"
    );
    Ok(())
}

/// Released for good, so that not even this hub takes it back unasked.
fn is_let_go(copy: &Value) -> Result<()> {
    is_unmarked(copy)?;
    holds!(copy["metadata"]["labels"]["flotilla.dev/released"].is_null())
}

#[test]
fn a_binding_or_a_work_deleted_by_hand_is_rebuilt_and_the_copy_never_stops() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "rebuilt", ONE_EACH)?;
    let (copy, work, binding) = (
        app.uid_in("cluster1")?,
        app.work_in("cluster1")?,
        app.binding()?,
    );
    fleet.hub().ns("karmada-es-cluster1").delete(
        "work",
        work["metadata"]["name"].as_str().unwrap_or_default(),
    )?;
    app.hub().delete("rb", "web-deployment")?;
    eventually("both are new", || {
        ensure!(app.work_in("cluster1")?["metadata"]["uid"] != work["metadata"]["uid"]);
        holds!(app.binding()?["metadata"]["uid"] != binding["metadata"]["uid"])
    });
    app.await_condition("FullyApplied", "True", "");
    app.has_split(ONE_EACH)?;
    assert_eq!(app.uid_in("cluster1")?, copy);
    Ok(())
}

#[test]
fn a_typo_in_cluster_names_keeps_what_runs_unless_the_policy_asks_for_removal() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "typo", ONE_EACH)?;
    app.place(&[("clutser1", 1)])?;
    app.await_condition("Scheduled", "False", "");
    app.stays_at(ONE_EACH)?;
    app.edit_policy(json!({"flotilla": {"onNoFit": "Remove"}}))?;
    app.await_split(&[]);
    Ok(())
}

#[test]
fn deleting_a_policy_deletes_nothing_until_the_binding_is_deleted_too() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "no-policy", ONE_EACH)?;
    app.hub().delete("pp", "web")?;
    app.await_condition("Waiting", "True", "");
    app.stays_at(ONE_EACH)?;
    app.hub().delete("rb", "web-deployment")?;
    eventually("nothing is left", || app.is_gone());
    Ok(())
}

#[test]
fn scaling_to_zero_deletes_nothing_and_a_workload_may_start_at_zero() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "zero", ONE_EACH)?;
    let (idle, none) = (app.sibling("idle"), &[("cluster1", 0), ("cluster2", 0)]);
    idle.apply(&[idle.policy(ONE_EACH), idle.deployment(0)])?;
    app.scale(0)?;
    idle.await_split(none);
    app.await_split(none);
    for name in ["deploy/idle", "deploy/web"] {
        app.hub()
            .run(&["rollout", "status", name, "--timeout=90s"])?;
    }
    app.stays_at(none)?;
    Ok(())
}

#[test]
fn suspension_holds_updates_and_deletions_until_it_is_lifted() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "suspended", ONE_EACH)?;
    app.edit_policy(
        json!({"suspension": {"dispatchingOnClusters": {"clusterNames": ["cluster1"]}}}),
    )?;
    eventually("the Work is suspended", || {
        holds!(app.work_in("cluster1")?["spec"]["suspendDispatching"] == true)
    });
    app.scale(4)?;
    app.await_condition("FullyApplied", "False", "suspended");
    app.await_split(&[("cluster1", 1), ("cluster2", 2)]);

    app.hub().delete("deploy", "web")?;
    app.await_split(&[("cluster1", 1)]);
    eventually("it is listed, and its binding has not waited", || {
        let listed = fleet
            .flotilla(&["deletions", "list", "cluster1"])?
            .success()?;
        ensure!(listed.lines().any(|row| row.contains(&app.namespace) && row.to_lowercase().contains("suspended")), "{listed}");
        app.hub().absent("rb", "web-deployment")
    });
    app.edit_policy(json!({"suspension": null}))?;
    eventually("nothing is left", || app.is_gone());
    Ok(())
}

#[test]
fn preservation_and_orphaning_leave_the_copies_running_with_no_markers() -> Result<()> {
    let fleet = Fleet::shared();
    let preserved = App::new(&fleet, "released")?;
    let orphaned = preserved.sibling("orphaned");
    let awaited = preserved.sibling("awaited");
    let preserving = |app: &App| {
        let mut policy = app.policy(ONE_EACH);
        policy["spec"]["preserveResourcesOnDeletion"] = true.into();
        policy
    };
    preserved.apply(&[
        preserving(&awaited),
        awaited.deployment(2),
        preserving(&preserved),
        preserved.deployment(2),
        orphaned.policy(ONE_EACH),
        orphaned.deployment(2),
    ])?;
    for (app, cascade) in [
        (&preserved, "--cascade=background"),
        (&awaited, "--cascade=foreground"),
        (&orphaned, "--cascade=orphan"),
    ] {
        app.await_split(ONE_EACH);
        app.hub().run(&["delete", "deploy", &app.name, cascade])?;
        eventually("the Works are gone", || holds!(app.works()?.is_empty()));
        app.has_split(ONE_EACH)?;
        is_let_go(&app.copy("cluster2")?)?;
    }
    Ok(())
}

#[test]
fn a_foreground_deletion_ends_when_the_copies_are_gone_and_says_what_it_waits_for() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "foreground", ONE_EACH)?;
    let given_up = app.sibling("given-up");
    app.apply(&[given_up.policy(ONE_EACH), given_up.deployment(2)])?;
    given_up.await_split(ONE_EACH);
    let hold = |names: Value| json!({"metadata": {"finalizers": names}});
    let slow = app.member("cluster2");
    for name in ["web", "given-up"] {
        slow.patch("deploy", name, &hold(json!(["example.com/drain"])))?;
        let delete = [
            "delete",
            "deploy",
            name,
            "--cascade=foreground",
            "--wait=false",
        ];
        app.hub().run(&delete)?;
    }
    app.await_condition("Waiting", "True", "its copies in cluster2 to go");
    fleet.await_stall(
        &app.namespace,
        "deploy/web",
        &["cluster2", "--cascade=background"],
    );
    app.hub().object("deploy", "web")?;
    app.member("cluster1").absent("deploy", "web")?;

    let give_up = [
        "delete",
        "deploy/given-up",
        "--cascade=background",
        "--timeout=60s",
    ];
    app.hub().run(&give_up)?;
    slow.patch("deploy", "given-up", &hold(Value::Null))?;
    eventually("it goes all the same", || given_up.is_gone());
    slow.patch("deploy", "web", &hold(Value::Null))?;
    eventually("the template is gone", || app.hub().absent("deploy", "web"));
    app.is_gone()
}

#[test]
fn a_members_namespace_is_deleted_only_if_nothing_else_is_in_it() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "namespace", ONE_EACH)?;
    app.member("cluster2")
        .run(&["create", "configmap", "local"])?;
    fleet.hub().delete("namespace", &app.namespace)?;
    eventually(
        "it is gone where it was empty, and released where it was not",
        || {
            for cluster in ["cluster1", "cluster3"] {
                let found = fleet.member(cluster).get("namespace", &app.namespace)?;
                ensure!(
                    found.is_none_or(|it| it["status"]["phase"] == "Terminating"),
                    "{cluster} has it"
                );
            }
            is_unmarked(
                &fleet
                    .member("cluster2")
                    .object("namespace", &app.namespace)?,
            )
        },
    );
    app.member("cluster2").object("cm", "local")?;
    app.member("cluster2").absent("deploy", "web")
}

#[test]
fn an_orphan_keeps_its_dependencies() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "orphan")?;
    let (mut policy, mut deployment) = (app.policy(ONE_EACH), app.deployment(2));
    policy["spec"]["propagateDeps"] = true.into();
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    app.apply(&[
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}),
        policy,
        deployment,
    ])?;
    app.await_split(ONE_EACH);
    eventually("it has followed", || {
        app.member("cluster1").object("cm", "settings")
    });
    app.hub()
        .run(&["delete", "deploy/web", "--cascade=orphan"])?;
    eventually("it is released", || {
        is_let_go(&app.member("cluster1").object("cm", "settings")?)
    });
    Ok(())
}
