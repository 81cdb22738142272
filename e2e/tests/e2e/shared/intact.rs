//! What a member would take from an object's author arrives there, and means the same.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flotilla_e2e::{App, Fleet, eventually, holds};
use serde_json::{Value, json};

const ONE: &[(&str, i64)] = &[("cluster1", 1)];
const CONTAINERS: &str = "/spec/template/spec/containers";

/// A namespaced kind in the group `intact.example`, whose first version is the stored one.
pub(crate) fn definition(kind: &str, versions: &[&str], spec: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.intact.example")},
        "spec": {
            "group": "intact.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Value>(),
        },
    })
}

pub(crate) fn open_schema() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn custom(kind: &str, version: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": format!("intact.example/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Sends every object of these kinds to cluster1.
pub(crate) fn policy(kinds: &[(&str, &str)]) -> Value {
    let selector = |(version, kind): &(&str, &str)| json!({"apiVersion": version, "kind": kind});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "all"},
        "spec": {
            "resourceSelectors": kinds.iter().map(selector).collect::<Value>(),
            "placement": {"clusterAffinity": {"clusterNames": ["cluster1"]}},
        },
    })
}

#[test]
fn nulls_and_empty_maps_in_a_custom_resource_arrive_on_create_edit_and_repair() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "nulls")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    for cluster in [&member, &hub] {
        cluster.define(&definition("Chart", &["v1"], &open_schema()))?;
    }
    app.apply(&[policy(&[("intact.example/v1", "Chart")])])?;
    let first = json!({"probe": null, "limits": {"cpu": 1}, "tls": {"on": true}, "hosts": [{"path": null}, null]});
    hub.feed(&["create"], &custom("Chart", "v1", "web", &first))?;
    member.await_field("charts", "web", "/spec", first);

    let edited = json!({"probe": null, "limits": {"cpu": null}, "tls": {"on": true}, "new": null});
    let emptied = json!({"probe": {"port": 1}, "limits": null, "tls": {}, "new": null});
    for spec in [&edited, &emptied] {
        hub.update("charts", "web", "author", |it| it["spec"] = spec.clone());
        member.await_field("charts", "web", "/spec", spec.clone());
    }
    for drifted in [
        json!({"probe": {"port": 1}, "limits": {"cpu": 9}, "tls": {}, "new": null}),
        json!({"probe": {"port": 1}, "limits": null, "tls": {}}),
        json!({"probe": {"port": 1}, "limits": null, "new": null}),
    ] {
        member.update("charts", "web", "rival", |it| it["spec"] = drifted.clone());
        member.await_field("charts", "web", "/spec", emptied.clone());
    }
    Ok(())
}

#[test]
fn a_repeated_variable_and_port_arrive_and_other_writers_keep_their_fields() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "repeats")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    let (env, ports) = (
        format!("{CONTAINERS}/0/env"),
        format!("{CONTAINERS}/0/ports"),
    );
    let variables = |pairs: &[(&str, &str)]| -> Value {
        let variable = |(name, value): &(&str, &str)| json!({"name": name, "value": value});
        pairs.iter().map(variable).collect()
    };
    let set = |object: &mut Value, pairs: &[(&str, &str)]| {
        object["spec"]["template"]["spec"]["containers"][0]["env"] = variables(pairs);
    };
    let first = [("MODE", "a"), ("OLD", "1"), ("MODE", "b")];
    let port = |name| json!({"name": name, "containerPort": 80, "protocol": "TCP"});
    let mut web = app.deployment(1);
    set(&mut web, &first);
    web["spec"]["minReadySeconds"] = 1.into();
    web["spec"]["template"]["spec"]["containers"][0]["ports"] =
        json!([port("web"), port("metrics")]);
    app.apply(&[app.policy(ONE), web])?;
    member.await_field("deploy", "web", &env, variables(&first));
    member.await_field(
        "deploy",
        "web",
        &ports,
        json!([port("web"), port("metrics")]),
    );

    member.update("deployments", "web", "mesh", |it| {
        set(
            it,
            &[("MODE", "a"), ("OLD", "1"), ("MODE", "b"), ("MESH", "on")],
        );
    });
    hub.update("deployments", "web", "author", |it| {
        set(it, &[("MODE", "a"), ("MODE", "c")]);
        it["spec"]["minReadySeconds"].take();
    });
    let edited = [("MODE", "a"), ("MODE", "c"), ("MESH", "on")];
    member.await_field("deploy", "web", &env, variables(&edited));
    assert_eq!(
        app.copy("cluster1")?["spec"]["minReadySeconds"],
        Value::Null
    );
    for drifted in [
        &[("MODE", "a"), ("MESH", "on")][..],
        &[("MODE", "a"), ("MODE", "c"), ("MODE", "x"), ("MESH", "on")],
    ] {
        member.update("deployments", "web", "rival", |it| set(it, drifted));
        eventually("it is repaired", || {
            let mut found = app.copy("cluster1")?.pointer(&env).cloned().unwrap();
            found
                .as_array_mut()
                .unwrap()
                .sort_by_key(|it| it["name"] == "MESH");
            holds!(found == variables(&edited))
        });
    }
    hub.update("deployments", "web", "author", |it| set(it, &[]));
    member.await_field("deploy", "web", &env, variables(&[("MESH", "on")]));
    app.await_condition("FullyApplied", "True", "");
    Ok(())
}

