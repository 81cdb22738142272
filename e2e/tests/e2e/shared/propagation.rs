//! A workload's way from the hub to its members, and its status's way back.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, eventually};
use serde_json::json;

pub(crate) const EXPORTED: [&str; 2] = [
    "e2e/data/exported-deployment.yaml",
    "e2e/data/exported-policy.yaml",
];
pub(crate) const ONE_EACH: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1)];

#[test]
fn an_exported_workload_is_divided_whichever_is_applied_first() -> Result<()> {
    let fleet = Fleet::shared();
    for files in [EXPORTED, [EXPORTED[1], EXPORTED[0]]] {
        let app = App::new(&fleet, "exported")?;
        files
            .iter()
            .try_for_each(|file| app.hub().apply_file(file))?;
        app.await_split(ONE_EACH);
    }
    Ok(())
}

#[test]
fn kubectl_on_the_hub_tells_what_is_where() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "kubectl")?;
    let hub = app.hub();
    EXPORTED.iter().try_for_each(|file| hub.apply_file(file))?;
    hub.run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    app.has_split(ONE_EACH)?;
    hub.run(&[
        "wait",
        "--for=condition=Available",
        "deploy/web",
        "--timeout=90s",
    ])?;
    assert!(hub.run(&["get", "deploy"])?.contains("2/2"));

    let work = app.work_in("cluster2")?["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    eventually("each table has its row", || {
        let tables = fleet.hub().run(&["get", "clusters,pp,rb,work", "-A"])?;
        let rows: [&[&str]; 4] = [
            &["cluster3", "v1.", "Push", "True"],
            &[&app.namespace, "storefront", "True"],
            &[
                &app.namespace,
                "web-deployment",
                "True",
                "cluster1=1 cluster2=1",
            ],
            &[
                "karmada-es-cluster2",
                &work,
                "Deployment",
                "True",
                "Healthy",
            ],
        ];
        for cells in rows {
            ensure!(
                tables
                    .lines()
                    .any(|row| cells.iter().all(|cell| row.contains(cell))),
                "no {cells:?} in\n{tables}"
            );
        }
        Ok(())
    });
    Ok(())
}

#[test]
fn copies_follow_scaling_images_and_weights_and_go_with_their_template() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "follow", ONE_EACH)?;
    let uid = app.uid_in("cluster1")?;
    app.scale(4)?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2)]);
    app.set_image("app:2")?;
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    assert_eq!(
        [app.image_in("cluster1")?, app.image_in("cluster2")?],
        ["app:2"; 2]
    );
    app.place(&[("cluster1", 1), ("cluster2", 3)])?;
    app.await_split(&[("cluster1", 1), ("cluster2", 3)]);
    assert_eq!(app.uid_in("cluster1")?, uid);

    app.hub().delete("deploy", "web")?;
    eventually("nothing is left", || app.is_gone());
    eventually("the reason is in an event", || {
        let events = fleet.hub().ns("karmada-es-cluster1").list("events")?;
        let is_it = |event: &serde_json::Value| {
            event["reason"] == "TemplateDeleted"
                && event["message"].to_string().contains(&app.namespace)
        };
        ensure!(events.iter().any(is_it));
        Ok(())
    });
    Ok(())
}

#[test]
fn an_edit_or_a_deletion_in_a_member_is_repaired() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "drift", ONE_EACH)?;
    app.member("cluster1")
        .run(&["scale", "deploy/web", "--replicas=5"])?;
    app.member("cluster2").delete("deploy", "web")?;
    app.await_split(ONE_EACH);
    app.member("cluster1")
        .run(&["set", "image", "deploy/web", "app=other"])?;
    app.member("cluster2")
        .run(&["label", "deploy/web", "karmada.io/managed-"])?;
    eventually("both are back", || {
        ensure!(app.image_in("cluster1")? == "app:1");
        ensure!(app.copy("cluster2")?["metadata"]["labels"]["karmada.io/managed"] == "true");
        Ok(())
    });
    Ok(())
}

