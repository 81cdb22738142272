//! A change goes out in stages, and stops when it is bad.

mod paths;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_e2e::{App, Fleet, Output, UNPULLABLE, eventually, holds};
use serde_json::{Value, json};

pub(crate) const EVEN: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1), ("cluster3", 1)];

pub(crate) fn canary() -> Value {
    json!({"name": "canary", "targetCluster": {"clusterNames": ["cluster1"]}})
}

pub(crate) fn set_rollout(app: &App, rollout: Value) -> Result<()> {
    app.edit_policy(json!({"flotilla": {"rollout": rollout}}))
}

/// Returns once the binding has the deadline, so that it holds for the next change.
pub(crate) fn set_deadline(app: &App, seconds: i32, on_failure: &str) -> Result<()> {
    set_rollout(
        app,
        json!({"progressDeadlineSeconds": seconds, "onFailure": on_failure}),
    )?;
    let pointer = "/spec/flotilla/rollout/progressDeadlineSeconds";
    app.hub()
        .await_field("rb", "web-deployment", pointer, seconds);
    Ok(())
}

pub(crate) fn rollout(app: &App, verb: &str, more: &[&str]) -> Result<Output> {
    let args = ["rollout", verb, "deploy/web", "-n", app.namespace.as_str()];
    app.fleet.flotilla(&[args.as_slice(), more].concat())
}

pub(crate) fn finish(app: &App) -> Result<String> {
    rollout(app, "status", &["--timeout=90s"])?.success()
}

/// Returns the rollout's status.
#[track_caller]
pub(crate) fn await_phase(app: &App, phase: &str, images: [&str; 3]) -> Value {
    eventually(&format!("the rollout is {phase} with {images:?}"), || {
        let status = app.binding()?["status"]["rollout"].take();
        ensure!(status["phase"] == phase, "{status}");
        for ((cluster, _), image) in EVEN.iter().zip(images) {
            let found = app.image_in(cluster)?;
            ensure!(found == image, "{cluster} has {found}: {status}");
        }
        let is_the_same = app.binding()?["status"]["rollout"]["number"] == status["number"];
        holds!(is_the_same).map(|()| status)
    })
}

fn kubectl_status(app: &App, timeout: &str) -> Result<Output> {
    (app.hub()).output(
        &["rollout", "status", "deploy/web", "--timeout", timeout],
        "",
    )
}

fn kept(app: &App, kind: &str) -> Result<Vec<Value>> {
    app.fleet.hub().ns("karmada-system").list(kind)
}

fn revisions(app: &App) -> Result<Vec<Value>> {
    let mut all = kept(app, "controllerrevisions")?;
    let own = format!("\"namespace\":\"{}\"", app.namespace);
    all.retain(|it| {
        let owner = it["metadata"]["annotations"]["flotilla.dev/kept-for"].as_str();
        owner.is_some_and(|owner| owner.contains(&own)) && it["data"]["endedAt"].is_null()
    });
    Ok(all)
}

