//! Hubs and members that serve different versions of a kind.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Webhook, eventually};
use serde_json::{Value, json};

use crate::shared::intact::{custom, definition, open_schema, policy};

const OLD: &str = "intact.example/v1alpha1";
const NEW: &str = "intact.example/v1";

/// `v1` calls `length` what `v1alpha1` calls `size`.
fn rename(object: &mut Value) {
    let (from, to) = match object["apiVersion"] == NEW {
        true => ("size", "length"),
        false => ("length", "size"),
    };
    object["spec"] = json!({to: object["spec"][from]});
}

#[test]
fn a_template_is_read_as_its_selector_says_and_sent_in_a_version_that_the_member_serves()
-> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "versions")?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    let converter = Webhook::converting(rename)?;
    let absent = json!({"service": {"namespace": "nowhere", "name": "operator"}});
    let kinds = [
        ("Raft", None, OLD),
        ("Barge", None, NEW),
        ("Ferry", Some(&converter.client_config), NEW),
        ("Tug", Some(&absent), OLD),
    ];
    for (kind, webhook, _) in kinds {
        member.define(&definition(kind, &["v1alpha1"], &open_schema()))?;
        let mut both = definition(kind, &["v1alpha1", "v1"], &open_schema());
        if let Some(config) = webhook {
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
            both["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
        hub.define(&both)?;
    }
    let boats =
        |size: i64| kinds.map(|(kind, ..)| custom(kind, "v1alpha1", "web", &json!({"size": size})));
    let plurals = kinds.map(|(kind, ..)| format!("{}s", kind.to_lowercase()));
    app.apply(&[policy(&kinds.map(|(kind, _, version)| (version, kind)))])?;
    for size in [1, 2] {
        app.apply(&boats(size))?;
        for plural in &plurals {
            member.await_field(plural, "web", "/spec", json!({"size": size}));
        }
    }
    for (kind, _, version) in kinds {
        let binding = format!("web-{}", kind.to_lowercase());
        hub.await_field("rb", &binding, "/spec/resource/apiVersion", version);
        hub.await_condition("rb", &binding, "FullyApplied", &["True"]);
    }

    let file = fleet.scratch().path().join("boats.json");
    std::fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": [boats(7)[0], boats(7)[3]]})
            .to_string(),
    )?;
    let planned = fleet.flotilla(&["plan", "-n", &app.namespace, "-f", &file.to_string_lossy()])?;
    ensure!(planned.stdout.contains("2 to change"), "{planned}");
    for subject in ["rafts/web", "tugs/web"] {
        eventually("explain finds it well", || {
            fleet
                .flotilla(&["explain", subject, "-n", &app.namespace])?
                .success()
        });
    }

    hub.run(&[
        "delete",
        "tugs.v1alpha1.intact.example/web",
        "rafts/web",
        "barges/web",
        "ferrys/web",
    ])?;
    for plural in &plurals {
        eventually("its copy goes", || member.absent(plural, "web"));
    }
    let names = plurals.map(|plural| format!("crd/{plural}.intact.example"));
    for cluster in [hub, member] {
        cluster.run(&[&["delete"][..], &names.each_ref().map(String::as_str)].concat())?;
    }
    Ok(())
}
