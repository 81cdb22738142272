//! A hub that comes back from a backup.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, eventually, holds, says};

use super::quiet::await_first_counts;
use crate::shared::propagation::ONE_EACH;

const BEHIND: &str = "restored from a backup";

/// The count of the hub's changes that a member has recorded.
fn recorded_count(member: &Kubectl) -> Result<i64> {
    let leases = member.list_labelled("leases", "karmada.io/managed")?;
    let lease = leases.first().context("it has no Lease")?;
    let record = lease["metadata"]["annotations"]["flotilla.dev/epoch"].as_str();
    let parts = record.and_then(|it| it.split_once('/'));
    Ok(parts.context("its Lease has no count")?.1.parse()?)
}

#[test]
fn a_restored_hub_changes_nothing_in_any_member_until_a_person_accepts_it() -> Result<()> {
    let fleet = Fleet::exclusive();
    let updated = App::running(&fleet, "restore", ONE_EACH)?;
    let (deleted, created) = (updated.sibling("deleted"), updated.sibling("created"));
    let third = &[("cluster3", 1)];
    deleted.apply(&[deleted.policy(third), deleted.deployment(1)])?;
    deleted.await_split(third);
    deleted.await_condition("FullyApplied", "True", "");
    // The fleet has only just started, and the counts in the backup are compared below.
    await_first_counts(&fleet);
    fleet.hub().settled_writes(Duration::from_secs(1), &[])?;
    let snapshot = fleet.snapshot_hub()?;
    let clusters = fleet.hub().list("clusters")?;

    deleted.hub().delete("deploy", "deleted")?;
    updated.set_image("app:2")?;
    created.apply(&[created.policy(ONE_EACH), created.deployment(2)])?;
    let is_as_it_was = || {
        ensure!(
            updated.image_in("cluster1")? == "app:2" && updated.image_in("cluster2")? == "app:2"
        );
        created.has_split(ONE_EACH)?;
        deleted.has_split(&[])
    };
    eventually("the changes have arrived", is_as_it_was);
    for (member, cluster) in fleet.members().iter().zip(&clusters) {
        let backed_up = cluster["status"]["flotilla"]["epoch"]["number"].as_i64();
        let backed_up = backed_up.context("the backup has no count")?;
        eventually("the member has counted them", || {
            holds!(recorded_count(member)? > backed_up)
        });
    }
    fleet.hub().settled_writes(Duration::from_secs(1), &[])?;

    // First under the controller that saw the later state, then under one that never did.
    fleet.restore_hub(&snapshot)?;
    for member in fleet.members() {
        eventually("the Cluster says so", || {
            says(
                &fleet.hub().object("cluster", member.name())?,
                "HubBehind",
                "True",
                "accept",
            )
        });
    }
    updated.await_withheld("cluster1", 1, BEHIND);
    is_as_it_was()?;
    fleet.controller().restart(&[])?;
    updated.await_condition("FullyApplied", "False", BEHIND);
    fleet.flotilla(&["resume"])?;
    // An edit that is answered shows that the new process has come to the Works since.
    updated.scale(4)?;
    updated.await_withheld("cluster1", 2, BEHIND);
    fleet.controller().wait_until_idle()?;
    is_as_it_was()?;

    fleet
        .flotilla(&["resume", "--accept-hub-version"])?
        .success()?;
    eventually("the hub's version is back", || {
        holds!(updated.image_in("cluster1")? == "app:1")
    });
    deleted.await_split(third);
    let strays = fleet
        .flotilla(&["deletions", "strays", "cluster1"])?
        .success()?;
    let strays: Vec<_> = strays
        .lines()
        .filter(|row| row.contains(&created.namespace))
        .collect();
    assert!(
        matches!(strays[..], [only] if only.ends_with("created")),
        "{strays:?}"
    );
    created.has_split(ONE_EACH)
}

#[test]
fn pause_stops_every_write_to_members_until_resume() -> Result<()> {
    let fleet = Fleet::exclusive();
    let scaled = App::running(&fleet, "pause", ONE_EACH)?;
    let deleted = scaled.sibling("deleted");
    deleted.apply(&[deleted.policy(ONE_EACH), deleted.deployment(2)])?;
    deleted.await_split(ONE_EACH);

    fleet.flotilla(&["pause"])?.success()?;
    // The controller learns of the pause and of the edit by different watches.
    (fleet.hub()).await_condition("cluster", "cluster1", "Delivering", &["False Paused"]);
    scaled.scale(4)?;
    scaled.await_condition("FullyApplied", "False", "flotilla resume");
    fleet.controller().kill();
    fleet.flotilla(&["resume"])?.success()?;
    deleted.hub().delete("deploy", "deleted")?;
    fleet.controller().restart(&["--paused"])?;
    scaled.scale(6)?;
    scaled.await_withheld("cluster1", 3, "paused");
    fleet.controller().wait_until_idle()?;
    scaled
        .has_split(ONE_EACH)
        .and(deleted.has_split(ONE_EACH))?;

    fleet.flotilla(&["resume"])?.success()?;
    scaled.await_split(&[("cluster1", 3), ("cluster2", 3)]);
    eventually("nothing is left", || deleted.is_gone());
    Ok(())
}