#[test]
fn no_share_falls_as_the_total_grows() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "webster")?;
    // Only the shares matter, so it starts no pods.
    let mut deployment = app.deployment(27);
    deployment["spec"]["paused"] = true.into();
    app.apply(&[
        app.policy(&[("cluster1", 170), ("cluster2", 110), ("cluster3", 60)]),
        deployment,
    ])?;
    let mut before = vec![0; 3];
    for total in 27..=30 {
        app.scale(total)?;
        let shares: Vec<i64> = eventually("the shares add up", || {
            let share = |cluster| Ok(app.copy(cluster)?["spec"]["replicas"].as_i64().unwrap_or(0));
            let shares = ["cluster1", "cluster2", "cluster3"]
                .into_iter()
                .map(share)
                .collect::<Result<Vec<_>>>()?;
            ensure!(shares.iter().sum::<i64>() == total, "{shares:?}");
            Ok(shares)
        });
        assert!(
            shares
                .iter()
                .zip(&before)
                .all(|(now, before)| now >= before),
            "{before:?} became {shares:?}"
        );
        before = shares;
    }
    assert_eq!(before, [15, 10, 5]);
    Ok(())
}

#[test]
fn every_legal_name_propagates() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "names")?;
    let long = "x".repeat(253);
    let names = ["a:b", "a.b", "A:B", "what? #1 é", &long];
    let mut objects: Vec<_> =
        names.iter().map(|name| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": name}})).collect();
    let mut policy = app.policy_for("rbac.authorization.k8s.io/v1", "Role", &[("cluster1", 1)]);
    policy["spec"]["resourceSelectors"][0]["name"].take();
    objects.push(policy);
    app.apply(&objects)?;
    let arrived = |count| {
        ensure!(app.member("cluster1").list("roles")?.len() == count);
        Ok(())
    };
    eventually("all have arrived", || arrived(names.len()));
    app.hub().run(&["delete", "roles", "--all"])?;
    eventually("all have gone", || arrived(0));
    Ok(())
}

#[test]
fn a_field_that_the_template_omits_stays_and_one_that_it_drops_goes() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "fields")?;
    let mut deployment = app.deployment(1);
    deployment["spec"]["minReadySeconds"] = 1.into();
    app.apply(&[app.policy(&[("cluster1", 1)]), deployment])?;
    app.await_split(&[("cluster1", 1)]);
    let pod = json!({"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}});
    app.member("cluster1")
        .patch("deploy", "web", &json!({"spec": {"template": pod}}))?;

    app.apply(&[app.deployment(1)])?;
    let copy = eventually("the dropped field is gone", || {
        let copy = app.copy("cluster1")?;
        ensure!(copy["spec"]["minReadySeconds"].is_null());
        Ok(copy)
    });
    assert_eq!(
        copy["spec"]["template"]["spec"]["nodeSelector"],
        pod["spec"]["nodeSelector"]
    );
    Ok(())
}

#[test]
fn a_member_allocates_its_own_node_port_unless_the_author_chose_one() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "nodeport")?;
    let service = |name: &str, ports| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"type": "NodePort", "ports": ports}});
    app.apply(&[service(
        "web",
        json!([{"name": "a", "port": 80}, {"name": "b", "port": 81, "nodePort": 30007}]),
    )])?;
    let on_hub = app.hub().object("service", "web")?["spec"]["ports"][0]["nodePort"].take();
    let member = app.member("cluster1");
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    member.apply(&service("squatter", json!([{"port": 80, "nodePort": on_hub}])).to_string())?;

    app.apply(&[app.policy_for("v1", "Service", &[("cluster1", 1)])])?;
    let ports =
        eventually("it has arrived", || member.object("service", "web"))["spec"]["ports"].take();
    assert!(ports[0]["nodePort"].is_number() && ports[0]["nodePort"] != on_hub);
    assert_eq!(ports[1]["nodePort"], 30007);
    Ok(())
}

#[test]
fn any_text_in_an_object_arrives_unchanged() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "text")?;
    let data = json!({"odd": "\u{7f}\u{85}\u{9f}\u{2028}\u{feff} 😀 \t\"yes\": no\r\n", "long": "k".repeat(200_000)});
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": data});
    app.hub()
        .output(&["create", "--filename=-"], &map.to_string())?
        .success()?;
    app.apply(&[app.policy_for("v1", "ConfigMap", &[("cluster1", 1)])])?;
    assert_eq!(
        eventually("it has arrived", || app
            .member("cluster1")
            .object("cm", "web"))["data"],
        data
    );
    Ok(())
}
