//! What the gate makes of a member's word on data, and of a successor's dry run.

use super::*;

fn binding() -> Target {
    Target::hub::<ResourceBinding>("shop", "web")
}

fn work_in(cluster: &str) -> Target {
    Target::hub::<Work>(&format!("karmada-es-{cluster}"), &work().name)
}

fn lost() -> Value {
    json!({"lost": {"names": ["PersistentVolumeClaim data"]}})
}

/// `placed`, where the workload mounts a claim, and with a second cluster `b`.
fn stateful() -> Model {
    let mut hub = placed();
    let mut cluster = hub.get(&Target::hub::<Cluster>("", "a")).cloned().unwrap();
    cluster["metadata"] = json!({"name": "b"});
    hub.put(cluster);
    hub.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "karmada-es-b"}}));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    edit(
        &mut hub,
        &template(),
        json!({"spec": {"template": {"spec": {"volumes": volumes}}}}),
    );
    assert_eq!(decision(&mut hub), None);
    hub
}

fn place(hub: &mut Model, total: i32, shares: Value) {
    let shares = shares.as_object().unwrap().iter();
    let clusters: Value = shares
        .map(|(name, share)| json!({"name": name, "replicas": share}))
        .collect();
    edit(
        hub,
        &binding(),
        json!({"spec": {"replicas": total, "replicaRequirements": {}, "clusters": clusters}}),
    );
}

fn replicas(hub: &Model, cluster: &str) -> Value {
    stored(hub, &work_in(cluster)).spec.workload.manifests[0]["spec"]["replicas"].clone()
}

fn is_on_standby(hub: &Model, cluster: &str) -> bool {
    stored(hub, &work_in(cluster)).origin().unwrap().standby
}

fn confirm(hub: &mut Model) {
    let mut work = stored(hub, &work());
    let mark = work.mark().filter(Removal::awaits_confirmation).unwrap();
    work.set_removal(Some(&Removal {
        brake: Brake::Confirmed,
        ..mark
    }));
    hub.put(json!(work));
}

fn moving(hub: &Model) -> String {
    hub.get(&binding()).unwrap()["status"]["conditions"].to_string()
}

#[test]
fn nothing_is_deleted_before_its_member_has_answered() {
    let mut hub = placed();
    hub.remove(&template());
    let _ = settle(&mut hub, works, &template().id());
    assert_eq!(stored(&hub, &work()).removal().unwrap().approved, None);
    let failed = decision_given(&mut hub, json!({"failure": "a gateway's page"})).unwrap();
    assert_eq!(
        (failed.hold, failed.approved),
        (Some(Hold::DataUnknown), None)
    );
}

#[test]
fn whatever_its_kind_a_copy_that_would_take_data_along_stays() {
    let mut hub = leaving(json!({"spec": {"clusters": []}}));
    assert_eq!(
        decision_given(&mut hub, lost()).unwrap().hold,
        Some(Hold::Data)
    );
    let said = moving(&hub);
    assert!(
        said.contains("PersistentVolumeClaim data would be deleted"),
        "{said}"
    );
    assert!(
        said.contains("`flotilla deletions confirm a deployment.apps/web -n shop`"),
        "{said}"
    );
    confirm(&mut hub);
    let mark = decision_given(&mut hub, lost()).unwrap();
    assert_eq!(mark.approved, Some(Disposal::Delete));
    assert!(!mark.question.unwrap().keeps_data);
}

#[test]
fn a_move_that_would_leave_data_behind_starts_nothing_until_it_is_confirmed() {
    let (mut hub, left) = (stateful(), json!({"left": {"names": ["data"]}}));
    place(&mut hub, 2, json!({"b": 2}));
    let mut free = hub.clone();
    assert_eq!(
        decision_given(&mut hub, left.clone()).unwrap().hold,
        Some(Hold::Data)
    );
    assert!(is_on_standby(&hub, "b"));
    confirm(&mut hub);
    decision_given(&mut hub, left);
    assert!(!is_on_standby(&hub, "b"));

    assert_eq!(decision(&mut free).unwrap().hold, None);
    assert!(!is_on_standby(&free, "b"));
}

#[test]
fn a_move_that_the_policy_asks_for_goes_ahead_once_the_data_will_stay() {
    let mut hub = stateful();
    let taint = json!({"key": keys::TAINT_DRAINING, "effect": "NoExecute"});
    edit(
        &mut hub,
        &Target::hub::<Cluster>("", "a"),
        json!({"spec": {"taints": [taint]}}),
    );
    edit(
        &mut hub,
        &binding(),
        json!({"spec": {"flotilla": {"move": "Immediate"}}}),
    );
    place(&mut hub, 2, json!({"b": 2}));
    let mark = decision_given(&mut hub, lost()).unwrap();
    assert_eq!(mark.approved, Some(Disposal::Delete));
    assert!(mark.question.unwrap().keeps_data && !is_on_standby(&hub, "b"));
}

