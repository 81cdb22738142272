use std::sync::Arc;

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, Epoch, KeptRecord, ObjectId, Work, digest, keys};
use flotilla_lookup as lookup;
use flotilla_model::{Model, Process};
use flotilla_runtime::{Action, Kind, Site, Target, Unknown};
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::{Value, json};

use super::compare::*;
use super::recorder;
use crate::works::Works;

/// The counts in the status, in the hub's keeping and in the member. 0 stands for none.
fn fleet(is_agent: bool, [shown, kept, in_member]: [i64; 3], namespace: &str) -> (Model, Cluster) {
    let epoch = |number| {
        let works = String::new();
        (number > 0).then_some(Epoch { number, works })
    };
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let told = (is_agent && shown > 0).then_some(kept);
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a", "uid": "u"},
        "spec": {"syncMode": if is_agent { "Pull" } else { "Push" }},
        "status": {"conditions": [ready], "flotilla": {"epoch": epoch(shown), "keptEpoch": told}},
    });
    let mut model = Model::default();
    model.agent = is_agent.then(|| "a".to_owned());
    model.put(cluster.clone());
    let cluster: Cluster = serde_json::from_value(cluster).unwrap();

    let mut lease = Lease::default();
    lease.metadata.namespace = Some(CLUSTER_NAMESPACE.to_owned());
    lease.metadata.name = Some(KeptRecord::lease_name("a"));
    let mut record = KeptRecord::read(None, &cluster);
    record.epoch = epoch(kept);
    record.write(&mut lease.metadata);
    model.put(json!(lease));
    let metadata = json!({
        "namespace": namespace, "name": format!("flotilla-{}", digest("hub")),
        "labels": {keys::MANAGED: "true"}, "annotations": {EPOCH: format!("u/{in_member}")},
    });
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    model.put_in(&Site::member("a"), lease);
    (model, cluster)
}

#[test]
fn beside_an_earlier_versions_record_a_missing_count_is_unknown_and_only_a_lower_one_is_old() {
    let (hub, agent) = (false, true);
    for (is_agent, counts, expected) in [
        (hub, [5, 5, 5], Ok(None)),
        (hub, [4, 4, 5], Ok(Some(5))),
        (hub, [4, 0, 5], Ok(Some(5))),
        (hub, [0, 0, 5], Ok(None)),
        (hub, [0, 5, 5], Err(Unknown::Pending)),
        (hub, [0, 4, 5], Err(Unknown::Pending)),
        (hub, [2, 5, 5], Err(Unknown::Pending)),
        (agent, [5, 5, 5], Ok(None)),
        (agent, [4, 4, 5], Ok(Some(5))),
        (agent, [0, 5, 5], Err(Unknown::Pending)),
    ] {
        for namespace in NAMESPACES {
            let (model, cluster) = fleet(is_agent, counts, namespace);
            let lead = model.look(|view| lead_of_member(&cluster, &lookup::hub(view)?, view));
            assert_eq!(lead, expected, "{counts:?} in {namespace}");
        }
    }
}

#[test]
fn a_backup_from_before_the_first_count_is_behind_a_member_that_has_recorded_one() {
    let key = ObjectId::new("cluster.karmada.io", "Cluster", "", "a");
    for is_agent in [false, true] {
        let (mut model, cluster) = fleet(is_agent, [2, 2, 1], "kube-system");
        model.settle(recorder(), &key).unwrap();

        let name = KeptRecord::lease_name("a");
        model.remove(&Target::hub::<Lease>(CLUSTER_NAMESPACE, &name));
        model.edit(&Target::of(&cluster), |it| {
            it["status"]["flotilla"] = json!({"keptEpoch": is_agent.then_some(0)});
        });
        let maps = model.serve("v1", "ConfigMap", true);
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "deleted"}});
        model.put(json!({
            "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
            "metadata": {"namespace": "karmada-es-a", "name": "deleted"}, "spec": {"workload": {"manifests": [map]}},
        }));
        let mut process = match is_agent {
            true => Process::start_agent("a", crate::controllers(), &model),
            false => Process::start(crate::controllers(), &model),
        };
        let past_the_counters_pace = jiff::SignedDuration::from_secs(5);
        process.run_for(&mut model, past_the_counters_pace).unwrap();
        let copy = Target::new(Site::member("a"), &maps, "default", "deleted");
        assert_eq!(model.get(&copy), None);
        let status = &model.get(&Target::of(&cluster)).unwrap()["status"];
        assert_eq!(status["flotilla"]["memberEpoch"], 2);

        model.edit(&Target::of(&cluster), |it| {
            it["metadata"]["annotations"] = json!({keys::ACCEPTED: "2"});
        });
        process.run_for(&mut model, past_the_counters_pace).unwrap();
        assert!(model.get(&copy).is_some());
    }
}

#[test]
fn a_member_records_only_what_the_hub_has_kept_and_where_it_did_before() {
    let key = ObjectId::new("cluster.karmada.io", "Cluster", "", "a");
    for is_agent in [false, true] {
        for (counts, expected) in [
            ([6, 5, 5], Value::Null),
            ([4, 4, 5], Value::Null),
            ([7, 6, 5], json!(["karmada-cluster", "u/6"])),
        ] {
            let (model, _) = fleet(is_agent, counts, "karmada-cluster");
            let plan = model.plan(recorder(), &key).unwrap();
            let written = plan.writes.first().map(|write| match &write.action {
                Action::Apply(it) => {
                    json!([write.target.namespace, it["metadata"]["annotations"][EPOCH]])
                }
                other => panic!("{other:?}"),
            });
            assert_eq!(json!(written), expected, "{counts:?}");
        }
    }
}

#[test]
fn a_work_that_is_listed_after_a_restore_waits_for_the_cache_of_clusters_to_go_back_too() {
    for (count_on_the_hub, is_created) in [(5, true), (4, false)] {
        let (mut model, cluster) = fleet(false, [5, 5, 5], "kube-system");
        let maps = model.serve("v1", "ConfigMap", true);
        let mut process = Process::start(vec![Arc::new(Works)], &model);
        let add_a_work = |model: &mut Model, name: &str| {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": name}});
            model.put(json!({
                "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
                "metadata": {"namespace": "karmada-es-a", "name": name}, "spec": {"workload": {"manifests": [map]}},
            }));
            Target::new(Site::member("a"), &maps, "default", name)
        };
        let first = add_a_work(&mut model, "first");
        process.run(&mut model).unwrap();
        assert!(model.get(&first).is_some());

        model.edit(&Target::of(&cluster), |it| {
            it["status"]["flotilla"]["epoch"]["number"] = count_on_the_hub.into();
        });
        let restored = add_a_work(&mut model, "restored");
        process.lose_events(&model, |_| true);
        process.expire_watches(Kind::is::<Work>);
        process.run(&mut model).unwrap();
        assert_eq!(model.get(&restored).is_some(), is_created);
    }
}
