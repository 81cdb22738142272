//! An agent that falls silent, and a hub that goes away and comes back from a backup.

use anyhow::{Result, ensure};
use flotilla_e2e::{eventually, get_from, holds, says};
use flotilla_sandbox::Process;

use super::setup::{PULLED, Setup};

pub(super) fn a_silent_agent_is_noticed_and_a_pause_waits_for_it(setup: &Setup) -> Result<Process> {
    let app = &setup.app;
    setup.shorten_lease()?;
    app.hub()
        .await_field("deploy", "web", "/status/readyReplicas", 1);
    setup.flotilla("pause")?.success()?;
    app.set_image("app:2")?;
    let agent = setup.start_agent(&["--leader-elect=false"])?;
    setup.await_ready(&["True"]);
    eventually("the agent says that it is paused", || {
        says(&app.work_in(PULLED)?, "Applied", "False", "paused")
    });
    ensure!(app.image_in(PULLED)? == "app:1");
    setup.flotilla("resume")?.success()?;
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    ensure!(app.image_in(PULLED)? == "app:2");
    Ok(agent)
}

pub(super) fn an_outage_and_a_restore_of_the_hub_change_nothing(setup: &Setup) -> Result<Process> {
    let (fleet, app) = (setup.fleet, &setup.app);
    let snapshot = fleet.snapshot_hub()?;
    let mut agent = setup.start_agent(&["--leader-elect=false"])?;
    app.set_image("app:3")?;
    eventually("the change has arrived", || {
        holds!(app.image_in(PULLED)? == "app:3")
    });
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    let pods = setup.pods()?;
    ensure!(pods.len() == 2, "{pods:?}");

    let leads = |value: u8| {
        let line = format!("flotilla_leader {value}\n");
        holds!(get_from(&setup.port, "/metrics")?.contains(&line))
    };
    eventually("the agent leads", || leads(1));
    fleet.hub().kill();
    eventually("it no longer says so", || leads(0));
    ensure!(get_from(&setup.port, "/readyz").is_err());
    agent.kill()?;
    let earlier = setup.agent_log()?.len();
    let mut agent = setup.start_agent(&["--leader-elect=false"])?;
    eventually("the new agent waits for the hub", || {
        holds!(setup.agent_log()?[earlier..].contains("cannot reach the hub"))
    });
    agent.check()?;
    ensure!(setup.pods()? == pods);

    fleet.restore_hub(&snapshot)?;
    eventually("the agent finds the hub behind", || {
        says(
            &app.work_in(PULLED)?,
            "Applied",
            "False",
            "restored from a backup",
        )
    });
    ensure!(setup.pods()? == pods && app.image_in(PULLED)? == "app:3");
    eventually("the hub's version is accepted", || {
        setup.flotilla("resume --accept-hub-version")?.success()?;
        holds!(app.image_in(PULLED)? == "app:2")
    });
    let message = setup
        .as_agent("revoked", &["get", "--raw=/apis"])?
        .failure()?;
    ensure!(message.contains("must be logged in"), "{message}");
    Ok(agent)
}