#[test]
fn a_confirmation_that_was_given_blind_lets_the_move_go_on_and_keeps_the_data() {
    let (mut hub, cluster) = (stateful(), Target::hub::<Cluster>("", "a"));
    let ready = hub.get(&cluster).cloned().unwrap();
    edit(&mut hub, &cluster, json!({"status": {"conditions": []}}));
    place(&mut hub, 2, json!({}));
    let _ = settle(&mut hub, works, &template().id());
    assert_eq!(
        stored(&hub, &work()).mark().unwrap().hold,
        Some(Hold::DataUnknown)
    );
    confirm(&mut hub);
    hub.put(ready);
    let mark = decision_given(&mut hub, lost()).unwrap();
    assert!(mark.approved.is_some() && mark.question.unwrap().keeps_data);
}

#[test]
fn a_share_is_lowered_at_once_by_scaling_and_otherwise_only_at_no_cost_in_data() {
    let mut scaled = stateful();
    place(&mut scaled, 1, json!({"a": 1}));
    let _ = settle(&mut scaled, works, &template().id());
    assert_eq!(replicas(&scaled, "a"), 1);
    assert_eq!(
        stored(&scaled, &work()).origin().unwrap().may_shrink_from,
        Some(2)
    );

    let mut hub = stateful();
    place(&mut hub, 2, json!({"a": 1}));
    decision_given(&mut hub, lost());
    let mark = stored(&hub, &work()).mark().unwrap();
    assert_eq!(
        (mark.reason, mark.replicas),
        (RemovalReason::ShareLowered, Some(1))
    );
    assert_eq!(replicas(&hub, "a"), 2);
    confirm(&mut hub);
    decision_given(&mut hub, lost());
    assert_eq!(
        (replicas(&hub, "a"), stored(&hub, &work()).mark()),
        (json!(1), None)
    );
}

#[test]
fn an_override_or_a_surplus_in_the_member_shrinks_a_copy_only_through_the_gate() {
    let mut hub = stateful();
    let mut surplus = hub.clone();
    let lower = json!({"path": "/spec/replicas", "operator": "replace", "value": 1});
    hub.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterOverridePolicy", "metadata": {"name": "small"},
        "spec": {"overrideRules": [{"overriders": {"plaintext": [lower]}}]},
    }));
    decision_given(&mut hub, lost());
    assert_eq!(replicas(&hub, "a"), 2);

    edit(
        &mut surplus,
        &work(),
        json!({"status": {"flotilla": {"surplusReplicas": 5}}}),
    );
    let approved = |answer| {
        let mut hub = surplus.clone();
        decision_given(&mut hub, answer);
        stored(&hub, &work()).origin().unwrap().may_shrink_from
    };
    assert_eq!((approved(lost()), approved(json!({}))), (None, Some(5)));
}

#[test]
fn an_eviction_keeps_the_order_of_the_move_unless_its_cluster_is_out_of_reach() {
    let mut hub = stateful();
    let task =
        json!({"fromCluster": "a", "reason": "TaintUntolerated", "producer": "TaintManager"});
    let order = json!({"move": "BreakBeforeMake"});
    edit(
        &mut hub,
        &binding(),
        json!({"spec": {"gracefulEvictionTasks": [task], "flotilla": order}}),
    );
    place(&mut hub, 2, json!({"b": 2}));
    let mut down = hub.clone();
    decision(&mut hub);
    assert!(is_on_standby(&hub, "b"));
    edit(
        &mut down,
        &Target::hub::<Cluster>("", "a"),
        json!({"status": {"conditions": []}}),
    );
    decision(&mut down);
    assert!(!is_on_standby(&down, "b"));
}

