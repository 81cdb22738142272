//! Templates that are deleted and created again.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, block_on, eventually, holds};
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use serde_json::{Value, json};

use super::propagation::{EXPORTED, ONE_EACH};

fn deployments(client: kube::Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(
        client,
        namespace,
        &ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "Deployment")),
    )
}

/// Creates the Deployment as an operator would, with none of kubectl's delay.
fn create(app: &App, image: &str) -> Result<()> {
    let mut deployment = app.deployment(2);
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    let as_operator = PostParams {
        field_manager: Some("operator".into()),
        ..PostParams::default()
    };
    block_on(
        deployments(app.hub().client()?, &app.namespace)
            .create(&as_operator, &serde_json::from_value(deployment)?),
    )?;
    Ok(())
}

fn delete(app: &App) -> Result<()> {
    block_on(
        deployments(app.hub().client()?, &app.namespace)
            .delete(&app.name, &DeleteParams::default()),
    )?;
    Ok(())
}

#[test]
fn a_successor_waits_visibly_for_an_old_binding_that_a_finalizer_holds() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "held-binding")?;
    let hub = app.hub();
    EXPORTED.iter().try_for_each(|file| hub.apply_file(file))?;
    app.await_split(ONE_EACH);
    let old = app.uid_in("cluster1")?;
    let hold =
        r#"--patch=[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]"#;
    hub.run(&["patch", "rb/web-deployment", "--type=json", hold])?;

    hub.run(&["delete", "deploy/web", "pp/storefront"])?;
    EXPORTED.iter().try_for_each(|file| hub.apply_file(file))?;
    app.await_condition("Waiting", "True", "example.com/hold");
    fleet.await_stall(
        &app.namespace,
        "deploy/web",
        &["held by the finalizers", "example.com/hold"],
    );
    hub.patch(
        "rb",
        "web-deployment",
        &json!({"metadata": {"finalizers": null}}),
    )?;
    hub.run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    app.has_split(ONE_EACH)?;
    assert_ne!(app.uid_in("cluster1")?, old);
    Ok(())
}

#[test]
fn forty_recreations_delete_a_copy_at_most_twice_and_end_at_the_last_version() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "flap", ONE_EACH)?;
    let mut incarnations = vec![app.uid_in("cluster1")?];
    for round in 1..=40 {
        let image = format!("app:round{round}");
        delete(&app)?;
        if round % 5 == 0 {
            app.hub().delete("pp", "web")?;
            app.apply(&[app.policy(ONE_EACH)])?;
        }
        create(&app, &image)?;
        // Some rounds outrun the controller, and the others let each deletion have its full effect.
        if round % 4 != 3 {
            eventually("this version has arrived", || {
                holds!(app.image_in("cluster1")? == image)
            });
            incarnations.push(app.uid_in("cluster1")?);
        }
    }
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    app.has_split(ONE_EACH)?;
    assert_eq!(app.image_in("cluster2")?, "app:round40");
    app.await_condition("Flapping", "True", "\"operator\"");
    fleet.await_stall(
        &app.namespace,
        "deploy/web",
        &["it is flapping", "\"operator\""],
    );
    eventually("the metric counts it", || {
        let metrics = fleet.controller().metrics()?;
        flotilla_e2e::holds!(metrics.sum("flotilla_flapping_bindings", &[]) >= Some(1.0))
    });
    incarnations.dedup();
    let deletion = format!(
        "deleted Deployment {}/web in cluster cluster1",
        app.namespace
    );
    let deletions = fleet.controller().log()?.matches(&deletion).count();
    assert_eq!((incarnations.len(), deletions), (3, 2));
    Ok(())
}

#[test]
fn on_recreate_adopt_keeps_the_copy_unless_it_cannot_be_changed() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "adopt")?;
    let mut policy = app.policy(ONE_EACH);
    policy["spec"]["flotilla"] = json!({"onRecreate": "Adopt"});
    app.apply(&[policy, app.deployment(2)])?;
    app.await_split(ONE_EACH);
    let uid = app.uid_in("cluster1")?;
    delete(&app)?;
    eventually("the hold is listed", || {
        holds!(
            fleet
                .flotilla(&["deletions", "list", "cluster1"])?
                .success()?
                .contains(&app.namespace)
        )
    });
    create(&app, "app:2")?;
    eventually("it is updated", || {
        holds!(app.image_in("cluster1")? == "app:2")
    });
    assert_eq!(app.uid_in("cluster1")?, uid);

    delete(&app)?;
    let mut reselected = app.deployment(2);
    reselected["spec"]["selector"]["matchLabels"] = json!({"app": "other"});
    reselected["spec"]["template"]["metadata"]["labels"] = json!({"app": "other"});
    app.apply(&[reselected])?;
    eventually("it is replaced", || holds!(app.uid_in("cluster1")? != uid));
    app.await_split(ONE_EACH);
    Ok(())
}

#[test]
fn objects_that_live_for_milliseconds_leave_nothing_behind() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "brief")?;
    let mut policy = app.policy(ONE_EACH);
    policy["spec"]["resourceSelectors"][0]["name"].take();
    app.apply(&[policy, app.deployment(2)])?;
    app.await_split(ONE_EACH);
    for lifetime in 0..25 {
        let brief = app.sibling(&format!("brief{lifetime}"));
        create(&brief, "app:1")?;
        std::thread::sleep(Duration::from_millis(lifetime * lifetime / 2));
        delete(&brief)?;
    }
    // This one queues behind all the others.
    let last = app.sibling("last");
    create(&last, "app:1")?;
    last.await_split(ONE_EACH);
    let is_not_brief = |it: &Value| {
        let is_brief = it["name"]
            .as_str()
            .is_some_and(|it| it.starts_with("brief"));
        ensure!(
            !is_brief || it["namespace"] != *app.namespace,
            "{it} is left"
        );
        Ok(())
    };
    eventually("nothing is left", || {
        for binding in app.hub().list("rb")? {
            is_not_brief(&binding["metadata"])?;
        }
        for work in fleet.hub().list("works")? {
            is_not_brief(&work["spec"]["flotilla"]["template"])?;
        }
        for member in fleet.members() {
            for copy in member.ns(&app.namespace).list("deploy")? {
                is_not_brief(&copy["metadata"])?;
            }
        }
        Ok(())
    });
    Ok(())
}
