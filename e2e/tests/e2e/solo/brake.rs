//! An edit that would empty a cluster.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, condition, consistently, eventually, holds, says};
use serde_json::json;

use super::quiet::{maps, maps_in, policy_for_maps};
use crate::shared::deletion::PAST_THE_BRAKE;

#[test]
fn removing_all_of_a_clusters_workloads_waits_for_confirmation_and_can_be_undone() -> Result<()> {
    let (both, one) = (&[("cluster1", 1), ("cluster2", 1)], &[("cluster2", 1)]);
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "brake")?;
    app.apply(&[vec![policy_for_maps(&app, both)], maps(100)].concat())?;
    let uids = eventually("all have arrived", || maps_in(&app, "cluster1", 100));
    let cluster = || fleet.hub().object("cluster", "cluster1");
    let listed = || -> Result<usize> {
        Ok(fleet
            .flotilla(&["deletions", "list", "cluster1"])?
            .success()?
            .matches(&app.namespace)
            .count())
    };

    // The edit reaches three bindings, and then stalls.
    let without_the_detector = "--controllers=scheduler,binding,execution,status,cluster";
    fleet.controller().restart(&[without_the_detector])?;
    app.place(one)?;
    let placement = &app.hub().object("pp", &app.name)?["spec"]["placement"];
    let patch = json!([{"op": "replace", "path": "/spec/placement", "value": placement}]);
    let reached = ["map0-configmap", "map1-configmap", "map2-configmap"];
    let how = ["patch", "rb", "--type=json", &format!("--patch={patch}")];
    app.hub().run(&[&how[..], &reached].concat())?;
    eventually("the first removal is known", || {
        let binding = app.hub().object("rb", reached[0])?;
        says(&binding, "Moving", "True", "the brake is counting")
    });
    consistently(PAST_THE_BRAKE, "they wait for the rest", || {
        maps_in(&app, "cluster1", 100).map(drop)
    });

    fleet.controller().restart(&[])?;
    eventually("the brake is on", || {
        says(&cluster()?, "DeletionsHeld", "True", "100 copies")
    });
    fleet.controller().restart(&[])?;
    consistently(PAST_THE_BRAKE, "none is removed", || {
        maps_in(&app, "cluster1", 100).map(drop)
    });
    assert_eq!(listed()?, 100);
    let confirm = "flotilla deletions confirm cluster1";
    fleet.await_stall(
        &app.namespace,
        "cm/map0",
        &["cluster1: a deletion is held", confirm],
    );
    fleet.await_stall(&app.namespace, "cluster/cluster1", &["100 copies", confirm]);

    app.place(both)?;
    eventually("the brake is off", || {
        holds!(condition(&cluster()?, "DeletionsHeld").is_null())
    });
    assert_eq!((listed()?, maps_in(&app, "cluster1", 100)?), (0, uids));

    app.place(one)?;
    eventually("the brake is on again", || {
        says(&cluster()?, "DeletionsHeld", "True", "100 copies")
    });
    fleet
        .flotilla(&["deletions", "confirm", "cluster1"])?
        .success()?;
    eventually("all are removed", || maps_in(&app, "cluster1", 0));
    maps_in(&app, "cluster2", 100).map(drop)
}
