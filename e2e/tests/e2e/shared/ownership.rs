//! Whose a member's object is, and what happens when that is disputed.

mod immutable;

use anyhow::Result;
use flotilla_e2e::{App, Fleet, eventually, holds, says};
use serde_json::{Value, json};

const ONE: &[(&str, i64)] = &[("cluster1", 1)];

/// An app whose member already runs `existing`.
fn occupied<'a>(fleet: &'a Fleet, prefix: &str, edit: impl FnOnce(&mut Value)) -> Result<App<'a>> {
    let app = App::new(fleet, prefix)?;
    let member = app.member("cluster1");
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    let mut existing = app.deployment(2);
    edit(&mut existing);
    member.apply(&existing.to_string())?;
    Ok(app)
}

#[test]
fn an_existing_object_is_left_alone_until_overwrite_adopts_it_in_place() -> Result<()> {
    let fleet = Fleet::shared();
    let app = occupied(&fleet, "conflict", |existing| {
        existing["spec"]["minReadySeconds"] = 1.into()
    })?;
    let uid = app.uid_in("cluster1")?;
    app.apply(&[app.policy(ONE), app.deployment(1)])?;
    app.await_condition("FullyApplied", "False", "conflictResolution: Overwrite");
    assert_eq!(app.copy("cluster1")?["spec"]["replicas"], 2);

    app.edit_policy(json!({"conflictResolution": "Overwrite"}))?;
    app.await_split(ONE);
    let copy = app.copy("cluster1")?;
    assert_eq!(
        (&copy["metadata"]["uid"], &copy["spec"]["minReadySeconds"]),
        (&uid, &Value::Null)
    );
    Ok(())
}

#[test]
fn another_hubs_copy_is_neither_overwritten_nor_deleted() -> Result<()> {
    let fleet = Fleet::shared();
    let app = occupied(&fleet, "two-hubs", |existing| {
        existing["metadata"]["labels"] = json!({"karmada.io/managed": "true"});
        existing["metadata"]["annotations"] = json!({"flotilla.dev/hub": "elsewhere"});
    })?;
    let mut policy = app.policy(ONE);
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    app.apply(&[policy, app.deployment(1)])?;
    app.await_condition("FullyApplied", "False", "elsewhere");
    app.hub().delete("deploy", "web")?;
    eventually("its Work is gone", || holds!(app.works()?.is_empty()));
    assert_eq!(app.copy("cluster1")?["spec"]["replicas"], 2);
    Ok(())
}

#[test]
fn a_writer_that_keeps_changing_a_field_back_is_named_and_left_in_peace() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "fight", ONE)?;
    eventually("the fight is reported", || {
        (app.member("cluster1")).update("deployments", "web", "rival", |it| {
            it["spec"]["replicas"] = 2.into()
        });
        says(
            &app.work_in("cluster1")?,
            "Contested",
            "True",
            r#""rival" changed .spec.replicas"#,
        )
    });
    app.await_condition("FullyApplied", "False", "rival");
    Ok(())
}

#[test]
fn an_immutable_field_is_reported_with_its_remedy() -> Result<()> {
    let fleet = Fleet::shared();
    let app = occupied(&fleet, "immutable", |existing| {
        existing["spec"]["selector"]["matchLabels"] = json!({"other": "label"});
        existing["spec"]["template"]["metadata"]["labels"] = json!({"other": "label"});
    })?;
    let mut policy = app.policy(ONE);
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    app.apply(&[policy, app.deployment(1)])?;
    eventually("the Work says so", || {
        says(
            &app.work_in("cluster1")?,
            "Applied",
            "False",
            "create it again",
        )
    });
    app.await_condition("FullyApplied", "False", "spec.selector");
    Ok(())
}

#[test]
fn a_work_that_a_person_wrote_is_applied_and_deletes_its_objects() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "by-hand")?;
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": app.namespace}});
    let (home, member) = (
        fleet.hub().ns("karmada-es-cluster3"),
        app.member("cluster3"),
    );
    let spec = json!({"workload": {"manifests": [map("one"), map("two")]}});
    home.apply(&json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": app.namespace}, "spec": spec}).to_string())?;
    eventually("it is applied", || {
        says(&home.object("work", &app.namespace)?, "Applied", "True", "")
    });
    member.object("cm", "two")?;
    home.run(&["delete", "work", &app.namespace, "--timeout=90s"])?;
    member.absent("cm", "one")?;
    member.absent("cm", "two")
}

#[test]
fn a_namespace_that_a_member_has_already_is_used_and_not_taken() -> Result<()> {
    let fleet = Fleet::shared();
    let name = "had-already";
    fleet
        .member("cluster1")
        .run(&["create", "namespace", name])?;
    fleet.hub().run(&["create", "namespace", name])?;
    let (member, namespace) = (
        fleet.member("cluster1"),
        App {
            fleet: &fleet,
            namespace: String::new(),
            name: name.to_owned(),
        },
    );
    eventually("its Work is content", || {
        says(&namespace.work_in("cluster1")?, "Applied", "True", "")
    });
    fleet.hub().delete("namespace", name)?;
    eventually("its Works are gone", || {
        holds!(namespace.works()?.is_empty())
    });
    let kept = member.object("namespace", name)?;
    assert_eq!(kept["status"]["phase"], "Active");
    super::deletion::is_unmarked(&kept)
}
