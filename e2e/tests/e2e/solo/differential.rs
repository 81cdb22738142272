//! Generated manifests go to one namespace of a member through the hub, and to another directly.
//! After each edit and each drift, the two must hold the same.
//!
//! `FLOTILLA_SEED` chooses other manifests.

mod changes;
mod generate;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, Webhook, eventually, says};
use serde_json::{Value, json};

use crate::shared::intact::{definition, open_schema, policy};
use crate::shared::takeover::list;
use generate::KINDS;

const OF_EACH_KIND: u64 = 3;
const DIRECT: &str = "applied-directly";

/// By plural and name, without what Flotilla marks a copy with and what a server gives out.
fn contents(namespace: &Kubectl) -> Result<BTreeMap<(&'static str, String), Value>> {
    let mut found = BTreeMap::new();
    for (_, _, plural) in KINDS {
        for mut object in namespace.list_labelled(plural, "generated")? {
            let meta = object["metadata"].take();
            object["metadata"] =
                json!({"labels": meta["labels"], "annotations": meta["annotations"]});
            object["status"].take();
            normalize(&mut object);
            found.insert(
                (
                    plural,
                    meta["name"]
                        .as_str()
                        .expect("it was generated so")
                        .to_owned(),
                ),
                object,
            );
        }
    }
    Ok(found)
}

fn normalize(value: &mut Value) {
    const NOT_THE_AUTHORS: [&str; 7] = [
        "karmada.io/",
        "flotilla.dev/",
        "kubernetes.io/",
        "deprecated.daemonset",
        "controller-uid",
        "clusterIP",
        "nodePort",
    ];
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !NOT_THE_AUTHORS.iter().any(|it| name.contains(it)));
            fields.values_mut().for_each(normalize);
        }
        Value::Array(items) => {
            // No manifest says where the member's own item goes.
            items.sort_by_key(|item| item["name"] == "added");
            items.iter_mut().for_each(normalize);
        }
        _ => {}
    }
}

#[track_caller]
fn await_the_same(copies: &Kubectl, direct: &Kubectl, after: &str) -> Result<()> {
    let direct = contents(direct)?;
    ensure!(direct.len() as u64 == OF_EACH_KIND * KINDS.len() as u64);
    eventually(
        &format!("the copies are as if applied directly, after {after}"),
        || {
            let copies = contents(copies)?;
            for (name, expected) in &direct {
                match copies.get(name) {
                    Some(copy) if copy == expected => {}
                    copy => bail!("{name:?} is\n{}\nand not\n{expected}", json!(copy)),
                }
            }
            Ok(())
        },
    );
    Ok(())
}

/// Returns how many objects kubectl could not patch, as happens where a list repeats a key.
fn apply(namespace: &Kubectl, manifests: &[Value]) -> Result<usize> {
    let (custom, built_in): (Vec<_>, Vec<_>) = manifests
        .iter()
        .cloned()
        .partition(|it| it["kind"] == "Gadget");
    // Only on the server's side does kubectl keep a null.
    let args = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--filename=-",
    ];
    namespace.output(&args, &list(&custom))?.success()?;
    let output = namespace.try_apply(&list(&built_in))?;
    let refused = built_in.len() - output.stdout.lines().count();
    ensure!(refused <= built_in.len() / 3, "{output}");
    Ok(refused)
}

#[test]
fn a_copy_is_what_kubectl_apply_gives_in_the_member_through_edits_and_drift() -> Result<()> {
    let seed = std::env::var("FLOTILLA_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    let mut rng = fastrand::Rng::with_seed(seed);
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "differential")?;
    let (hub, copies, direct) = (
        app.hub(),
        app.member("cluster1"),
        fleet.member("cluster1").ns(DIRECT),
    );
    let webhook = Webhook::mutating(changes::admit)?;
    let namespaces = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [app.namespace, DIRECT]});
    direct.feed(&["create"], &json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": DIRECT},
        "webhooks": [{
            "name": "images.intact.example", "clientConfig": webhook.client_config, "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "namespaceSelector": {"matchExpressions": [namespaces]},
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": ["*"], "apiVersions": ["v1"], "resources": ["deployments", "jobs"]}],
        }],
    }))?;
    direct.run(&["create", "namespace", DIRECT])?;
    for cluster in [&direct, &hub] {
        cluster.define(&definition("Gadget", &["v1"], &open_schema()))?;
    }
    eventually("the webhook is called", || {
        let args = [
            "create",
            "deploy",
            "probe",
            "--image=a",
            "--dry-run=server",
            "--output=json",
        ];
        ensure!(direct.run(&args)?.contains("mirror/a"));
        Ok(())
    });
    app.apply(&[policy(&KINDS.map(|(version, kind, _)| (version, kind)))])?;

    let mut edit = |step: &str| -> Result<()> {
        let cases = KINDS
            .iter()
            .flat_map(|kind| (0..OF_EACH_KIND).map(move |case| (kind, case)));
        let manifests: Vec<Value> = cases
            .map(|((version, kind, _), case)| {
                generate::manifest(version, kind, seed % 1000 * 1000 + case, &mut rng)
            })
            .collect();
        ensure!(apply(&hub, &manifests)? == apply(&direct, &manifests)?);
        await_the_same(&copies, &direct, step)
    };
    let change_all = |namespace: &Kubectl, manager: &str, change: fn(&mut Value)| -> Result<()> {
        for (plural, name) in contents(namespace)?.keys() {
            namespace.update(plural, name, manager, change);
        }
        Ok(())
    };
    edit("their creation")?;
    edit("an edit")?;
    for namespace in [&copies, &direct] {
        change_all(namespace, "mesh", changes::add)?;
    }
    // What `kubectl apply` would put back is never changed beside the copies.
    change_all(&copies, "rival", changes::change)?;
    await_the_same(&copies, &direct, "drift")?;
    edit("an edit that follows drift")?;
    change_all(&copies, "rival", changes::swap)?;
    await_the_same(&copies, &direct, "drift that an apply cannot repair")?;
    edit("the last edit")?;

    eventually("all are applied, and none is fought over", || {
        hub.list("rb")?
            .iter()
            .try_for_each(|it| says(it, "FullyApplied", "True", ""))
    });
    fleet.controller().wait_until_idle()?;
    let calm = Duration::from_secs(2);
    fleet.hub().settled_writes(calm, &["clusters/status"])?;
    let before = copies.writes()?;
    fleet.controller().restart(&[])?;
    // One edit shows that the new process is at work.
    hub.update("secrets", "case-0", "author", |it| {
        it["data"]["last"] = "".into()
    });
    copies.await_field("secret", "case-0", "/data/last", "");
    let written = copies
        .settled_writes(calm, &["nodes/status"])?
        .since(&before);
    for (_, kind, plural) in KINDS {
        let count: u64 = ["APPLY", "PATCH", "PUT", "POST"]
            .map(|verb| written.count(plural, verb))
            .iter()
            .sum();
        ensure!(count == u64::from(kind == "Secret"), "{written:?}");
    }

    hub.run(&["delete", "gadgets", "--all"])?;
    eventually("their copies go", || {
        flotilla_e2e::holds!(copies.list("gadgets")?.is_empty())
    });
    Ok(())
}
