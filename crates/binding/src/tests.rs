//! The rules that depend on time or on rare states of the hub. The simulation covers the orders of
//! events, and the end-to-end tests what a real API server adds.

mod data;
mod foreground;
mod order;

use flotilla_api::{
    Brake, Cluster, Disposal, Hold, ObjectId, PropagationPolicy, Removal, RemovalReason,
    ResourceBinding, Work, keys,
};
use flotilla_lookup as lookup;
use flotilla_model::Model;
use flotilla_runtime::{Action, Controller, Kind, Plan, Site, Target};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::brake::Brakes;
use crate::controller::Works;

pub(crate) const HOME: &str = "karmada-es-a";

fn template() -> Target {
    Target::new(
        Site::Hub,
        &Kind::new("apps/v1", "Deployment", "deployments", true),
        "shop",
        "web",
    )
}

pub(crate) fn work() -> Target {
    Target::hub::<Work>(HOME, &flotilla_api::names::work(&template().id()))
}

/// A hub on which the Deployment `shop/web` has been rendered for cluster `a`.
pub(crate) fn placed() -> Model {
    let mut hub = Model::default();
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    hub.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"}, "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]}}));
    hub.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}}));
    put_template(&mut hub, "first");
    let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "first"});
    hub.put(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"namespace": "shop", "name": "web"},
        "spec": {"resource": resource, "replicas": 2, "clusters": [{"name": "a", "replicas": 2}]},
    }));
    let _ = settle(&mut hub, works, &template().id());
    hub
}

