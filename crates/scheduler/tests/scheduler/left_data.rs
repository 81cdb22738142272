//! The record of where a deleted template has left data, and what reading it costs the hub.

use flotilla_api::{LeftData, ObjectId, ResourceBinding};
use flotilla_model::{Model, Process, Request, Step};
use flotilla_runtime::{Read, Target};
use serde_json::{Value, json};

use crate::world::*;

/// Schedules a new custom resource whose predecessor left data in `cluster`. Returns its clusters,
/// and whether the hub was asked for the record.
fn schedule(placement: Value, cluster: &str) -> (Vec<String>, bool) {
    let mut hub = Model::default();
    hub.serve("example.com/v1", "Database", true);
    hub.put(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "databases.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced",
            "names": {"kind": "Database", "plural": "databases"},
            "versions": [{"name": "v1", "served": true, "storage": true}],
        },
    }));
    for name in ["A", "B"] {
        let mut cluster = cluster_json(name, 4);
        cluster["status"]["apiEnablements"] = json!([{"groupVersion": "example.com/v1", "resources": [{"name": "databases", "kind": "Database"}]}]);
        hub.put(cluster);
    }
    let record = LeftData {
        template_uid: DESCENDING.into(),
        shares: [(cluster.to_owned(), 0)].into(),
    };
    let id = ObjectId::new("example.com", "Database", "shop", "orders");
    hub.put(json!(record.written(&id, None)));
    let mut binding = binding_json("orders", 0, placement);
    binding["spec"]["replicaRequirements"] = Value::Null;
    binding["spec"]["resource"]["apiVersion"] = "example.com/v1".into();
    binding["spec"]["resource"]["kind"] = "Database".into();
    hub.put(binding);

    let mut process = Process::start(flotilla_scheduler::controllers(), &hub);
    let mut was_read = false;
    loop {
        let next = process.steps(&hub, |_| true).next();
        match next {
            None => break,
            Some(Step::Deliver(watch)) => process.deliver(watch, &hub),
            Some(Step::Plan(task)) => process.plan(task, None, hub.now),
            Some(Step::Send(task)) => match process.take_request(task, |_| 0) {
                Some(Request::Read(read)) => {
                    was_read |= matches!(&read, Read::Get(it) if it.name == LeftData::name(&id));
                    process.answer(task, read.clone(), hub.read(&read));
                }
                Some(Request::Write(write)) => {
                    let response = hub.perform(&write.target, &write.action);
                    process.record(task, *write, response);
                }
                None => unreachable!("only a key with a request sends"),
            },
        }
    }
    let stored = hub.get(&Target::hub::<ResourceBinding>("shop", "orders"));
    let binding: ResourceBinding = typed(stored.expect("the binding exists").clone());
    let clusters = binding.spec.clusters.into_iter().map(|it| it.name);
    (clusters.collect(), was_read)
}

#[test]
fn the_record_is_read_only_where_it_can_change_the_placement() {
    for cluster in ["A", "B"] {
        let only_one = spread(json!({}), &[("cluster", 1, 1)]);
        assert_eq!(schedule(only_one, cluster), (vec![cluster.into()], true));
        let both = vec!["A".into(), "B".into()];
        assert_eq!(schedule(json!({}), cluster), (both, false));
    }
}
