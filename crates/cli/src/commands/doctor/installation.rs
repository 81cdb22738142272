//! Whether the hub is as `flotilla init` of this version would leave it.

use anyhow::{Context, Result};
use flotilla_api::install;
use flotilla_runtime::{Connection, Kind, Site, Target, Typed};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::{Value, json};

use super::{Check, Finding, Verdict};
use crate::hub::{self, Dispatch};
use crate::{members, workload_controllers};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) async fn check(hub: &Connection) -> Vec<Check> {
    let (server, crds, admission, traces, dispatch) = tokio::join!(
        server(hub),
        crds(hub),
        admission(hub),
        workload_controllers::traces(hub),
        hub::dispatch(hub),
    );
    let controllers = match traces {
        Some(evidence) => (Verdict::Warning, workload_controllers::warning(&evidence)),
        None => (Verdict::Ok, "no sign of any on the hub".to_owned()),
    };
    let dispatch = dispatch.map(|dispatch| match dispatch {
        Dispatch::Running => (Verdict::Ok, "not paused".to_owned()),
        Dispatch::Paused => {
            let message = "no member is written to until `flotilla resume`";
            (Verdict::Warning, message.to_owned())
        }
    });
    vec![
        Check::new(None, "server", server),
        Check::new(None, "crds", crds),
        Check::new(None, "admission", admission),
        Check::new(None, "workload-controllers", Ok(controllers)),
        Check::new(None, "pause", dispatch),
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
        Some(id) => (Verdict::Ok, format!("Kubernetes {version}, hub ID {id}")),
        None => {
            let message = "it has no hub ID: run `flotilla init`, with --hub-id if it had one";
            (Verdict::Failed, message.to_owned())
        }
    })
}

async fn crds(hub: &Connection) -> Result<Finding> {
    let mut tally = Tally::default();
    for crd in install::crds() {
        // A field that the hub has and this version lacks is a difference too.
        let is_same = |live: &Value, wanted: &Value| {
            contains(live, wanted) && {
                let schemas = |spec: &Value| spec["versions"][0]["schema"].clone();
                contains(&schemas(wanted), &schemas(live))
            }
        };
        let kind = CustomResourceDefinition::kind_in("");
        tally.compare(hub, kind, json!(crd), is_same).await?;
    }
    Ok(tally.finding())
}

async fn admission(hub: &Connection) -> Result<Finding> {
    let (policies, bindings) = install::admission();
    let [policy_kind, binding_kind] = hub::admission_kinds();
    let mut tally = Tally::default();
    for policy in policies {
        tally
            .compare(hub, &policy_kind, json!(policy), contains)
            .await?;
    }
    for binding in bindings {
        tally
            .compare(hub, &binding_kind, json!(binding), contains)
            .await?;
    }
    Ok(tally.finding())
}

#[derive(Default)]
struct Tally {
    missing: Vec<String>,
    stale: Vec<String>,
}

impl Tally {
    async fn compare(
        &mut self,
        hub: &Connection,
        kind: &Kind,
        wanted: Value,
        is_same: fn(&Value, &Value) -> bool,
    ) -> Result<()> {
        let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
        let found = hub.find(&Target::new(Site::Hub, kind, "", name)).await?;
        match found.filter(|found| !found.is_terminating()) {
            None => self.missing.push(name.to_owned()),
            Some(found) if is_same(&found.value()?["spec"], &wanted["spec"]) => {}
            Some(_) => self.stale.push(name.to_owned()),
        }
        Ok(())
    }

    fn finding(mut self) -> Finding {
        let list = |names: &mut Vec<String>| {
            names.sort();
            names.dedup();
            members::some_of(&names.iter().map(String::as_str).collect::<Vec<_>>())
        };
        let message = if !self.missing.is_empty() {
            format!(
                "the hub lacks {}: run `flotilla init`",
                list(&mut self.missing)
            )
        } else if !self.stale.is_empty() {
            format!(
                "{} not as in Flotilla {VERSION}: run `flotilla init` of the controller's version",
                list(&mut self.stale)
            )
        } else {
            return (Verdict::Ok, format!("as in Flotilla {VERSION}"));
        };
        (Verdict::Failed, message)
    }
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