#[test]
fn a_replaced_copy_goes_only_if_its_member_would_take_the_successor() {
    let mut hub = placed();
    put_template(&mut hub, "second");
    edit(
        &mut hub,
        &binding(),
        json!({"spec": {"resource": {"uid": "second"}}}),
    );
    assert_eq!(decision(&mut hub).unwrap().approved, None);
    let successor = stored(&hub, &work()).spec.flotilla.unwrap().successor;
    let manifest = flotilla_api::digest_of_json(&successor.unwrap());
    let mut tried = |refusal: Value| {
        let trial = json!({"manifest": manifest, "refusal": refusal});
        edit(
            &mut hub,
            &work(),
            json!({"status": {"flotilla": {"trial": trial}}}),
        );
        decision(&mut hub).map(|mark| (mark.hold, mark.approved))
    };
    assert_eq!(
        tried("denied".into()),
        Some((Some(Hold::SuccessorRefused), None))
    );
    assert_eq!(tried(Value::Null), Some((None, Some(Disposal::Delete))));
}

#[test]
fn more_than_ten_deletions_of_data_in_ten_minutes_are_held_together() {
    for (earlier, now, expected) in [
        (0, 10, Brake::Cleared),
        (0, 11, Brake::Held),
        (9, 2, Brake::Held),
    ] {
        let (mut hub, cluster) = (placed(), Target::hub::<Cluster>("", "a"));
        let record = json!({"removals": [{"at": hub.now, "withData": earlier}]});
        edit(&mut hub, &cluster, json!({"status": {"flotilla": record}}));
        hub.remove(&template());
        assert_eq!(
            decision_given(&mut hub, lost()).unwrap().brake,
            Brake::Counting
        );
        for number in 1..now {
            let mut twin = hub.get(&work()).cloned().unwrap();
            twin["metadata"]["name"] = format!("web-{number}").into();
            twin["metadata"]["uid"] = Value::Null;
            hub.put(twin);
        }
        hub.now += SignedDuration::from_secs(5);
        let _ = settle(&mut hub, brakes, &cluster.id());
        let all = hub.look(|view| view.list::<Work>(HOME)).unwrap();
        assert!(
            all.iter().all(|it| it.mark().unwrap().brake == expected),
            "{earlier} and {now}"
        );
    }
}

#[test]
fn a_preserved_copy_is_removed_by_a_move_only_if_its_policy_says_so() {
    for (on_move, expected) in [(None, Disposal::Release), (Some(false), Disposal::Delete)] {
        let extensions = json!({"preserveOnMove": on_move});
        let spec =
            json!({"clusters": [], "preserveResourcesOnDeletion": true, "flotilla": extensions});
        let mut hub = leaving(json!({"spec": spec}));
        assert_eq!(decision(&mut hub).unwrap().approved, Some(expected));
    }
}

#[test]
fn a_deletion_that_was_proven_stands_when_the_kind_goes_before_the_member_has_answered() {
    let mut hub = placed();
    hub.remove(&template());
    let _ = settle(&mut hub, works, &template().id());
    edit(
        &mut hub,
        &work(),
        origin(json!({"template": {"definitionUid": "gone"}})),
    );
    assert_eq!(decision(&mut hub).unwrap().approved, Some(Disposal::Delete));
}

#[test]
fn taking_back_a_scale_up_that_a_hold_kept_from_starting_shrinks_nothing() {
    let mut hub = stateful();
    for (total, shares) in [(2, [0, 2]), (8, [0, 8]), (2, [0, 2])] {
        place(&mut hub, total, json!({"a": shares[0], "b": shares[1]}));
        decision_given(&mut hub, lost());
        assert_eq!(replicas(&hub, "a"), 2, "at {total}");
    }
}

#[test]
fn a_held_copy_that_is_leaving_follows_scaling_both_ways() {
    let mut hub = stateful();
    place(&mut hub, 2, json!({"b": 2}));
    decision_given(&mut hub, lost());
    for total in [1, 3] {
        place(&mut hub, total, json!({"b": total}));
        decision_given(&mut hub, lost());
        assert_eq!(replicas(&hub, "a"), total);
        assert!(is_on_standby(&hub, "b"));
    }
}

#[test]
fn a_template_that_is_created_again_adopts_a_copy_with_claims_and_its_move_is_held() {
    let mut hub = stateful();
    edit(
        &mut hub,
        &template(),
        json!({"metadata": {"uid": "second"}}),
    );
    edit(
        &mut hub,
        &binding(),
        json!({"spec": {"resource": {"uid": "second"}}}),
    );
    place(&mut hub, 2, json!({"b": 2}));
    let mark = decision_given(&mut hub, lost()).unwrap();
    assert_eq!(
        (mark.reason, mark.hold),
        (RemovalReason::NoLongerPlaced, Some(Hold::Data))
    );
}

