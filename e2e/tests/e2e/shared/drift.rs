//! Changes in a member that are reported, or that a policy leaves to it.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Output, condition, eventually, flotilla, holds};
use serde_json::{Value, json};

use super::explain::tenant;

const CONTAINER: &str = "/spec/template/spec/containers/0";

pub(super) fn example<'a>(fleet: &'a Fleet, name: &str) -> Result<App<'a>> {
    fleet.example(name)?;
    Ok(App {
        fleet,
        namespace: name.to_owned(),
        name: "web".to_owned(),
    })
}

/// Waits until `flotilla diff` has this exit code and this many fields for cluster1.
#[track_caller]
fn await_diff(app: &App, subject: &str, code: i32, count: usize) -> Value {
    eventually(&format!("{subject} differs in {count} fields"), || {
        let args = ["diff", subject, "-n", &app.namespace, "-o", "json"];
        let output = app.fleet.flotilla(&args)?;
        ensure!(output.code == Some(code), "{output}");
        let mut found: Value = serde_json::from_str(&output.stdout)?;
        let fields = found["clusters"][0]["fields"].take();
        ensure!(fields.as_array().map(Vec::len) == Some(count), "{output}");
        Ok(fields)
    })
}

#[test]
fn reported_drift_stays_through_scaling_and_ends_with_a_new_revision() -> Result<()> {
    let fleet = Fleet::shared();
    let app = example(&fleet, "drift-report")?;
    let member = app.member("cluster1");
    let set_image = |image: &str| {
        let image = format!("app={image}");
        member.run(&[
            "set",
            "image",
            "deploy/web",
            &image,
            "--field-manager=oncall",
        ])
    };
    let await_replicas = |count: i64| member.await_field("deploy", "web", "/spec/replicas", count);
    await_diff(&app, "deploy/web", 0, 0);

    set_image("hotfix")?;
    let path = format!("{CONTAINER}/image");
    assert_eq!(
        await_diff(&app, "deploy/web", 1, 1),
        json!([{"path": path, "hub": "\"nginx:1.27\"", "member": "\"hotfix\"", "manager": "oncall"}])
    );
    let named = format!("cluster1: {path} changed by \"oncall\"");
    app.await_condition("Drifted", "True", &named);
    app.await_condition("FullyApplied", "True", "");
    let kubeconfig = tenant(&app, "work.karmada.io", "resourcebindings", &["get"])?;
    eventually("a tenant sees the field and no value", || {
        let args = ["diff", "deploy/web", "-n", &app.namespace, "--kubeconfig"];
        let output = Output::of(flotilla()?.args(args).arg(&kubeconfig), "")?;
        ensure!(
            output.code == Some(1) && output.stdout.trim() == named,
            "{output}"
        );
        Ok(())
    });

    // Changed back by hand, the field is no longer Flotilla's, and is watched all the same.
    set_image("nginx:1.27")?;
    await_diff(&app, "deploy/web", 0, 0);
    set_image("hotfix")?;
    await_diff(&app, "deploy/web", 1, 1);

    member.run(&["scale", "deploy/web", "--replicas=3"])?;
    member.run(&["label", "deploy/web", "karmada.io/managed-"])?;
    member.await_field(
        "deploy",
        "web",
        "/metadata/labels/karmada.io~1managed",
        "true",
    );
    await_diff(&app, "deploy/web", 1, 2);
    await_replicas(3);
    app.scale(4)?;
    await_replicas(2);
    await_diff(&app, "deploy/web", 1, 1);
    assert_eq!(app.image_in("cluster1")?, "hotfix");

    app.set_image("nginx:1.28")?;
    member.await_field("deploy", "web", &path, "nginx:1.28");
    await_diff(&app, "deploy/web", 0, 0);
    eventually("the binding says no more of it", || {
        holds!(condition(&app.binding()?, "Drifted").is_null())
    });
    member.delete("deploy", "web")?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2)]);

    await_diff(&app, "secret/web", 0, 0);
    member.patch(
        "secret",
        "web",
        &json!({"stringData": {"password": "local"}}),
    )?;
    await_diff(&app, "secret/web", 1, 1);
    let shown = fleet.flotilla(&["diff", "secret/web", "-n", &app.namespace])?;
    assert!(
        shown
            .stdout
            .ends_with("@@ /data/password @@ by kubectl-patch\n-***\n+***\n"),
        "{shown}"
    );
    app.edit_policy(json!({"flotilla": {"drift": "Repair"}}))?;
    member.await_field("secret", "web", "/data/password", "ZnJvbS10aGUtaHVi");

    let unknown = fleet.flotilla(&["diff", "deploy/other", "-n", &app.namespace])?;
    assert!(
        unknown.code == Some(2) && unknown.stderr.contains("has no binding"),
        "{unknown}"
    );
    Ok(())
}

#[test]
fn ignored_fields_are_set_at_creation_and_then_left_to_the_member() -> Result<()> {
    let fleet = Fleet::shared();
    let app = example(&fleet, "ignore-fields")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    let requests = format!("{CONTAINER}/resources/requests");
    let release = |image: &str| -> Result<Value> {
        app.set_image(image)?;
        member.await_field("deploy", "web", &format!("{CONTAINER}/image"), image);
        let copy = app.copy("cluster1")?;
        Ok(json!([copy["spec"]["replicas"], copy.pointer(&requests)]))
    };
    app.await_split(&[("cluster1", 2)]);

    // Flotilla still owns both fields, so leaving them out would reset them.
    app.scale(3)?;
    hub.run(&["set", "resources", "deploy/web", "--requests=cpu=20m"])?;
    let generation = hub.object("deploy", "web")?["metadata"]["generation"].take();
    hub.await_field("deploy", "web", "/status/observedGeneration", generation);
    app.await_condition("Healthy", "True", "");
    assert_eq!(
        release("nginx:1.28")?,
        json!([2, {"cpu": "10m", "memory": "16Mi"}])
    );

    member.run(&["scale", "deploy/web", "--replicas=1"])?;
    member.run(&["set", "resources", "deploy/web", "--requests=cpu=30m"])?;
    let sidecar =
        json!([{"op": "add", "path": CONTAINER, "value": {"name": "mesh", "image": "mesh"}}]);
    member.run(&[
        "patch",
        "deploy/web",
        "--type=json",
        &format!("--patch={sidecar}"),
    ])?;
    app.set_image("nginx:1.29")?;
    let copy = eventually("the new image has arrived", || {
        let copy = app.copy("cluster1")?;
        ensure!(copy["spec"].to_string().contains("nginx:1.29"));
        Ok(copy)
    });
    let containers = &copy["spec"]["template"]["spec"]["containers"];
    assert_eq!(copy["spec"]["replicas"], 1);
    assert_eq!(containers[0]["name"], "mesh");
    assert_eq!(
        containers[1]["resources"]["requests"],
        json!({"cpu": "30m", "memory": "16Mi"})
    );

    app.edit_policy(json!({"flotilla": {"ignoreFields": null}}))?;
    member.await_field("deploy", "web", "/spec/replicas", 3);
    Ok(())
}