#[test]
fn the_hubs_defaults_are_left_to_a_member_with_another_release_of_the_crd() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "releases")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    let text = |default: &str| json!({"type": "string", "default": default});
    let release = |fields: Value| {
        definition(
            "Kiln",
            &["v1"],
            &json!({"type": "object", "properties": fields}),
        )
    };
    let fuel = json!({"type": "string", "enum": ["wood"]});
    member.define(&release(
        json!({"heat": {"type": "integer"}, "glaze": text("salt"), "fuel": fuel}),
    ))?;
    hub.define(&release(json!({
        "heat": {"type": "integer"}, "glaze": text("tin"), "fuel": text("gas"), "door": text("left"), "vent": text("top"),
    })))?;
    let kiln = |name: &str, spec: Value| custom("Kiln", "v1", name, &spec);
    app.apply(&[
        policy(&[("intact.example/v1", "Kiln")]),
        kiln("applied", json!({"heat": 1})),
        kiln("chosen", json!({"heat": 1, "glaze": "tin"})),
    ])?;
    hub.feed(
        &["apply", "--server-side"],
        &kiln("served", json!({"heat": 1})),
    )?;
    // A create leaves no record of which fields its author wrote.
    hub.feed(
        &["create"],
        &kiln("created", json!({"heat": 1, "glaze": "tin"})),
    )?;
    let glazes = [
        ("applied", "salt"),
        ("chosen", "tin"),
        ("served", "salt"),
        ("created", "tin"),
    ];
    for heat in [1, 2] {
        for (name, glaze) in glazes {
            hub.update("kilns", name, "author", |it| {
                it["spec"]["heat"] = heat.into()
            });
            member.await_field(
                "kilns",
                name,
                "/spec",
                json!({"heat": heat, "glaze": glaze}),
            );
        }
    }

    app.apply(&[kiln("applied", json!({"heat": 3, "door": "left"}))])?;
    let refusal = ["False", r#"unknown field "spec.door""#];
    hub.await_condition("rb", "applied-kiln", "FullyApplied", &refusal);
    assert_eq!(member.object("kilns", "applied")?["spec"]["heat"], 2);
    Ok(())
}

#[test]
fn a_config_map_full_of_markup_arrives_and_a_refusal_over_size_says_so() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "large")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    let page = |word: &str| format!("<li><a href=\"?a&b\">{word}</a></li>\n").repeat(29_000);
    let map = |word: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"page": page(word)}});
    let arrives = |word: &str| {
        eventually("the page is there", || {
            holds!(member.object("cm", "web")?["data"]["page"] == page(word))
        })
    };
    app.apply(&[policy(&[("v1", "ConfigMap")])])?;
    hub.feed(
        &["create", "--validate=false"],
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}}),
    )?;
    member.await_field("cm", "web", "/metadata/name", "web");
    hub.update("configmaps", "web", "author", |it| {
        it["data"] = map("one")["data"].take()
    });
    arrives("one");
    hub.delete("cm", "web")?;
    hub.run(&["create", "configmap", "web", &{
        let file = fleet.scratch().path().join("large-page");
        std::fs::write(&file, page("two"))?;
        format!("--from-file=page={}", file.display())
    }])?;
    arrives("two");

    let noise = |length: usize| {
        let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
            .take(length)
            .collect();
        BASE64_STANDARD.encode(bytes)
    };
    hub.run(&["create", "configmap", "noise"])?;
    hub.update("configmaps", "noise", "author", |it| {
        it["binaryData"] = json!({"all": noise(1 << 20)});
        it["metadata"]["annotations"]["more"] = noise(180_000).into();
    });
    hub.await_condition("rb", "noise-configmap", "Rendered", &["False", "too large"]);
    hub.update("configmaps", "noise", "author", |it| {
        it["metadata"]["annotations"]["more"] = "".into()
    });
    eventually("the largest ConfigMap is there", || {
        holds!(
            member.object("cm", "noise")?["binaryData"] == hub.object("cm", "noise")?["binaryData"]
        )
    });
    // Every later list of Works would carry these.
    hub.run(&["delete", "configmaps", "--all"]).map(drop)
}

#[test]
fn overwrite_takes_the_fields_of_whoever_installed_the_object_and_no_others() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "installers")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    let installers = [
        ("helm", &["apply", "--server-side"][..]),
        ("home-made", &["create"]),
        ("unrecorded", &["create"]),
    ];
    let mut policy = policy(&[("apps/v1", "Deployment"), ("v1", "ServiceAccount")]);
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "bare"}});
    member.feed(&["create"], &account)?;
    let mut objects = vec![policy, account];
    for (name, verb) in installers {
        let mut old = app.sibling(name).deployment(0);
        objects.push(old.clone());
        old["spec"]["template"]["spec"]["containers"][0]["name"] = "former".into();
        member.feed(&[verb, &["--field-manager", name]].concat(), &old)?;
        member.update("deployments", name, "mesh", |it| {
            it["spec"]["template"]["metadata"]["annotations"]["mesh"] = "on".into();
        });
    }
    member.update("deployments", "unrecorded", "restorer", |it| {
        it["metadata"]["managedFields"] = json!([{}])
    });
    app.apply(&objects)?;
    for (name, _) in installers {
        hub.await_condition(
            "rb",
            &format!("{name}-deployment"),
            "FullyApplied",
            &["True"],
        );
        let pod = member.object("deploy", name)?["spec"]["template"].take();
        let template = hub.object("deploy", name)?;
        ensure!(
            Some(&pod["spec"]["containers"]) == template.pointer(CONTAINERS),
            "{name}: {pod}"
        );
        ensure!(
            pod["metadata"]["annotations"]["mesh"] == "on",
            "{name}: {pod}"
        );
    }
    hub.await_condition("rb", "bare-serviceaccount", "FullyApplied", &["True"]);
    Ok(())
}
