//! What the hub's API server accepts and refuses with `crds/` installed and no controller.

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{Fleet, Kubectl, Loan, block_on, eventually};
use kube::api::{Api, DynamicObject, GroupVersionKind, PostParams};
use kube::discovery::{Scope, pinned_kind};
use serde_json::{Value, json};

const CASES: &str = include_str!("../../../data/admission.yaml");
const PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";

fn hub_with_rules() -> Result<Loan> {
    let fleet = Fleet::empty(0);
    let hub = fleet.hub();
    hub.apply_file("crds")?;
    for definition in hub.list("crds")? {
        hub.await_served(definition["metadata"]["name"].as_str().context("no name")?);
    }
    hub.apply(&protected("ConfigMap", "probe"))?;
    // The server loads policies in the background, and this one is created last.
    eventually("the admission policies are enforced", || {
        hub.output(&["delete", "configmap", "probe", "--dry-run=server"], "")?
            .failure()
    });
    Ok(fleet)
}

fn protected(kind: &str, name: &str) -> String {
    let metadata = json!({"name": name, "labels": {PROTECTED: "Always"}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).to_string()
}

/// The server's message if it refuses the case's manifest.
async fn refusal(client: kube::Client, case: &Value) -> Result<Option<String>> {
    let mut object: DynamicObject = serde_json::from_value(case["manifest"].clone())?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?;
    let (resource, capabilities) = pinned_kind(&client, &kind).await?;
    let api: Api<DynamicObject> = match capabilities.scope {
        Scope::Cluster => Api::all_with(client, &resource),
        Scope::Namespaced => Api::namespaced_with(client, "default", &resource),
    };
    let params = PostParams::default();
    let outcome = match case.get("before") {
        Some(before) => {
            object.metadata = api
                .create(&params, &serde_json::from_value(before.clone())?)
                .await?
                .metadata;
            api.replace(
                object.metadata.name.as_deref().context("no name")?,
                &params,
                &object,
            )
            .await
        }
        None => api.create(&params, &object).await,
    };
    match outcome {
        Ok(stored) => {
            let (sent, kept) = (&object.data["spec"], &stored.data["spec"]);
            ensure!(is_kept(sent, kept), "a field was dropped: {kept}");
            Ok(None)
        }
        Err(kube::Error::Api(status)) => Ok(Some(status.message)),
        Err(error) => Err(error.into()),
    }
}

/// The server drops a field that the schema lacks, where it would otherwise pass for accepted.
fn is_kept(sent: &Value, kept: &Value) -> bool {
    match sent {
        Value::Null => true,
        Value::Object(fields) => {
            kept.is_object() && fields.iter().all(|(key, value)| is_kept(value, &kept[key]))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(index, item)| is_kept(item, &kept[index])),
        scalar => scalar == kept,
    }
}

fn check(hub: &Kubectl, case: &Value) -> Result<()> {
    let actual = block_on(refusal(hub.client()?, case))?;
    match (case["refused"].as_str(), actual) {
        (None, None) => Ok(()),
        (Some(expected), Some(message)) if message.contains(expected) => Ok(()),
        (expected, actual) => anyhow::bail!("expected the refusal {expected:?}, got {actual:?}"),
    }
}

/// One test, since installing the rules costs more than trying them.
#[test]
fn the_hub_refuses_the_listed_manifests_and_the_deletion_of_labelled_objects() -> Result<()> {
    let fleet = hub_with_rules()?;
    each_manifest_is_accepted_or_refused_as_listed(&fleet)?;
    labelled_objects_cannot_be_deleted_until_the_label_goes(&fleet)
}

fn each_manifest_is_accepted_or_refused_as_listed(fleet: &Fleet) -> Result<()> {
    let cases: Vec<Value> = serde_saphyr::from_str(CASES)?;
    let failures: Vec<_> = cases
        .iter()
        .filter_map(|case| {
            Some(format!(
                "{}: {:#}",
                case["name"],
                check(&fleet.hub(), case).err()?
            ))
        })
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn labelled_objects_cannot_be_deleted_until_the_label_goes(fleet: &Fleet) -> Result<()> {
    let hub = fleet.hub();
    hub.apply(&protected("ConfigMap", "kept"))?;
    hub.apply(&protected("Namespace", "kept"))?;
    for request in [
        ["delete", "configmap/kept"],
        ["delete", "namespace/kept"],
        ["delete", "--raw=/api/v1/namespaces/default/configmaps"],
    ] {
        let message = hub.output(&request, "")?.failure()?;
        assert!(message.contains(PROTECTED), "{message}");
        assert!(message.contains("This resource is protected"), "{message}");
    }

    hub.run(&["label", "configmap/kept", &format!("{PROTECTED}-")])?;
    hub.delete("configmap", "kept")?;
    hub.absent("configmap", "kept")
}
