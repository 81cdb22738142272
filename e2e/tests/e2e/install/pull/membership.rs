//! Joining, rotating the token, changing the mode and leaving.

use anyhow::{Result, ensure};
use flotilla_e2e::{eventually, holds};
use flotilla_sandbox::Process;
use serde_json::json;

use super::setup::{PULLED, Setup};
use crate::shared::deletion::is_unmarked;

pub(super) fn joining_installs_the_agent(setup: &Setup) -> Result<()> {
    let (hub, member) = (setup.fleet.hub(), setup.fleet.member(PULLED));
    let refused = setup.join("--agent-image=mine:1")?.failure()?;
    ensure!(refused.contains("need --mode pull"), "{refused}");
    let rehearsed = setup.join("--mode=pull --dry-run")?.success()?;
    ensure!(rehearsed.contains("Would create Deployment"), "{rehearsed}");
    hub.absent("cluster", PULLED)?;
    member.absent("namespace", "flotilla-system")?;

    setup.join("--mode=pull --agent-image=mine:1")?.success()?;
    setup.await_ready(&["Unknown", "No agent has reported"]);
    hub.ns("karmada-cluster").absent("secret", PULLED)?;
    setup.mount()
}

pub(super) fn joining_again_rotates_the_token(setup: &Setup) -> Result<()> {
    std::fs::copy(setup.path("hub"), setup.path("revoked"))?;
    let flags = format!("--agent-kubeconfig={} --print-manifests", setup.path("hub"));
    let manifests = setup
        .flotilla(&format!("join {PULLED} {flags}"))?
        .success()?;
    setup.note_token("hub")?;
    let member = setup.fleet.member(PULLED);
    let accepted = member
        .output(&["apply", "--dry-run=server", "--filename=-"], &manifests)?
        .success()?;
    ensure!(
        accepted.contains("deployment.apps/flotilla-agent"),
        "{accepted}"
    );
    ensure!(
        setup
            .fleet
            .hub()
            .ns("karmada-es-cluster2")
            .list("secrets")?
            .len()
            == 1
    );
    eventually("the running agent has taken up the new token", || {
        holds!(setup.agent_log()?.matches("connected to the hub").count() >= 2)
    });
    Ok(())
}

pub(super) fn a_change_of_mode_keeps_the_copies_and_revokes_the_other_token(
    setup: &Setup,
) -> Result<Process> {
    let (hub, member) = (setup.fleet.hub(), setup.fleet.member(PULLED));
    let uid = setup.app.uid_in(PULLED)?;
    let follows = |image: &str| {
        setup.app.set_image(image)?;
        eventually("the change has arrived", || {
            holds!(setup.app.image_in(PULLED)? == image)
        });
        holds!(setup.app.uid_in(PULLED)? == uid)
    };
    setup.join("--mode=push")?.success()?;
    member
        .ns("flotilla-system")
        .absent("deploy", "flotilla-agent")?;
    ensure!(hub.ns("karmada-es-cluster2").list("secrets")?.is_empty());
    follows("app:4")?;

    setup.join("--mode=pull")?.success()?;
    hub.ns("karmada-cluster").absent("secret", PULLED)?;
    ensure!(member.ns("karmada-cluster").list("secrets")?.is_empty());
    setup.mount()?;
    let agent = setup.start_agent(&["--leader-elect=false"])?;
    follows("app:5")?;
    Ok(agent)
}

pub(super) fn leaving_releases_the_copies_and_revokes_the_agent(setup: &Setup) -> Result<()> {
    let (hub, member) = (setup.fleet.hub(), setup.fleet.member(PULLED));
    let uid = setup.app.uid_in(PULLED)?;
    let line = format!(
        "unjoin {PULLED} --keep --cluster-kubeconfig={}",
        member.kubeconfig()
    );
    setup.flotilla(&line)?.success()?;
    let copy = setup.app.copy(PULLED)?;
    is_unmarked(&copy)?;
    ensure!(copy["metadata"]["uid"] == uid);
    hub.absent("clusterrolebinding", "flotilla-agent:cluster2")?;
    member.absent("clusterrolebinding", "flotilla-agent")?;
    member
        .ns("flotilla-system")
        .absent("deploy", "flotilla-agent")?;

    // A cluster whose agent never comes holds up neither its deletion nor an uninstall.
    let work = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"name": "held", "finalizers": ["karmada.io/execution-controller"]}, "spec": {},
    });
    for name in ["deleted", "uninstalled"] {
        setup
            .flotilla(&format!(
                "join {name} --mode=pull --agent-kubeconfig={}",
                setup.path(name)
            ))?
            .success()?;
        hub.ns(&format!("karmada-es-{name}"))
            .apply(&work.to_string())?;
        hub.await_field(
            "cluster",
            name,
            "/metadata/finalizers/0",
            "karmada.io/cluster-controller",
        );
    }
    hub.run(&["delete", "cluster", "deleted", "--timeout=90s"])?;
    eventually("its Work is gone", || {
        hub.ns("karmada-es-deleted").absent("work", "held")
    });
    setup.flotilla("uninstall")?.success()?;
    for kind in [
        "clusterroles",
        "clusterrolebindings",
        "roles",
        "rolebindings",
    ] {
        let left = hub.list_labelled(kind, "app.kubernetes.io/managed-by=flotilla")?;
        ensure!(left.is_empty(), "{left:?}");
    }
    Ok(())
}
