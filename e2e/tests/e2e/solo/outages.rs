//! Servers that go away, hang, or change their credentials.

mod proof;
mod silence;

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Relay, eventually, holds, says, soak};
use flotilla_sandbox::Port;
use serde_json::{Value, json};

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

/// A member that the hub dials at a port where nothing listens. To the hub it is dead, at none of
/// the cost of a restart.
pub(super) struct CutOff<'a> {
    fleet: &'a Fleet,
    cluster: &'a str,
    endpoint: Value,
    _port: Port,
}

impl<'a> CutOff<'a> {
    pub(super) fn new(fleet: &'a Fleet, cluster: &'a str) -> Result<Self> {
        let endpoint = fleet.hub().object("cluster", cluster)?["spec"]["apiEndpoint"].take();
        let port = Port::reserve()?;
        set_endpoint(fleet, cluster, json!(format!("https://{}", port.address())))?;
        Ok(Self {
            fleet,
            cluster,
            endpoint,
            _port: port,
        })
    }

    pub(super) fn reconnect(self) -> Result<()> {
        set_endpoint(self.fleet, self.cluster, self.endpoint)
    }
}

fn set_endpoint(fleet: &Fleet, cluster: &str, url: Value) -> Result<()> {
    (fleet.hub()).patch("cluster", cluster, &json!({"spec": {"apiEndpoint": url}}))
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
    let mut warnings = lines_with(&log, &["WARN", "ERROR"]);
    // A hub that is starved of CPU is rightly told of. GOAWAY is an answer, and comes at once.
    warnings.retain(|line| !line.contains("no answer in time"));
    assert_eq!(warnings, [""; 0]);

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
    let policy = policy_for_maps(&crowd, &[("cluster1", 1), ("cluster3", 1)]);
    crowd.apply(&[vec![policy], maps(20)].concat())?;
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
        app.has_split(ALL)?;
        ready(4)
    });
    Ok(())
}

/// For an app that runs as [`ALL`] says. It spoils the fleet, so it is a step of another test that
/// does.
pub(super) fn a_member_with_a_new_ca_or_a_new_token_is_served_again(app: &App<'_>) -> Result<()> {
    let fleet = app.fleet;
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
    set_endpoint(
        &fleet,
        "cluster1",
        json!(format!("https://{}", relay.address)),
    )?;
    let one = &[("cluster1", 1)];
    let app = App::running(&fleet, "half-open", one)?;
    relay.go_silent();
    app.member("cluster1")
        .run(&["scale", "deploy/web", "--replicas=7"])?;
    app.await_split(one);
    set_endpoint(&fleet, "cluster1", endpoint)
}
