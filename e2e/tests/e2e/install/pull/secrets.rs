//! The agent may read little, and no failure, command or log shows a secret.

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{eventually, says};
use serde_json::json;

use super::setup::{BOTH, PLANTED, PLANTED_BASE64, PULLED, Setup, secret};

pub(super) fn the_agent_is_refused_all_but_its_own(setup: &Setup) -> Result<()> {
    let work = setup.app.work_in(PULLED)?;
    let work = work["metadata"]["name"].as_str().context("no name")?;
    let own = "--namespace=karmada-es-cluster2";
    setup
        .as_agent("hub", &["get", "work", work, own])?
        .success()?;
    for line in [
        "get works --namespace=karmada-es-cluster1".to_owned(),
        format!("get work {work} --namespace=karmada-es-cluster1"),
        "get works --all-namespaces".to_owned(),
        "get secrets --all-namespaces".to_owned(),
        "get secret cluster1 --namespace=karmada-cluster".to_owned(),
        format!("get secret login --namespace={}", setup.app.namespace),
        format!("get secrets {own}"),
        "get cluster cluster1".to_owned(),
        "label cluster cluster2 tier=gold".to_owned(),
        format!("delete work {work} {own}"),
        format!("annotate work {work} {own} flotilla.dev/removal=forged"),
        format!(
            r#"patch work {work} {own} --type=merge --patch={{"spec":{{"suspendDispatching":true}}}}"#
        ),
        format!(
            r#"patch work {work} {own} --type=merge --patch={{"metadata":{{"finalizers":["a.b/c"]}}}}"#
        ),
    ] {
        let args: Vec<_> = line.split(' ').collect();
        let message = setup.as_agent("hub", &args)?.failure()?;
        ensure!(message.contains("is forbidden"), "{line}: {message}");
    }
    Ok(())
}

/// Of three Secrets, one cannot be overridden, one is refused by the members, and one drifts.
pub(super) fn failures_and_commands_have_their_say_about_a_secret(setup: &Setup) -> Result<()> {
    let not_json = json!({"fieldPath": "/data/password", "json": [{"subPath": "/a", "operator": "add", "value": 1}]});
    let retyped =
        json!({"path": "/type", "operator": "replace", "value": "kubernetes.io/dockerconfigjson"});
    let cases = [
        ("unread", "password", json!({"fieldOverrider": [not_json]})),
        (
            "refused",
            ".dockerconfigjson",
            json!({"plaintext": [retyped]}),
        ),
    ];
    let mut objects = Vec::new();
    for (name, key, overriders) in cases {
        let mut policy = setup.app.sibling(name).policy_for("v1", "Secret", BOTH);
        policy["spec"]["dependentOverrides"] = json!([name]);
        let changes = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": name},
            "spec": {"resourceSelectors": policy["spec"]["resourceSelectors"], "overrideRules": [{"overriders": overriders}]},
        });
        objects.extend([changes, policy, secret(name, key)]);
    }
    let mut watching = setup
        .app
        .sibling("drifted")
        .policy_for("v1", "Secret", BOTH);
    watching["spec"]["flotilla"] = json!({"drift": "Report"});
    objects.extend([watching, secret("drifted", "password")]);
    setup.app.apply(&objects)?;
    let hub = setup.app.hub();
    hub.await_condition(
        "rb",
        "unread-secret",
        "Rendered",
        &["False", "/data/password"],
    );
    eventually("both members have refused it", || {
        let works = setup.app.sibling("refused").works()?;
        ensure!(works.len() == 2);
        works
            .iter()
            .try_for_each(|work| says(work, "Applied", "False", ".dockerconfigjson"))
    });

    let namespace = &setup.app.namespace;
    hub.await_condition("rb", "drifted-secret", "FullyApplied", &["True"]);
    let drift = json!({"stringData": {"password": format!("{PLANTED}-drifted")}});
    setup
        .app
        .member(PULLED)
        .patch("secret", "drifted", &drift)?;
    eventually("the agent reports the drift", || {
        let differs = setup.flotilla(&format!("diff secret/drifted -n {namespace} -o json"))?;
        ensure!(differs.stdout.contains("password"), "{differs}");
        Ok(())
    });
    let mut edited = secret("login", "another");
    edited["metadata"]["namespace"] = json!(namespace);
    let file = setup
        .fleet
        .scratch()
        .write("edited.json", &edited.to_string())?;
    let push = setup.fleet.member("cluster1").kubeconfig();
    for line in [
        format!("join cluster1 --cluster-kubeconfig={push} --dry-run"),
        "deletions list".to_owned(),
        format!("explain secret/unread -n {namespace}"),
        format!("explain secret/refused -n {namespace} -o json"),
        format!("explain deploy/web -n {namespace}"),
        "explain cluster/cluster1".to_owned(),
        "unjoin cluster1 --keep --dry-run".to_owned(),
        format!("plan -f {file}"),
        format!("plan -f {file} -o json"),
        format!("get secrets -n {namespace} -o yaml"),
        format!("diff secret/drifted -n {namespace}"),
        format!("status -n {namespace} -o json"),
        "doctor -o json".to_owned(),
    ] {
        let output = setup.flotilla(&line)?;
        ensure!(!output.stderr.contains("Usage:"), "{output}");
    }
    Ok(())
}

pub(super) fn nothing_planted_was_told(setup: &Setup) -> Result<()> {
    let hub = setup.fleet.hub();
    let template = "--template={{.data.token | base64decode}}";
    let push = hub
        .ns("karmada-cluster")
        .run(&["get", "secret", "cluster1", template])?;
    let mut told = vec![
        (
            "the controller's log".to_owned(),
            setup.fleet.controller().log()?,
        ),
        ("the agent's log".to_owned(), setup.agent_log()?),
        (
            "the commands' output".to_owned(),
            setup.printed.borrow().clone(),
        ),
    ];
    for kind in ["events", "clusters", "rb", "pp", "op", "works"] {
        let mut objects = hub.list(kind)?;
        if kind == "works" {
            ensure!(
                json!(objects).to_string().contains(PLANTED_BASE64),
                "the search finds nothing"
            );
            for work in &mut objects {
                work["spec"]["workload"].take();
            }
        }
        told.push((kind.to_owned(), json!(objects).to_string()));
    }
    let mut secrets = setup.tokens.borrow().clone();
    secrets.extend([push, PLANTED.into(), PLANTED_BASE64.into()]);
    for (place, text) in told {
        for secret in &secrets {
            let line = text.lines().find(|line| line.contains(secret.as_str()));
            ensure!(line.is_none(), "a secret is in {place}: {line:?}");
        }
    }
    Ok(())
}