#[test]
fn an_unpullable_image_reaches_only_the_canary_and_a_fixed_one_goes_through() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "canary", EVEN)?;
    app.await_condition("Healthy", "True", "");
    assert_eq!(revisions(&app)?, Vec::<Value>::new());
    let generation = app.copy("cluster2")?["metadata"]["generation"].take();
    let nowhere = json!({"name": "staging", "targetCluster": {"clusterNames": ["absent"]}});
    set_rollout(&app, json!({"stages": [nowhere, canary()]}))?;
    set_deadline(&app, 2, "Halt")?;
    app.await_condition("RolledOut", "True", "in the placement: staging");

    app.set_image(UNPULLABLE)?;
    let error = rollout(&app, "status", &["--timeout=90s"])?.failure()?;
    assert!(error.contains("failed in stage canary"), "{error}");
    await_phase(&app, "Halted", [UNPULLABLE, "app:1", "app:1"]);
    app.await_condition("RolledOut", "False", "not healthy within 2 s (cluster1: ");
    let error = kubectl_status(&app, "90s")?.failure()?;
    assert!(error.contains("exceeded its progress deadline"), "{error}");
    let told = fleet.flotilla(&["explain", "deploy/web", "-n", &app.namespace])?;
    assert!(
        told.code == Some(1) && told.stdout.contains("Halted canary 0/3"),
        "{told}"
    );
    let table = app.hub().run(&["get", "rb"])?;
    assert!(table.contains("Halted canary 0/3"), "{table}");
    assert_eq!(app.copy("cluster2")?["metadata"]["generation"], generation);

    // Drift is repaired to the cluster's own revision.
    (app.member("cluster3")).run(&["set", "image", "deploy/web", "app=edited"])?;
    await_phase(&app, "Halted", [UNPULLABLE, "app:1", "app:1"]);

    set_deadline(&app, 3, "Rollback")?;
    rollout(&app, "resume", &[])?.success()?;
    await_phase(&app, "RolledBack", ["app:1"; 3]);
    app.await_condition("RolledOut", "False", "The clusters return to");
    let template = app.hub().object("deploy", "web")?;
    assert_eq!(
        template["spec"]["template"]["spec"]["containers"][0]["image"],
        UNPULLABLE
    );
    assert_eq!(app.copy("cluster2")?["metadata"]["generation"], generation);

    set_deadline(&app, 600, "Rollback")?;
    app.set_image("app:2")?;
    kubectl_status(&app, "90s")?.success()?;
    assert_eq!(app.binding()?["status"]["rollout"]["phase"], "Complete");
    await_phase(&app, "Complete", ["app:2"; 3]);
    let history = rollout(&app, "history", &["-o", "json"])?.success()?;
    let history: Vec<Value> = serde_json::from_str(&history)?;
    let outcomes: Vec<_> = history.iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(outcomes, ["Complete", "Halted", "RolledBack", "Complete"]);

    rollout(&app, "undo", &[])?.success()?;
    await_phase(&app, "RolledBack", ["app:1"; 3]);
    set_rollout(&app, Value::Null)?;
    let resume = format!(
        "`flotilla rollout resume deployment.apps/web -n {}`",
        app.namespace
    );
    app.await_condition("RolledOut", "False", &format!("at once with {resume}"));
    await_phase(&app, "RolledBack", ["app:1"; 3]);
    rollout(&app, "resume", &[])?.success()?;
    eventually(
        "the clusters follow the template, and no revision is kept",
        || holds!(app.image_in("cluster3")? == "app:2" && revisions(&app)?.is_empty()),
    );
    let error = rollout(&app, "approve", &[])?.failure()?;
    assert!(error.contains("add spec.flotilla.rollout"), "{error}");
    Ok(())
}

#[test]
fn a_manual_stage_waits_for_its_approval_while_each_cluster_scales_at_its_own_revision()
-> Result<()> {
    let fleet = Fleet::shared();
    fleet.example("rollout")?;
    let app = App {
        fleet: &fleet,
        namespace: "rollout".to_owned(),
        name: "web".to_owned(),
    };
    let (old, new, newer) = ("nginx:1.27", "nginx:1.28", "nginx:1.29");
    let colours = || -> Result<Vec<Value>> {
        let map = |cluster: &str| app.member(cluster).object("cm", "settings");
        EVEN.iter()
            .map(|(cluster, _)| Ok(map(cluster)?["data"]["COLOUR"].take()))
            .collect()
    };
    finish(&app)?;
    eventually("the settings have arrived", colours);

    (app.hub()).patch("cm", "settings", &json!({"data": {"COLOUR": "green"}}))?;
    app.set_image(new)?;
    // The two edits may make a revision each, in either order. The one to review has both.
    (app.member("cluster1")).await_field("cm", "settings", "/data/COLOUR", "green");
    let waiting = await_phase(&app, "AwaitingApproval", [new, old, old]);
    app.scale(6)?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2), ("cluster3", 2)]);
    await_phase(&app, "AwaitingApproval", [new, old, old]);
    assert_eq!(colours()?, ["green", "blue", "blue"]);
    let error = kubectl_status(&app, "2s")?.failure()?;
    assert!(!error.contains("exceeded its progress deadline"), "{error}");
    eventually("the rollout has taken note of the scaling", || {
        let shown = rollout(&app, "status", &["--watch=false"])?.success()?;
        ensure!(shown.contains("Stage production waits for"), "{shown}");
        Ok(())
    });

    eventually("explain names the approval and nothing worse", || {
        let told = fleet.flotilla(&["explain", "deploy/web", "-n", "rollout", "-o", "json"])?;
        let first = serde_json::from_str::<Value>(&told.stdout)?["findings"][0].take();
        ensure!(first["reason"] == "AwaitingApproval", "{told}");
        Ok(())
    });

    // An approval that was given for one revision does not let the next through.
    let reviewed = waiting["revision"].as_str().unwrap_or_default();
    rollout(&app, "pause", &[])?.success()?;
    rollout(&app, "approve", &["--revision", reviewed])?.success()?;
    await_phase(&app, "Paused", [new, old, old]);
    app.set_image(newer)?;
    let error = rollout(&app, "approve", &["--revision", reviewed])?.failure()?;
    assert!(error.contains(&format!("not {reviewed}")), "{error}");
    rollout(&app, "resume", &[])?.success()?;
    await_phase(&app, "AwaitingApproval", [newer, old, old]);

    rollout(&app, "approve", &[])?.success()?;
    let shown = finish(&app)?;
    assert!(shown.contains("has gone to every cluster"), "{shown}");
    await_phase(&app, "Complete", [newer; 3]);
    assert_eq!(colours()?, ["green"; 3]);
    Ok(())
}

