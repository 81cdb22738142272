//! Whatever stops delivery shows in `kubectl get clusters`, `doctor` and the shipped alerts.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Controller, Fleet, Metrics, eventually, holds};
use serde_json::json;

use super::lines_with;
use super::proof::behind_a_gateway;

const ONE: &[(&str, i64)] = &[("cluster1", 1)];
const NO_LEADER: &str = "FlotillaHasNoLeader";
const NO_HUB: &str = "FlotillaHubUnreachable";
const NO_ROLE: &str = "FlotillaRoleHasNoLeader";
const NO_WRITES: &str = "FlotillaClusterGetsNoWrites";
const HELD: &str = "FlotillaDeletionsHeld";

#[track_caller]
fn await_metric(
    controller: &Controller,
    name: &str,
    labels: &[(&str, &str)],
    value: f64,
) -> Metrics {
    eventually(&format!("{name} is {value}"), || {
        let metrics = controller.metrics()?;
        holds!(metrics.sum(name, labels) == Some(value)).map(|()| metrics)
    })
}

/// Waits for the word in the table's last column, and returns the scrape that goes with it.
#[track_caller]
fn await_delivery(fleet: &Fleet, word: &str) -> Metrics {
    eventually(&format!("the table says {word}"), || {
        let row = fleet
            .hub()
            .run(&["get", "cluster", "cluster1", "--no-headers"])?;
        ensure!(
            row.contains(" True ") && row.trim_end().ends_with(word),
            "{row}"
        );
        Ok(())
    });
    let (name, labels) = ("flotilla_cluster_delivering", [("cluster", "cluster1")]);
    await_metric(
        fleet.controller(),
        name,
        &labels,
        f64::from(word == "Active"),
    )
}

#[test]
fn a_hub_outage_ends_every_claim_to_lead_fires_the_alerts_and_costs_two_log_lines() -> Result<()> {
    let fleet = Fleet::exclusive();
    let elected = fleet.controller();
    elected.restart(&["--leader-elect=true"])?;
    let app = App::running(&fleet, "hub-outage", ONE)?;
    let unelected = fleet.start_controller(&["--controllers=scheduler"])?;
    let both = [elected, &unelected];
    let well = await_metric(elected, "flotilla_leader", &[], 1.0);
    well.check_alerts(&[], &[NO_LEADER, NO_HUB, NO_ROLE])?;
    let alone = await_metric(&unelected, "flotilla_leader", &[], 1.0);
    alone.check_alerts(&[NO_ROLE], &[NO_LEADER, NO_HUB])?;
    let (uid, earlier) = (app.uid_in("cluster1")?, elected.log()?);

    // A hub that hangs is given up only when a leader's right to write has run out. So the outage
    // outlasts that right, whose loss could cost a third line.
    fleet.hub().freeze()?;
    await_metric(elected, "flotilla_hub_reachable", &[], 0.0);
    fleet.hub().kill();
    for controller in both {
        eventually("it is not ready, and says why", || {
            let answer = controller
                .get("/readyz")
                .unwrap_or_else(|it| it.to_string());
            let is_told = answer.contains("503") && answer.contains("cannot reach the hub");
            ensure!(is_told, "{answer}");
            Ok(())
        });
        let down = await_metric(controller, "flotilla_hub_reachable", &[], 0.0);
        down.check_alerts(&[NO_LEADER, NO_HUB], &[NO_ROLE])?;
        controller.get("/healthz")?;
    }
    eventually("the log tells of it", || {
        holds!(elected.log_since(&earlier)?.contains("waiting for it"))
    });
    app.has_split(ONE)?;

    fleet.hub().start()?;
    for controller in both {
        await_metric(controller, "flotilla_leader", &[], 1.0);
        controller.wait_until_ready()?;
    }
    ensure!(unelected.terminate()?.success());
    app.scale(2)?;
    app.await_split(&[("cluster1", 2)]);
    assert_eq!(app.uid_in("cluster1")?, uid);
    let log = elected.log_since(&earlier)?;
    let told = lines_with(&log, &["WARN", "ERROR", "is back"]);
    assert!(
        matches!(told[..], [gone, back] if gone.contains("cannot reach the hub") && back.contains("the hub is back")),
        "{log}"
    );
    Ok(())
}

#[test]
fn a_ready_member_that_gets_no_writes_shows_in_the_table_in_doctor_and_in_an_alert() -> Result<()> {
    let fleet = Fleet::exclusive();
    await_delivery(&fleet, "Active").check_alerts(&[], &[NO_WRITES])?;
    fleet.flotilla(&["pause"])?.success()?;
    await_delivery(&fleet, "Paused").check_alerts(&[NO_WRITES], &[])?;
    fleet.flotilla(&["resume"])?.success()?;

    behind_a_gateway(&fleet, |gateway| {
        let app = App::running(&fleet, "refused", ONE)?;
        gateway.answer(|method, _| (method != "GET").then(|| (403, "<h1>Blocked</h1>".into())));
        app.scale(2)?;
        await_delivery(&fleet, "WritesRefused").check_alerts(&[NO_WRITES], &[])?;
        let checked = fleet.flotilla(&["doctor", "-C", "cluster1"])?;
        assert!(
            checked.stdout.contains("FAILED   status: gets no writes"),
            "{checked}"
        );

        // One object that is refused does not make a member that takes no writes.
        gateway.answer(|method, path| {
            let is_blocked = method != "GET" && path.contains("/deployments");
            is_blocked.then(|| (403, "<h1>Blocked</h1>".into()))
        });
        await_delivery(&fleet, "Active");
        app.has_split(ONE)
    })
}

#[test]
fn the_alert_for_held_deletions_fires() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "held-alert")?;
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "web"}, "spec": spec});
    let both = &[("cluster1", 1), ("cluster2", 1)];
    app.apply(&[app.policy_for("v1", "PersistentVolumeClaim", both), claim])?;
    app.hub()
        .await_field("pvc", "web", "/status/phase", "Bound");
    fleet.await_copies(&app.namespace, "pvc", "web", &["cluster1", "cluster2"]);
    let name = "flotilla_held_deletions";
    await_metric(fleet.controller(), name, &[], 0.0).check_alerts(&[], &[HELD])?;
    app.place(ONE)?;
    await_metric(fleet.controller(), name, &[], 1.0).check_alerts(&[HELD], &[])?;
    app.hub().delete("pvc", "web")?;
    await_metric(fleet.controller(), name, &[], 0.0);
    Ok(())
}
