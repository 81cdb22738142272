//! Stages hold on the paths by which a change might go round them.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, UNPULLABLE, eventually, holds};
use serde_json::{Value, json};

use super::{EVEN, await_phase, canary, finish, rollout, set_rollout};

fn canary_then_manual() -> Value {
    json!({"stages": [canary(), {"name": "main", "approval": "Manual"}]})
}

fn staged<'a>(fleet: &'a Fleet, prefix: &str, stages: Value) -> Result<App<'a>> {
    let app = App::running(fleet, prefix, EVEN)?;
    app.await_condition("Healthy", "True", "");
    set_rollout(&app, stages)?;
    app.await_condition("RolledOut", "True", "");
    finish(&app)?;
    Ok(app)
}

fn with_image(app: &App, image: &str) -> Value {
    let mut deployment = app.deployment(3);
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    deployment
}

/// Moves with every change to the copy, so it shows one that was undone before anyone looked.
fn incarnation(app: &App, cluster: &str) -> Result<Value> {
    let metadata = app.copy(cluster)?["metadata"].take();
    Ok(json!([metadata["uid"], metadata["generation"]]))
}

#[test]
fn a_template_that_is_created_again_with_a_bad_image_reaches_only_the_canary() -> Result<()> {
    let fleet = Fleet::shared();
    let app = staged(&fleet, "again", canary_then_manual())?;
    let before = incarnation(&app, "cluster2")?;
    app.hub().delete("deploy", "web")?;
    app.apply(&[with_image(&app, UNPULLABLE)])?;
    await_phase(&app, "Progressing", [UNPULLABLE, "app:1", "app:1"]);
    assert_eq!(incarnation(&app, "cluster2")?, before);

    // What one creates a template again for: a field that cannot be changed.
    let mut relabelled = with_image(&app, "app:2");
    relabelled["spec"]["selector"]["matchLabels"]["tier"] = "front".into();
    relabelled["spec"]["template"]["metadata"]["labels"]["tier"] = "front".into();
    app.hub().delete("deploy", "web")?;
    app.apply(&[relabelled])?;
    await_phase(&app, "AwaitingApproval", ["app:2", "app:1", "app:1"]);
    assert_eq!(incarnation(&app, "cluster2")?, before);
    rollout(&app, "approve", &[])?.success()?;
    finish(&app)?;
    await_phase(&app, "Complete", ["app:2"; 3]);
    Ok(())
}

#[test]
fn a_bad_image_does_not_pass_a_canary_whose_share_is_0() -> Result<()> {
    let fleet = Fleet::shared();
    let app = staged(&fleet, "idle", json!({"stages": [canary()]}))?;
    app.place(&[("cluster1", 1), ("cluster2", 100), ("cluster3", 100)])?;
    app.scale(2)?;
    eventually("the canary runs nothing", || {
        let copy = app.member("cluster1").get("deploy", "web")?;
        holds!(copy.is_none_or(|it| it["spec"]["replicas"] == 0))
    });
    let release = format!(
        "flotilla rollout approve deployment.apps/web -n {}",
        app.namespace
    );
    let mut edited = with_image(&app, UNPULLABLE);
    edited["spec"]["replicas"] = 2.into();
    let file = fleet
        .scratch()
        .write(&format!("{}.json", app.namespace), &edited.to_string())?;
    let planned = fleet.flotilla(&["plan", "-n", &app.namespace, "-f", &file, "-o", "json"])?;
    assert!(planned.stdout.contains(&release), "{planned}");

    app.set_image(UNPULLABLE)?;
    app.await_condition("RolledOut", "False", "has not been tried: stage canary");
    let shown = rollout(&app, "status", &["--watch=false"])?.success()?;
    assert!(shown.contains(&release), "{shown}");
    eventually("explain gives the cause and the command", || {
        let told =
            fleet.flotilla(&["explain", "deploy/web", "-n", &app.namespace, "-o", "json"])?;
        let first = serde_json::from_str::<Value>(&told.stdout)?["findings"][0].take();
        ensure!(first["reason"] == "RevisionNotTried", "{told}");
        holds!(first.to_string().contains(&release))
    });
    assert_eq!(
        [app.image_in("cluster2")?, app.image_in("cluster3")?],
        ["app:1"; 2]
    );

    fleet
        .flotilla(&release.split(' ').skip(1).collect::<Vec<_>>())?
        .success()?;
    eventually("it goes on untried", || {
        holds!(app.image_in("cluster2")? == UNPULLABLE)
    });
    Ok(())
}

#[test]
fn a_cluster_variable_is_staged_and_its_wait_survives_the_loss_of_status_and_binding() -> Result<()>
{
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "facts", EVEN)?;
    let key = format!("example.com/{}", app.namespace);
    let annotate = |change: &str| {
        let args = [
            "annotate",
            "cluster",
            "cluster1",
            "cluster2",
            "cluster3",
            "--overwrite",
        ];
        fleet
            .hub()
            .run(&[args.as_slice(), &[&format!("{key}{change}")]].concat())
    };
    annotate("=2")?;
    let value = format!("${{{{ cluster.annotations.{key} }}}}");
    let tag = json!({"component": "Tag", "operator": "replace", "value": value});
    app.apply(&[json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"name": "tag", "annotations": {"flotilla.dev/variables": "true"}},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [{"overriders": {"imageOverrider": [tag]}}],
        },
    })])?;
    eventually("the override is everywhere", || {
        EVEN.iter()
            .try_for_each(|(it, _)| holds!(app.image_in(it)? == "app:2"))
    });
    set_rollout(&app, canary_then_manual())?;
    await_phase(&app, "Complete", ["app:2"; 3]);
    finish(&app)?;

    annotate("=3")?;
    let error = rollout(&app, "status", &["--timeout=1s"])?.failure()?;
    assert!(error.contains("not rolled out yet"), "{error}");
    let images = ["app:3", "app:2", "app:2"];
    await_phase(&app, "AwaitingApproval", images);
    rollout(&app, "pause", &[])?.success()?;
    rollout(&app, "approve", &[])?.success()?;
    let paused = await_phase(&app, "Paused", images);
    let erase = [
        "patch",
        "rb",
        "web-deployment",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status":{"rollout":null}}"#,
    ];
    for loss in [erase.as_slice(), &["delete", "rb", "web-deployment"]] {
        app.hub().run(loss)?;
        assert_eq!(
            await_phase(&app, "Paused", images)["history"],
            paused["history"]
        );
    }
    rollout(&app, "resume", &[])?.success()?;
    await_phase(&app, "Complete", ["app:3"; 3]);
    annotate("-").map(drop)
}
