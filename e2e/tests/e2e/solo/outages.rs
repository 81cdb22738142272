//! Servers that go away, hang, or change their credentials.

mod proof;
mod silence;

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Relay, eventually, holds, says, soak};
use serde_json::json;

use super::quiet::{ALL, maps, maps_in, policy_for_maps};

const DOUBLED: &[(&str, i64)] = &[("cluster1", 2), ("cluster2", 2), ("cluster3", 4)];
const QUICK_PROBES: &[&str] = &[
    "--cluster-status-update-frequency=1s",
    "--cluster-failure-threshold=2s",
    "--cluster-success-threshold=1s",
];

fn lines_with<'a>(log: &'a str, words: &[&str]) -> Vec<&'a str> {
    log.lines()
        .filter(|line| words.iter().any(|word| line.contains(word)))
        .collect()
}

#[test]
fn a_hub_outage_costs_two_log_lines_and_no_copy() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet
        .hub()
        .ns("karmada-system")
        .run(&["delete", "leases", "--all"])?;
    fleet.controller().restart(&["--leader-elect=true"])?;
    let app = App::running(&fleet, "hub-outage", ALL)?;
    let (uid, earlier) = (app.uid_in("cluster1")?, fleet.controller().log()?);
    fleet.hub().kill();
    // The outage must outlast the Lease, whose loss could cost a third line.
    std::thread::sleep(Duration::from_secs(11));
    app.has_split(ALL)?;
    fleet.hub().start()?;
    app.scale(8)?;
    app.await_split(DOUBLED);

    assert_eq!(app.uid_in("cluster1")?, uid);
    let log = fleet.controller().log_since(&earlier)?;
    let told = lines_with(&log, &["WARN", "ERROR", "is back"]);
    assert!(
        matches!(told[..], [gone, back] if gone.contains("cannot reach the hub") && back.contains("the hub is back")),
        "{log}"
    );
    Ok(())
}

#[test]
fn goaway_is_routine_and_a_short_soak_under_it_converges() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.hub().restart(&["--goaway-chance=0.02"])?;
    fleet.controller().restart(&soak::CONTROLLER_ARGS)?;
    let earlier = fleet.controller().log()?;
    let app = App::new(&fleet, "goaway")?;
    app.apply(&[vec![policy_for_maps(&app, ALL)], maps(20)].concat())?;
    eventually("all are applied", || {
        let bindings = app.hub().list("rb")?;
        ensure!(bindings.len() == 20);
        bindings
            .iter()
            .try_for_each(|binding| says(binding, "FullyApplied", "True", ""))
    });
    let log = fleet.controller().log_since(&earlier)?;
    assert_eq!(lines_with(&log, &["WARN", "ERROR"]), [""; 0]);

    let tally = soak::soak(&fleet, Duration::ZERO, 1)?;
    assert!(
        tally.deletions_seen > 0 && tally.hub_restarts > 0,
        "{tally}"
    );
    Ok(())
}

/// The commands give up on a frozen member at their own timeout, and still show the others.
fn is_shown_as_unknown(app: &App<'_>, cluster: &str) {
    let (fleet, namespace) = (app.fleet, app.namespace.as_str());
    eventually("get shows the others", || {
        let printed = fleet.flotilla(&["get", "deploy", "-n", namespace, "--timeout=2s"])?;
        let rows = [
            format!("{cluster}   <unknown>"),
            "cluster1   web".to_owned(),
        ];
        let cause = format!("{cluster} is unknown: no answer within 2s");
        let is_told = printed.code == Some(1) && printed.stderr.contains(&cause);
        ensure!(
            is_told && rows.iter().all(|row| printed.stdout.contains(row)),
            "{printed}"
        );
        Ok(())
    });
    eventually("doctor and the metric tell of it", || {
        let printed = fleet.flotilla(&["doctor", "-C", cluster, "--timeout=100ms"])?;
        let finding = "unknown  connection: no answer within 100ms";
        ensure!(printed.stdout.contains(finding), "{printed}");
        let metrics = fleet.controller().metrics()?;
        holds!(metrics.sum("flotilla_cluster_ready", &[("cluster", cluster)]) == Some(0.0))
    });
}

/// That it does not even delay them is for the tests of the queue and of a Work's lane to show.
#[test]
fn a_frozen_member_stops_no_other_and_its_replicas_stop_counting() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.controller().restart(QUICK_PROBES)?;
    let app = App::running(&fleet, "frozen", ALL)?;
    fleet.member("cluster3").freeze()?;
    // More than a member has workers, so that every one of the frozen member's hangs.
    let crowd = app.sibling("maps");
    crowd.apply(&[vec![policy_for_maps(&crowd, ALL)], maps(20)].concat())?;
    // Not a change of scale, whose shares would depend on whether the member still counts as Ready.
    app.set_image("app:2")?;
    eventually("the others are served", || {
        maps_in(&crowd, "cluster1", 20)?;
        holds!(app.image_in("cluster2")? == "app:2")
    });
    let ready =
        |count: i64| holds!(app.hub().object("deploy", "web")?["status"]["readyReplicas"] == count);
    eventually("it is not Ready", || {
        says(
            &fleet.hub().object("cluster", "cluster3")?,
            "Ready",
            "False",
            "",
        )
    });
    eventually("only the others count as ready", || ready(2));
    is_shown_as_unknown(&app, "cluster3");

    fleet.member("cluster3").thaw()?;
    eventually("it has caught up", || {
        holds!(app.image_in("cluster3")? == "app:2")?;
        ready(4)
    });
    app.has_split(ALL)
}

#[test]
fn a_member_that_restarts_with_a_new_ca_or_gets_a_new_token_is_served_again() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "rotated", ALL)?;
    let token = || {
        Ok::<_, anyhow::Error>(
            fleet
                .hub()
                .ns("karmada-cluster")
                .object("secret", "cluster1")?["data"]["token"]
                .take(),
        )
    };
    let old = token()?;
    fleet
        .member("cluster1")
        .ns("karmada-cluster")
        .run(&["delete", "secrets", "--all"])?;
    fleet.join("cluster1")?;
    assert_ne!(token()?, old);
    fleet.rotate_serving_ca("cluster2")?;
    fleet.join("cluster2")?;

    app.scale(8)?;
    app.await_split(DOUBLED);
    for cluster in ["cluster1", "cluster2"] {
        app.member(cluster)
            .run(&["scale", "deploy/web", "--replicas=7"])?;
    }
    app.await_split(DOUBLED);
    Ok(())
}

#[test]
fn a_half_open_watch_is_noticed_and_replaced() -> Result<()> {
    let fleet = Fleet::exclusive();
    let endpoint = fleet.hub().object("cluster", "cluster1")?["spec"]["apiEndpoint"].take();
    let relay = Relay::to(
        endpoint
            .as_str()
            .unwrap_or_default()
            .trim_start_matches("https://")
            .trim_end_matches('/'),
    )?;
    let set_endpoint = |url| {
        fleet.hub().patch(
            "cluster",
            "cluster1",
            &json!({"spec": {"apiEndpoint": url}}),
        )
    };
    set_endpoint(json!(format!("https://{}", relay.address)))?;
    let app = App::running(&fleet, "half-open", ALL)?;
    relay.go_silent();
    app.member("cluster1")
        .run(&["scale", "deploy/web", "--replicas=7"])?;
    app.await_split(ALL);
    set_endpoint(endpoint)
}
