//! Whether the hub is as `flotilla init` of this version would leave it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use flotilla_api::{install, text};
use flotilla_client::Connection;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::{Value, json};

use super::check::{Check, Finding, failed, ok, warning};
use crate::builtin::{Manifest, manifests};
use crate::{hub, objects, workload_controllers};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) async fn check(hub: &Connection) -> Vec<Check> {
    let (server, crds, admission, traces, is_paused) = tokio::join!(
        server(hub),
        crds(hub),
        admission(hub),
        workload_controllers::look(hub),
        hub::is_paused(hub),
    );
    let controllers = traces.map_or_else(|| ok("no sign of any on the hub"), warning);
    let pause = is_paused.map(|is_paused| match is_paused {
        true => warning("no member is written to until `flotilla resume`"),
        false => ok("not paused"),
    });
    vec![
        Check::new(None, "server", server),
        Check::new(None, "crds", crds),
        Check::new(None, "admission", admission),
        Check::new(None, "workload-controllers", Ok(controllers)),
        Check::new(None, "pause", pause),
    ]
}

pub(super) async fn version(server: &Connection) -> Result<String> {
    let info: Info = serde_json::from_slice(&server.get("/version").await?)
        .context("its /version is not that of a Kubernetes API server")?;
    Ok(info.git_version)
}

async fn server(hub: &Connection) -> Result<Finding> {
    let version = version(hub).await?;
    Ok(match hub::id(hub).await? {
        Some(id) => ok(format!("Kubernetes {version}, hub ID {id}")),
        None => failed("it has no hub ID: run `flotilla init`, with --hub-id if it had one"),
    })
}

async fn crds(hub: &Connection) -> Result<Finding> {
    // A field that the hub has and this version lacks is a difference too.
    let is_same = |live: &Value, wanted: &Value| {
        let schema = |spec: &Value| spec["versions"][0]["schema"].clone();
        contains(live, wanted) && contains(&schema(wanted), &schema(live))
    };
    compare(hub, manifests(&install::crds()), is_same).await
}

async fn admission(hub: &Connection) -> Result<Finding> {
    let (policies, bindings) = install::admission();
    let wanted = [manifests(&policies), manifests(&bindings)].concat();
    compare(hub, wanted, contains).await
}

/// `is_same` gets the spec that the hub has, and the one that it should have.
async fn compare(
    hub: &Connection,
    wanted: Vec<Manifest>,
    is_same: fn(&Value, &Value) -> bool,
) -> Result<Finding> {
    let (mut missing, mut stale) = (BTreeSet::new(), BTreeSet::new());
    for (target, body) in wanted {
        let found = objects::find(hub, &target).await?;
        match found.filter(|it| !it.is_terminating()) {
            None => missing.insert(target.name),
            Some(found) if is_same(&found.value()?["spec"], &body["spec"]) => continue,
            Some(_) => stale.insert(target.name),
        };
    }
    Ok(match [missing, stale].map(|names| text::list(names, 5)) {
        [missing, _] if !missing.is_empty() => {
            failed(format!("the hub lacks {missing}: run `flotilla init`"))
        }
        [_, stale] if !stale.is_empty() => failed(format!(
            "{stale} not as in Flotilla {VERSION}: run `flotilla init` of the controller's version"
        )),
        _ => ok(format!("as in Flotilla {VERSION}")),
    })
}

/// Whether `live` is `wanted`, but for what a server fills in and the zero values that it drops.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| contains(&live[key], it)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        (Value::Number(live), Value::Number(wanted)) => live.as_f64() == wanted.as_f64(),
        (Value::Null, _) => [json!(null), json!(false), json!(""), json!([])].contains(wanted),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_defaults_are_no_difference_and_a_changed_rule_is_one() {
        let wanted = json!({"rules": [{"max": 1.0, "nullable": false}]});
        assert!(contains(
            &json!({"rules": [{"max": 1, "scope": "*"}]}),
            &wanted
        ));
        for rules in [json!([{"max": 2}]), json!([{}]), json!([]), json!(null)] {
            assert!(!contains(&json!({"rules": rules}), &wanted), "{rules}");
        }
    }
}
