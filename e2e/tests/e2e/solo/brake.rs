//! An edit that would empty a cluster.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, condition, eventually, holds, says};

use super::quiet::{maps, maps_in, policy_for_maps};

const LOW_BRAKE: &[&str] = &["--brake-count=5"];
const COUNT: usize = 8;
const HELD: &str = "8 copies";

#[test]
fn removing_all_of_a_clusters_workloads_waits_for_confirmation_and_can_be_undone() -> Result<()> {
    let (both, one) = (&[("cluster1", 1), ("cluster2", 1)], &[("cluster2", 1)]);
    let fleet = Fleet::exclusive();
    fleet.controller().restart(LOW_BRAKE)?;
    let app = App::new(&fleet, "brake")?;
    app.apply(&[vec![policy_for_maps(&app, both)], maps(COUNT)].concat())?;
    let uids = eventually("all have arrived", || {
        maps_in(&app, "cluster2", COUNT)?;
        maps_in(&app, "cluster1", COUNT)
    });
    let cluster = || fleet.hub().object("cluster", "cluster1");
    let listed = || -> Result<usize> {
        Ok(fleet
            .flotilla(&["deletions", "list", "cluster1"])?
            .success()?
            .matches(&app.namespace)
            .count())
    };

    app.place(one)?;
    eventually("the brake is on", || {
        says(&cluster()?, "DeletionsHeld", "True", HELD)
    });
    fleet.controller().restart(LOW_BRAKE)?;
    fleet.controller().wait_until_idle()?;
    assert_eq!(listed()?, COUNT);
    let confirm = "flotilla deletions confirm cluster1";
    fleet.await_stall(
        &app.namespace,
        "cm/map0",
        &["cluster1: a deletion is held", confirm],
    );
    fleet.await_stall(&app.namespace, "cluster/cluster1", &[HELD, confirm]);

    app.place(both)?;
    eventually("the brake is off", || {
        holds!(condition(&cluster()?, "DeletionsHeld").is_null() && listed()? == 0)
    });
    assert_eq!(maps_in(&app, "cluster1", COUNT)?, uids);

    app.place(one)?;
    eventually("the brake is on again", || {
        says(&cluster()?, "DeletionsHeld", "True", HELD)
    });
    fleet
        .flotilla(&["deletions", "confirm", "cluster1"])?
        .success()?;
    eventually("all are removed", || maps_in(&app, "cluster1", 0));
    maps_in(&app, "cluster2", COUNT).map(drop)
}
