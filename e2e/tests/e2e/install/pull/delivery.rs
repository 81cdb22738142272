//! Workloads arrive and leave through the agent as they do in a Push member.

use anyhow::{Result, ensure};
use flotilla_e2e::{eventually, holds};
use serde_json::json;

use super::setup::{BOTH, PLANTED_BASE64, PULLED, Setup, secret};

pub(super) fn one_policy_spans_both(setup: &Setup) -> Result<()> {
    let app = &setup.app;
    setup.await_ready(&["True"]);
    // As after a join that had no kubeconfig for the member.
    let hub = setup.fleet.hub();
    let id = hub.object("cluster", PULLED)?["spec"]["id"].take();
    hub.patch("cluster", PULLED, &json!({"spec": {"id": null}}))?;
    hub.await_field("cluster", PULLED, "/spec/id", id);
    let (mut policy, mut deployment) = (app.policy(BOTH), app.deployment(3));
    policy["spec"]["propagateDeps"] = true.into();
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "login"}}]);
    app.apply(&[policy, secret("login", "password"), deployment])?;
    app.await_split(BOTH);
    app.hub()
        .await_field("deploy", "web", "/status/readyReplicas", 3);
    for (cluster, _) in BOTH {
        let planted = format!("{PLANTED_BASE64}ZQ==");
        app.member(cluster)
            .await_field("secret", "login", "/data/password", planted);
    }
    app.member(PULLED)
        .run(&["scale", "deploy", "web", "--replicas=0"])?;
    app.await_split(BOTH);
    eventually("the agent reports the member's capacity", || {
        holds!(
            setup.fleet.hub().object("cluster", PULLED)?["status"]["nodeSummary"]["readyNum"]
                .is_number()
        )
    });
    eventually("get and doctor go by what the agent reports", || {
        let got = setup.flotilla(&format!("get deploy -n {} -C {PULLED}", app.namespace))?;
        let words: Vec<&str> = got.stdout.split_whitespace().collect();
        ensure!(
            words.ends_with(&["WORK-REPORTS", PULLED, "web", "2/2", "Healthy"]),
            "{got}"
        );
        let checked = setup.flotilla("doctor")?;
        ensure!(checked.stdout.contains("ok       agent:"), "{checked}");
        Ok(())
    });
    let log = setup.agent_log()?;
    ensure!(!log.contains("forbidden"), "{log}");
    Ok(())
}

pub(super) fn a_drain_empties_it_through_the_agent(setup: &Setup) -> Result<()> {
    let app = &setup.app;
    app.edit_policy(json!({"flotilla": {"failbackAfterSeconds": 1}}))?;
    setup
        .flotilla(&format!("drain {PULLED} --timeout=90s"))?
        .success()?;
    app.has_split(&[("cluster1", 3)])?;
    app.member(PULLED).absent("secret", "login")?;
    setup.flotilla(&format!("uncordon {PULLED}"))?.success()?;
    app.await_split(BOTH);
    app.fleet
        .await_copies(&app.namespace, "secret", "login", &["cluster1", PULLED]);
    Ok(())
}
