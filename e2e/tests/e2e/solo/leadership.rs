//! Several controller processes on one hub.

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{App, Controller, Fleet, eventually, holds};
use serde_json::{Value, json};

use super::quiet::{ALL, maps, maps_in, policy_for_maps};

const ELECTED: &[&str] = &["--leader-elect=true"];

fn lease(fleet: &Fleet) -> Result<Value> {
    let leases = fleet.hub().ns("karmada-system").list("leases")?;
    leases.into_iter().next().context("there is no Lease")
}

fn await_log(controller: &Controller, earlier: &str, words: &str) {
    eventually(words, || {
        holds!(controller.log_since(earlier)?.contains(words))
    });
}

/// The fleet's controller leading, and a second one standing by.
fn pair(fleet: &Fleet) -> Result<Controller> {
    fleet
        .hub()
        .ns("karmada-system")
        .run(&["delete", "leases", "--all"])?;
    let earlier = fleet.controller().log()?;
    fleet.controller().restart(ELECTED)?;
    await_log(fleet.controller(), &earlier, "leading as");
    let standby = fleet.start_controller(ELECTED)?;
    await_log(&standby, "", "standing by");
    assert_eq!(standby.metrics()?.sum("flotilla_leader", &[]), Some(0.0));
    Ok(standby)
}

#[test]
fn killing_the_leader_in_a_burst_loses_and_duplicates_nothing() -> Result<()> {
    const COUNT: usize = 20;
    let fleet = Fleet::exclusive();
    let _standby = pair(&fleet)?;
    let app = App::new(&fleet, "burst")?;
    app.apply(&maps(COUNT))?;
    // The burst cannot end before the leader does.
    fleet.member("cluster3").freeze()?;
    app.apply(&[policy_for_maps(&app, ALL)])?;
    let early = eventually("the burst is under way", || {
        let found = app.member("cluster1").list_labelled("cm", "map=yes")?;
        ensure!(!found.is_empty());
        Ok(found)
    });
    fleet.controller().kill();
    fleet.member("cluster3").thaw()?;

    for (cluster, _) in ALL {
        eventually("the rest has arrived", || maps_in(&app, cluster, COUNT));
    }
    let uids = maps_in(&app, "cluster1", COUNT)?;
    assert!(
        early
            .iter()
            .all(|copy| uids.contains(&copy["metadata"]["uid"]))
    );
    let works = fleet.hub().list("works")?;
    assert_eq!(
        works
            .iter()
            .filter(|work| work["spec"]["flotilla"]["template"]["namespace"] == *app.namespace)
            .count(),
        3 * COUNT
    );
    assert_eq!(app.hub().list("rb")?.len(), COUNT);
    Ok(())
}

#[test]
fn sigterm_hands_the_lease_over_and_a_leader_that_loses_it_stops_writing() -> Result<()> {
    let fleet = Fleet::exclusive();
    let second = pair(&fleet)?;
    let first = lease(&fleet)?["spec"]["holderIdentity"].take();
    assert!(fleet.controller().terminate()?.success());
    assert_ne!(
        lease(&fleet)?["spec"]["holderIdentity"],
        first,
        "it was released, not left to expire"
    );
    let app = App::running(&fleet, "handover", ALL)?;

    let leases = fleet.hub().ns("karmada-system");
    let name = lease(&fleet)?["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    leases.patch(
        "lease",
        &name,
        &json!({"spec": {"holderIdentity": "usurper", "leaseDurationSeconds": 600}}),
    )?;
    await_log(&second, "", "lost the Lease");
    app.scale(8)?;
    leases.await_requests(6, &[("resource", "leases")]);
    assert_eq!(app.binding()?["spec"]["replicas"], 4);
    app.has_split(ALL)?;
    leases.patch("lease", &name, &json!({"spec": {"holderIdentity": null}}))?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2), ("cluster3", 4)]);
    Ok(())
}

#[test]
fn split_processes_behave_as_one() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet
        .controller()
        .restart(&["--controllers=detector,status", "--leader-elect=true"])?;
    let _others = [
        "--controllers=scheduler,cluster",
        "--controllers=binding",
        "--controllers=execution",
    ]
    .map(|roles| fleet.start_controller(&[roles, "--leader-elect=true"]))
    .into_iter()
    .collect::<Result<Vec<_>>>()?;
    let app = App::running(&fleet, "split", ALL)?;
    app.place(&[("cluster1", 1), ("cluster2", 1)])?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2)]);
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    app.hub().delete("deploy", "web")?;
    eventually("nothing is left", || app.is_gone());
    eventually("doctor finds a process for each role", || {
        let printed = fleet.flotilla(&["doctor"])?;
        ensure!(printed.stdout.contains("ok       leader:"), "{printed}");
        Ok(())
    });
    Ok(())
}

#[test]
fn processes_whose_roles_overlap_share_them_out_and_take_over_from_each_other() -> Result<()> {
    let fleet = Fleet::exclusive();
    let leases = fleet.hub().ns("karmada-system");
    leases.run(&["delete", "leases", "--all"])?;
    // As an earlier release leaves it, for a set of roles that no process here has.
    let spec = json!({"holderIdentity": "earlier", "leaseDurationSeconds": 600});
    leases.apply(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "flotilla-status-cluster"}, "spec": spec}).to_string())?;
    let first = fleet.controller();
    first.restart(&["--controllers=binding,execution", "--leader-elect=true"])?;
    await_roles(first, "binding execution");
    let second = fleet.start_controller(ELECTED)?;
    await_roles(&second, "detector scheduler");

    let released = json!({"spec": {"holderIdentity": null}});
    leases.patch("lease", "flotilla-status-cluster", &released)?;
    await_roles(&second, "detector scheduler status cluster");
    let app = App::running(&fleet, "overlap", ALL)?;
    let to_members = [("server", "member")];
    assert_eq!(
        second.metrics()?.sum("flotilla_writes_total", &to_members),
        None
    );

    assert!(first.terminate()?.success());
    await_roles(
        &second,
        "detector scheduler binding execution status cluster",
    );
    app.scale(8)?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2), ("cluster3", 4)]);
    Ok(())
}

#[track_caller]
fn await_roles(controller: &Controller, expected: &str) {
    eventually(&format!("it leads {expected}"), || {
        let metrics = controller.metrics()?;
        let leads =
            |role: &&str| metrics.sum("flotilla_role_leader", &[("role", role)]) == Some(1.0);
        let roles = "detector scheduler binding execution status cluster".split(' ');
        let led = Vec::from_iter(roles.filter(leads)).join(" ");
        ensure!(led == expected, "it leads {led}");
        Ok(())
    });
}