fn put_template(hub: &mut Model, uid: &str) {
    let metadata = json!({"namespace": "shop", "name": "web", "uid": uid});
    hub.put(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": 2}}));
}

pub(crate) fn works() -> Works {
    Works(Default::default())
}

/// Makes a controller's creates and patches until it asks for none, and returns its last plan.
pub(crate) fn settle<C: Controller>(
    hub: &mut Model,
    controller: fn() -> C,
    key: &ObjectId,
) -> Plan {
    loop {
        let plan = hub.plan(controller(), key).expect("everything is known");
        let mut has_written = false;
        for write in &plan.writes {
            if let Action::Create(change) | Action::Patch(change) | Action::PatchStatus(change) =
                &write.action
            {
                let mut object = hub.get(&write.target).cloned().unwrap_or_default();
                json_patch::merge(&mut object, change);
                hub.put(object);
                has_written = true;
            }
        }
        if !has_written {
            return plan;
        }
    }
}

/// Has the members give this answer to each open question about data. False if there was none.
pub(crate) fn answer_questions(hub: &mut Model, key: &ObjectId, answer: &Value) -> bool {
    let mut has_answered = false;
    for work in hub
        .look(|view| lookup::works(view, key))
        .expect("everything is known")
    {
        let mark = work.mark().filter(|mark| work.answer_to(mark).is_none());
        let Some(question) = mark.and_then(|mark| mark.question) else {
            continue;
        };
        let (mut answer, at) = (answer.clone(), Target::of(&*work));
        answer["question"] = question.id.into();
        if question.keeps_data {
            answer["lost"] = Value::Null;
        }
        edit(hub, &at, json!({"status": {"flotilla": {"data": null}}}));
        edit(hub, &at, json!({"status": {"flotilla": {"data": answer}}}));
        has_answered = true;
    }
    has_answered
}

pub(crate) fn edit(hub: &mut Model, target: &Target, change: Value) {
    let mut object = hub.get(target).cloned().expect("it exists");
    json_patch::merge(&mut object, &change);
    hub.put(object);
}

pub(crate) fn stored(hub: &Model, target: &Target) -> Work {
    serde_json::from_value(hub.get(target).cloned().expect("it exists")).expect("it is a Work")
}

/// The mark that the gate settles on, which deletes the Work exactly if it approves.
fn decision(hub: &mut Model) -> Option<Removal> {
    decision_given(hub, json!({}))
}

/// The same when the member gives this answer to each question about data.
fn decision_given(hub: &mut Model, answer: Value) -> Option<Removal> {
    let mut plan = settle(hub, works, &template().id());
    while answer_questions(hub, &template().id(), &answer) {
        plan = settle(hub, works, &template().id());
    }
    let mark = stored(hub, &work()).removal();
    let is_deleted = plan
        .writes
        .iter()
        .any(|write| matches!(write.action, Action::Delete { .. }));
    assert_eq!(
        is_deleted,
        mark.as_ref().is_some_and(|mark| mark.approved.is_some())
    );
    mark
}

fn origin(change: Value) -> Value {
    json!({"spec": {"flotilla": change}})
}

#[test]
fn a_deleted_template_is_a_reason_unless_something_casts_doubt_on_it() {
    let cases = [
        (json!({}), None, Some(Disposal::Delete)),
        (
            json!({"spec": {"preserveResourcesOnDeletion": true}}),
            None,
            Some(Disposal::Release),
        ),
        (
            json!({"spec": {"suspendDispatching": true}}),
            Some(Hold::Suspended),
            None,
        ),
        (
            origin(json!({"apiServerUid": "another"})),
            Some(Hold::Restored),
            None,
        ),
        (
            origin(json!({"template": {"definitionUid": "gone"}})),
            Some(Hold::KindVanished),
            None,
        ),
        (
            origin(json!({"onRecreate": "Adopt"})),
            Some(Hold::Successor),
            None,
        ),
    ];
    for (change, hold, approved) in cases {
        let mut hub = placed();
        assert_eq!(decision(&mut hub), None);
        edit(&mut hub, &work(), change.clone());
        hub.remove(&template());
        let mark = decision(&mut hub).unwrap();
        assert_eq!(
            (mark.reason, mark.hold, mark.approved),
            (RemovalReason::TemplateDeleted, hold, approved),
            "{change}"
        );
    }
}

#[test]
fn a_new_uid_means_replace_but_after_a_restore_into_another_server_it_means_adopt() {
    let mut hub = placed();
    put_template(&mut hub, "second");
    let mut restored = hub.clone();
    assert_eq!(
        decision(&mut hub).unwrap().reason,
        RemovalReason::TemplateReplaced
    );

    edit(
        &mut restored,
        &work(),
        origin(json!({"apiServerUid": "another"})),
    );
    assert_eq!(decision(&mut restored), None);
    let origin = stored(&restored, &work()).spec.flotilla.unwrap();
    assert_eq!(
        (origin.template.uid.as_str(), origin.adopted),
        ("second", false)
    );
}

#[test]
fn a_hold_survives_a_restart_and_is_carried_out_when_it_expires() {
    let mut hub = placed();
    let flaps = json!({"count": 3, "lastAt": hub.now});
    edit(&mut hub, &work(), origin(json!({"flaps": flaps})));
    hub.remove(&template());
    assert_eq!(decision(&mut hub).unwrap().hold, Some(Hold::Successor));
    hub.now += SignedDuration::from_secs(29);
    assert_eq!(decision(&mut hub).unwrap().approved, None);

    hub.now += SignedDuration::from_secs(1);
    let mut succeeded = hub.clone();
    assert_eq!(decision(&mut hub).unwrap().approved, Some(Disposal::Delete));
    put_template(&mut succeeded, "second");
    assert_eq!(decision(&mut succeeded), None);
    assert_eq!(
        stored(&succeeded, &work())
            .spec
            .flotilla
            .unwrap()
            .flaps
            .unwrap()
            .count,
        4
    );
}

#[test]
fn a_work_without_a_binding_follows_the_suspension_of_its_policy() {
    let mut hub = placed();
    edit(
        &mut hub,
        &work(),
        origin(json!({"policy": {"namespace": "shop", "name": "web"}})),
    );
    hub.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"namespace": "shop", "name": "web"},
        "spec": {"resourceSelectors": [], "suspension": {"dispatching": true}},
    }));
    hub.remove(&template());
    assert_eq!(decision(&mut hub).unwrap().hold, Some(Hold::Suspended));
    hub.remove(&Target::hub::<PropagationPolicy>("shop", "web"));
    assert_eq!(
        decision(&mut hub).unwrap().hold,
        Some(Hold::Suspended),
        "deleting a policy deletes nothing"
    );
}

pub(crate) fn brakes() -> Brakes {
    Brakes {
        count: 25,
        percent: 50,
    }
}

#[test]
fn an_indirect_removal_waits_for_the_brake_and_for_its_member() {
    let (mut hub, cluster) = (placed(), Target::hub::<Cluster>("", "a"));
    edit(
        &mut hub,
        &Target::hub::<ResourceBinding>("shop", "web"),
        json!({"spec": {"clusters": []}}),
    );
    assert_eq!(decision(&mut hub).unwrap().brake, Brake::Counting);
    assert_eq!(
        settle(&mut hub, brakes, &cluster.id()).recheck,
        Some(hub.now + SignedDuration::from_secs(5))
    );
    hub.now += SignedDuration::from_secs(5);
    let _ = settle(&mut hub, brakes, &cluster.id());

    let mut down = hub.clone();
    edit(&mut down, &cluster, json!({"status": {"conditions": []}}));
    assert_eq!(
        decision(&mut down).map(|mark| (mark.brake, mark.approved)),
        Some((Brake::Cleared, None))
    );
    let mark = decision(&mut hub).unwrap();
    assert_eq!(
        (mark.reason, mark.approved),
        (RemovalReason::NoLongerPlaced, Some(Disposal::Delete))
    );
}

