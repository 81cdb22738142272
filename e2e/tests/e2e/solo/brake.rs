//! An edit that would empty a cluster.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, condition, eventually, holds, says};

use super::quiet::{maps, maps_in, policy_for_maps};

#[test]
fn removing_all_of_a_clusters_workloads_waits_for_confirmation_and_can_be_undone() -> Result<()> {
    let (both, one) = (&[("cluster1", 1), ("cluster2", 1)], &[("cluster2", 1)]);
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "brake")?;
    app.apply(&[vec![policy_for_maps(&app, both)], maps(30)].concat())?;
    let uids = eventually("all have arrived", || maps_in(&app, "cluster1", 30));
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
        says(&cluster()?, "DeletionsHeld", "True", "30 copies")
    });
    fleet.controller().restart(&[])?;
    fleet.controller().wait_until_idle()?;
    assert_eq!(listed()?, 30);
    let confirm = "flotilla deletions confirm cluster1";
    fleet.await_stall(
        &app.namespace,
        "cm/map0",
        &["cluster1: a deletion is held", confirm],
    );
    fleet.await_stall(&app.namespace, "cluster/cluster1", &["30 copies", confirm]);

    app.place(both)?;
    eventually("the brake is off", || {
        holds!(condition(&cluster()?, "DeletionsHeld").is_null())
    });
    assert_eq!((listed()?, maps_in(&app, "cluster1", 30)?), (0, uids));

    app.place(one)?;
    eventually("the brake is on again", || {
        says(&cluster()?, "DeletionsHeld", "True", "30 copies")
    });
    fleet
        .flotilla(&["deletions", "confirm", "cluster1"])?
        .success()?;
    eventually("all are removed", || maps_in(&app, "cluster1", 0));
    maps_in(&app, "cluster2", 30).map(drop)
}