#[test]
fn a_cluster_that_joins_mid_rollout_gets_the_old_secret_which_no_tenant_can_read() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "secrets")?;
    let secret = |name: &str, value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"key": value}});
    let using = |name: &str| {
        let mut deployment = app.deployment(3);
        deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"secretRef": {"name": name}}]);
        deployment
    };
    let mut policy = app.policy(&EVEN[..2]);
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["flotilla"] =
        json!({"rollout": {"stages": [canary(), {"name": "rest", "approval": "Manual"}]}});
    app.apply(&[secret("one", "Zmlyc3Q="), using("one"), policy])?;
    finish(&app)?;
    let pinned = |count: usize| holds!(revisions(&app)?.len() >= count);
    eventually("the first revision is the good one", || {
        let status = app.binding()?["status"]["rollout"].take();
        pinned(2).and(holds!(status["stableRevision"] == status["revision"]))
    });

    // The new revision no longer refers to the Secret, and the Secret is not what it was.
    app.apply(&[
        secret("one", "c2Vjb25k"),
        secret("two", "dGhpcmQ="),
        using("two"),
    ])?;
    eventually("the canary has the new revision", || {
        let refers = app.copy("cluster1")?.to_string().contains("\"two\"");
        holds!(refers && app.binding()?["status"]["rollout"]["phase"] == "AwaitingApproval")
    });
    app.place(EVEN)?;
    app.await_split(EVEN);
    assert!(app.copy("cluster3")?.to_string().contains("\"one\""));
    let arrived = eventually("the Secret follows", || {
        app.member("cluster3").object("secret", "one")
    });
    assert_eq!(arrived["data"]["key"], "Zmlyc3Q=");
    assert_eq!(app.hub().list("controllerrevisions")?, Vec::<Value>::new());
    let revisions_kept = revisions(&app)?;
    assert!(!json!(revisions_kept).to_string().contains("Zmlyc3Q="));

    rollout(&app, "approve", &[])?.success()?;
    finish(&app)?;
    fleet.await_copies(&app.namespace, "secret", "one", &[]);

    // A revision that the hub cannot keep goes nowhere, and says so.
    let mut noise = vec![0; 1 << 20];
    fastrand::fill(&mut noise);
    let large = secret("two", &BASE64_STANDARD.encode(noise)).to_string();
    app.hub()
        .output(&["replace", "--filename=-"], &large)?
        .success()?;
    app.await_condition("Rendered", "False", "refuses to keep the new revision");
    let error = rollout(&app, "status", &["--timeout=90s"])?.failure()?;
    assert!(error.contains("refuses to keep"), "{error}");
    assert_eq!(
        app.member("cluster1").object("secret", "two")?["data"]["key"],
        "dGhpcmQ="
    );

    let is_its_own = |secret: &Value| {
        revisions_kept
            .iter()
            .any(|it| it["metadata"]["name"] == secret["metadata"]["name"])
    };
    assert!(kept(&app, "secrets")?.iter().any(is_its_own));
    app.hub().delete("deploy", "web")?;
    // The copies first wait 30 s for a successor.
    app.await_split(&[]);
    eventually("nothing is kept of a deleted workload", || {
        holds!(revisions(&app)?.is_empty() && !kept(&app, "secrets")?.iter().any(is_its_own))
    });
    Ok(())
}