#[test]
fn whatever_leaves_a_draining_cluster_is_exempt_from_the_brake() {
    let (mut hub, cluster) = (placed(), Target::hub::<Cluster>("", "a"));
    let taint = json!({"key": keys::TAINT_DRAINING, "effect": "NoExecute"});
    edit(&mut hub, &cluster, json!({"spec": {"taints": [taint]}}));
    let binding = Target::hub::<ResourceBinding>("shop", "web");
    edit(&mut hub, &binding, json!({"spec": {"clusters": []}}));
    assert_eq!(
        decision(&mut hub).map(|mark| (mark.brake, mark.approved)),
        Some((Brake::Exempt, Some(Disposal::Delete)))
    );
}

/// A hub on which the copy in `a` is marked and cleared, and the binding has then been changed.
fn leaving(change: Value) -> Model {
    let (mut hub, binding) = (placed(), Target::hub::<ResourceBinding>("shop", "web"));
    let mark = json!({"reason": "NoLongerPlaced", "templateUid": "first", "since": hub.now, "brake": "Cleared"});
    edit(
        &mut hub,
        &work(),
        json!({"metadata": {"annotations": {keys::REMOVAL: mark.to_string()}}}),
    );
    edit(&mut hub, &binding, change);
    hub
}

#[test]
fn a_move_to_a_cluster_that_has_left_the_fleet_is_never_complete() {
    let mut hub = leaving(json!({"spec": {"clusters": [{"name": "gone", "replicas": 2}]}}));
    assert_eq!(decision(&mut hub).unwrap().approved, None);
}

#[test]
fn losing_its_policy_calls_a_move_off() {
    let mut hub = leaving(json!({"spec": {"placement": {}, "clusters": []}}));
    assert_eq!(decision(&mut hub), None);
}

#[test]
fn an_override_that_renames_a_running_copy_waits_for_a_person() {
    let mut hub = placed();
    let rename = json!({"path": "/metadata/namespace", "operator": "replace", "value": "shpo"});
    hub.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterOverridePolicy", "metadata": {"name": "typo"},
        "spec": {"overrideRules": [{"overriders": {"plaintext": [rename]}}]},
    }));
    assert_eq!(decision(&mut hub).unwrap().hold, Some(Hold::Renamed));
}

#[test]
fn a_members_report_wakes_the_planner_only_while_something_is_under_way() {
    let is_woken = |hub: &Model, change: Value| {
        let mut changed = hub.get(&work()).cloned().unwrap();
        json_patch::merge(&mut changed, &change);
        hub.wakes(works(), &template().id(), changed).unwrap()
    };
    let report = json!({"status": {"flotilla": {"observedGeneration": 1}}});
    let mut hub = placed();
    assert!(!is_woken(&hub, report.clone()));
    assert!(is_woken(&hub, json!({"spec": {"workload": null}})));

    let binding = Target::hub::<ResourceBinding>("shop", "web");
    let elsewhere = json!({"spec": {"clusters": [{"name": "b", "replicas": 2}]}});
    edit(&mut hub, &binding, elsewhere);
    let _ = settle(&mut hub, works, &template().id());
    assert!(is_woken(&hub, report));
}

#[test]
fn a_copy_goes_at_once_when_a_relist_hides_that_its_template_came_and_went() {
    let mut hub = placed();
    let web = hub.remove(&template()).unwrap();
    let its_work = hub.remove(&work()).unwrap();
    // The cache of Deployments is loaded while there is none, and then hears nothing more.
    let mut process = flotilla_model::Process::start(vec![std::sync::Arc::new(works())], &hub);
    process.run(&mut hub).unwrap();
    let mut hide = |hub: &mut Model| {
        process.lose_events(hub, |it| it.target == template());
        process.run(hub).unwrap();
    };
    hide(hub.put(web).put(its_work));
    hub.remove(&template());
    hide(&mut hub);
    assert_eq!(stored(&hub, &work()).removal(), None);

    process.expire_watches(|kind| kind.name() == "Deployment");
    process.run(&mut hub).unwrap();
    let mark = stored(&hub, &work()).removal();
    assert_eq!(
        mark.map(|it| it.reason),
        Some(RemovalReason::TemplateDeleted)
    );
}