#[test]
fn what_is_changed_at_0_is_held_when_the_workload_starts_again() {
    let mut hub = stateful();
    place(&mut hub, 0, json!({"a": 0}));
    decision(&mut hub);
    assert_eq!(replicas(&hub, "a"), 0);
    place(&mut hub, 2, json!({"a": 0, "b": 2}));
    let mut without_data = hub.clone();
    let _ = settle(&mut hub, works, &template().id());
    assert_eq!(replicas(&hub, "a"), 0, "before the member has answered");

    decision_given(&mut hub, json!({"left": {"names": ["data"]}}));
    assert_eq!(replicas(&hub, "a"), 2);
    assert!(is_on_standby(&hub, "b") && moving(&hub).contains("DeletionsHeld"));

    decision(&mut without_data);
    let origin = stored(&without_data, &work()).spec.flotilla.unwrap();
    assert_eq!(
        (origin.share.unwrap().replicas, origin.data_share),
        (0, None)
    );
}

#[test]
fn a_workload_that_starts_again_with_fewer_replicas_is_not_held() {
    let mut hub = stateful();
    for total in [0, 1, 2] {
        place(&mut hub, total, json!({"a": total}));
        decision_given(&mut hub, lost());
        assert_eq!(replicas(&hub, "a"), total);
    }
    assert_eq!(stored(&hub, &work()).origin().unwrap().data_share, None);
}

#[test]
fn scaling_up_and_down_again_does_not_get_round_a_hold() {
    let mut hub = stateful();
    place(&mut hub, 4, json!({"a": 2, "b": 2}));
    decision(&mut hub);
    for (total, shares, expected) in [(4, [1, 3], 2), (16, [4, 12], 4), (4, [1, 3], 2)] {
        place(&mut hub, total, json!({"a": shares[0], "b": shares[1]}));
        decision_given(&mut hub, lost());
        assert_eq!(replicas(&hub, "a"), expected, "at {total}");
    }
    let hold = stored(&hub, &work()).mark().unwrap().hold;
    assert_eq!(hold, Some(Hold::Data));
}

#[test]
fn ordinals_are_changed_at_once_by_an_edit_and_by_an_override_only_through_the_gate() {
    let first = |hub: &Model| {
        flotilla_interpreter::first_ordinal(&stored(hub, &work()).spec.workload.manifests[0])
    };
    let mut hub = stateful();
    edit(
        &mut hub,
        &template(),
        json!({"spec": {"ordinals": {"start": 1}}}),
    );
    decision_given(&mut hub, lost());
    assert_eq!(first(&hub), 1);

    let renumber = json!({"path": "/spec/ordinals/start", "operator": "replace", "value": 5});
    hub.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterOverridePolicy", "metadata": {"name": "later"},
        "spec": {"overrideRules": [{"overriders": {"plaintext": [renumber]}}]},
    }));
    decision_given(&mut hub, lost());
    assert_eq!(first(&hub), 1);
    assert!(
        moving(&hub).contains("numbers them from 5"),
        "{}",
        moving(&hub)
    );
    confirm(&mut hub);
    decision_given(&mut hub, lost());
    assert_eq!(first(&hub), 5);
}

#[test]
fn a_deleted_template_leaves_a_record_only_of_data_that_stays() {
    let name = flotilla_api::LeftData::name(&template().id());
    let record = Target::hub::<k8s_openapi::api::apps::v1::ControllerRevision>("shop", &name);
    for (answer, is_recorded) in [
        (json!({"left": {"names": ["data"]}}), true),
        (json!({}), false),
    ] {
        let mut hub = stateful();
        hub.remove(&template());
        assert!(decision_given(&mut hub, answer).unwrap().approved.is_some());
        let stored = hub.get(&record).cloned().map(serde_json::from_value);
        let shares = stored.map(|it| flotilla_api::LeftData::read(&it.unwrap()).shares);
        assert_eq!(shares, is_recorded.then(|| [("a".to_owned(), 2)].into()));
    }
}

#[test]
fn a_held_copy_gives_back_all_of_a_scale_up_so_that_undoing_the_move_ends_the_hold() {
    let mut hub = stateful();
    place(&mut hub, 3, json!({"a": 2, "b": 1}));
    decision(&mut hub);
    for (total, expected) in [(3, 2), (5, 4), (3, 2)] {
        place(&mut hub, total, json!({"b": total}));
        decision_given(&mut hub, lost());
        assert_eq!([replicas(&hub, "a"), replicas(&hub, "b")], [expected, 1]);
    }
    place(&mut hub, 3, json!({"a": 2, "b": 1}));
    decision_given(&mut hub, lost());
    assert_eq!(stored(&hub, &work()).mark(), None);
}
