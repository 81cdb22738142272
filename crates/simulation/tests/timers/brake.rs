//! Only a person releases the brake.

use jiff::SignedDuration;
use serde_json::json;

use crate::fleet::{Fleet, object, placement, policy};

const BOTH: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1)];
const ONE: &[(&str, i64)] = &[("cluster2", 1)];
/// More than the brake lets go.
const COUNT: usize = 26;

fn many(kind: &str, weights: &[(&str, i64)]) -> Fleet {
    let objects = (0..COUNT).map(|number| object(kind, &format!("item{number:02}")));
    Fleet::running(objects.chain([policy(&[kind], weights, json!({}))]))
}

fn is_held(fleet: &Fleet, cluster: &str) -> bool {
    let conditions = fleet.object("Cluster", cluster)["status"]["conditions"].as_array();
    let mut conditions = conditions.into_iter().flatten();
    conditions.any(|it| it["type"] == "DeletionsHeld" && it["status"] == "True")
}

#[test]
fn an_edit_that_empties_a_cluster_is_held_whole_though_it_reaches_a_few_bindings_first() {
    let mut fleet = many("ConfigMap", BOTH);
    fleet.restart_without_the_detector();
    fleet.place(ONE);
    for name in ["item00", "item01", "item02"] {
        fleet.edit("ResourceBinding", name, |it| {
            it["spec"]["placement"] = placement(ONE)
        });
    }
    fleet.pass(SignedDuration::from_mins(1));
    assert_eq!(fleet.counts("ConfigMap"), [COUNT, COUNT, 0]);

    fleet.restart();
    fleet.pass_a_long_time();
    assert_eq!(fleet.counts("ConfigMap"), [COUNT, COUNT, 0]);
    assert!(is_held(&fleet, "cluster1"));

    fleet.place(BOTH);
    fleet.pass_a_long_time();
    assert!(!is_held(&fleet, "cluster1"));
}

#[test]
fn many_claims_that_are_deleted_at_once_all_stay() {
    let kind = "PersistentVolumeClaim";
    let mut fleet = many(kind, ONE);
    fleet.delete(kind, "item00");
    fleet.pass(SignedDuration::from_mins(1));
    assert_eq!(fleet.counts(kind), [0, COUNT - 1, 0]);

    for number in 1..COUNT {
        fleet.delete(kind, &format!("item{number:02}"));
    }
    fleet.pass_a_long_time();
    assert_eq!(fleet.counts(kind), [0, COUNT - 1, 0]);
    assert!(is_held(&fleet, "cluster2"));
}
