//! What is said of a template.

use flotilla_api::Severity;
use flotilla_explain::Explanation;
use flotilla_runtime::{Cause, Read, Site};
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::fleet::{
    Fleet, POLICY, ago, cluster, condition, deployment, merged, object, policy, text,
};

#[track_caller]
pub(crate) fn check(told: &Explanation, verdict: Severity, reason: &str) -> String {
    let first = told.findings.first().map_or("", |it| it.reason.as_str());
    assert_eq!((told.verdict, first), (verdict, reason), "{told}");
    text(told)
}

fn with_secret() -> Value {
    let container =
        json!({"name": "app", "image": "shop:1", "envFrom": [{"secretRef": {"name": "keys"}}]});
    merged(
        deployment(),
        json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
    )
}

fn overriding(name: &str, operator: &str, path: &str) -> Value {
    let step = json!({"path": path, "operator": operator, "value": 5});
    let rule =
        json!({"targetCluster": {"clusterNames": ["east"]}, "overriders": {"plaintext": [step]}});
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let spec = json!({"resourceSelectors": [selector], "overrideRules": [rule]});
    object(POLICY, "OverridePolicy", name, json!({"spec": spec}))
}

/// Runs in west. In east its pods cannot pull their image, and its Work says so.
fn unpullable() -> Fleet {
    let mut fleet = Fleet::with([deployment(), policy("web", json!({}))]);
    let cause = r#"container "app" cannot pull image "shop:1": not found"#;
    let applied = condition("Applied", "True", "AppliedSuccessful", "applied");
    let told =
        json!({"conditions": [applied, condition("Healthy", "False", "ImagePullFailed", cause)]});
    fleet.deliver("west", true, &json!({}));
    fleet.deliver("east", false, &told);
    let state = json!({"waiting": {"reason": "ErrImagePull", "message": "no\n\u{1b}[2Jsuch tag"}});
    let container = json!({"name": "app", "image": "shop:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let rest = json!({"metadata": {"labels": {"app": "storefront"}}, "status": {"phase": "Pending", "containerStatuses": [container]}});
    let pod = object("v1", "Pod", "storefront-x7k2p", rest);
    fleet.model.put_in(&Site::member("east"), pod);
    fleet
}

#[test]
fn a_healthy_workload_shows_its_whole_path_and_is_read_by_name() {
    let broad = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]});
    let mut fleet = Fleet::with([
        with_secret(),
        object(
            "v1",
            "Secret",
            "keys",
            json!({"data": {"key": "aHVudGVyMg=="}}),
        ),
        policy("web", json!({"propagateDeps": true})),
        policy("everything", broad),
        overriding("patience", "add", "/spec/minReadySeconds"),
    ]);
    check(
        &fleet.explain_as(&deployment(), |_| None).unwrap().0,
        Severity::Stalled,
        "ControllerNotAnswering",
    );
    // The Secret goes first, and then the Deployment.
    fleet.deliver_all();
    fleet.deliver_all();
    let (told, rounds) = fleet.explain_as(&deployment(), |_| None).unwrap();
    assert_snapshot!("healthy", check(&told, Severity::Healthy, ""));
    assert_eq!(rounds.len(), 3);
    for read in rounds.concat() {
        match read {
            Read::Get(target) => assert_ne!(target.kind.name(), "Secret"),
            Read::Select(_, list, _) => assert_ne!(list.kind.group(), "work.karmada.io"),
            Read::List(..) => panic!("{read:?}"),
        }
    }
}

#[test]
fn a_template_without_a_policy_is_told_of_near_misses() {
    let selecting = |name, selector| {
        let selector = merged(
            json!({"apiVersion": "apps/v1", "kind": "Deployment"}),
            selector,
        );
        policy(name, json!({"resourceSelectors": [selector]}))
    };
    let labelled = |value| json!({"labelSelector": {"matchLabels": {"app": value}}});
    let sibling = merged(deployment(), json!({"metadata": {"name": "storefront2"}}));
    let mut fleet = Fleet::with([
        deployment(),
        sibling,
        selecting("sibling", json!({"name": "storefront2"})),
    ]);
    check(&fleet.explain(&deployment()), Severity::Stalled, "NoPolicy");
    for (name, selector) in [
        ("by-name", json!({"name": "storefrnt"})),
        ("kind", json!({"kind": "deployment"})),
        ("label", labelled("store-front")),
        ("unrelated", labelled("billing")),
        ("version", json!({"apiVersion": "v1"})),
    ] {
        fleet.put(selecting(name, selector));
    }
    let told = fleet.explain(&deployment());
    assert_snapshot!("typo", check(&told, Severity::Stalled, "SelectorTypo"));
}

#[test]
fn a_policy_that_came_too_late_is_told_who_has_the_template() {
    let mut fleet = Fleet::with([deployment(), policy("first", json!({}))]);
    fleet.put(policy("urgent", json!({"priority": 10})));
    fleet.deliver_all();
    let told = fleet.explain(&deployment());
    assert_snapshot!("lost", check(&told, Severity::Degraded, "ClaimLost"));
}

#[test]
fn a_tie_is_told_with_the_rule_that_broke_it() {
    let told = |replicas: i32, placement: Value| {
        let web = merged(deployment(), json!({"spec": {"replicas": replicas}}));
        let mut fleet = Fleet::with([web, policy("web", json!({"placement": placement}))]);
        let told = fleet.explain(&deployment());
        let choices = &told.placement.as_ref().unwrap().clusters;
        let most = choices.iter().max_by_key(|it| it.replicas).unwrap();
        let ties = told.notes.iter().filter(|note| note.contains("won a tie"));
        (most.cluster.clone(), ties.cloned().collect::<String>())
    };
    let even = json!({"replicaScheduling": {"weightPreference": null}});
    assert_eq!(told(3, even.clone()).1, "");
    let (winner, note) = told(4, even.clone());
    let (losers, order) = match winner.as_str() {
        "east" => ("north, west", "first"),
        _ => ("east, north", "last"),
    };
    let said = format!("{winner} won a tie with {losers} for a spare replica.");
    assert!(note.starts_with(&said), "{note}");
    assert!(note.ends_with(&format!("UID the {order} wins.")), "{note}");

    let one = json!([{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]);
    let (_, note) = told(4, merged(even, json!({"spreadConstraints": one})));
    let said = "east won a tie with north, west for a place.";
    assert!(note.starts_with(said), "{note}");
}

#[test]
fn each_stall_on_the_hub_comes_first_with_its_cause() {
    let packed = json!({"replicaDivisionPreference": "Aggregated", "weightPreference": null});
    let nowhere = json!({"clusterAffinity": {"clusterNames": ["eats"]}});
    let web = |spec| policy("web", spec);
    let huge = merged(deployment(), json!({"spec": {"replicas": 100}}));
    let cases = [
        (
            "NoClusterFit",
            vec![deployment(), web(json!({"placement": nowhere}))],
        ),
        (
            "Unschedulable",
            vec![
                huge,
                web(json!({"placement": {"replicaScheduling": packed}})),
            ],
        ),
        (
            "DependencyMissing",
            vec![with_secret(), web(json!({"propagateDeps": true}))],
        ),
        (
            "Suspended",
            vec![
                deployment(),
                web(json!({"suspension": {"dispatching": true}})),
            ],
        ),
        (
            "ApplyOverridePolicyFailed",
            vec![
                deployment(),
                web(json!({})),
                overriding("broken", "replace", "/spec/nothing"),
            ],
        ),
    ];
    for (reason, objects) in cases {
        let mut fleet = Fleet::with(objects);
        fleet.deliver_all();
        let told = fleet.explain(&deployment());
        let verdict = match reason {
            // Its copies run all the same.
            "DependencyMissing" => Severity::Degraded,
            _ => Severity::Stalled,
        };
        assert_snapshot!(reason, check(&told, verdict, reason));
    }
}

#[test]
fn a_member_without_the_crd_is_named_even_though_the_others_run_it_all() {
    let lacking = merged(cluster("west"), json!({"status": {"apiEnablements": null}}));
    let mut fleet = Fleet::with([lacking, deployment(), policy("web", json!({}))]);
    fleet.deliver_all();
    let told = fleet.explain(&deployment());
    assert_snapshot!("no_crd", check(&told, Severity::Degraded, "KindNotServed"));
    let told = fleet.explain_as(&deployment(), as_tenant).unwrap().0;
    check(&told, Severity::Degraded, "KindNotServed");
}

#[test]
fn a_pods_cause_is_read_from_the_member() {
    let told = unpullable().explain(&deployment());
    assert_snapshot!(
        "unpullable",
        check(&told, Severity::Stalled, "ImagePullFailed")
    );
    assert_snapshot!("json", serde_json::to_string_pretty(&told).unwrap());
}

#[test]
fn a_pull_or_unreachable_member_is_judged_by_its_work_with_the_reports_age() {
    let mut fleet = unpullable();
    fleet.put(merged(
        cluster("east"),
        json!({"spec": {"syncMode": "Pull"}}),
    ));
    let silent = |read: &Read| {
        assert_ne!(*read.site(), Site::member("east"));
        (*read.site() != Site::Hub).then_some(Cause::Unreachable)
    };
    let told = fleet.explain_as(&deployment(), silent).unwrap().0;
    assert_snapshot!("unread", check(&told, Severity::Stalled, "ImagePullFailed"));
}

pub(crate) fn as_tenant(read: &Read) -> Option<Cause> {
    let (_, namespace) = read.place();
    (*read.site() != Site::Hub || namespace != "shop").then_some(Cause::Forbidden)
}

#[test]
fn a_tenant_gets_the_verdict_from_the_binding() {
    let mut fleet = unpullable();
    let told = fleet.explain_as(&deployment(), as_tenant).unwrap().0;
    assert_snapshot!("tenant", check(&told, Severity::Stalled, "ImagePullFailed"));
    fleet.deliver_all();
    let told = fleet.explain_as(&deployment(), as_tenant).unwrap().0;
    check(&told, Severity::Healthy, "");
}

#[test]
fn a_copy_that_shows_no_fault_is_on_its_way_for_five_minutes() {
    let mut fleet = Fleet::with([deployment(), policy("web", json!({}))]);
    fleet.deliver("west", true, &json!({}));
    fleet.deliver("east", false, &json!({}));
    let told = fleet.explain(&deployment());
    assert_snapshot!("starting", check(&told, Severity::Underway, "Unhealthy"));
    fleet.model.now = ago(-301);
    check(
        &fleet.explain(&deployment()),
        Severity::Stalled,
        "Unhealthy",
    );
}

#[test]
fn a_controller_that_has_stopped_shows_by_its_lease_or_by_what_it_leaves_undone() {
    let mut fleet = Fleet::with([policy("web", json!({}))]);
    fleet.put(merged(
        deployment(),
        json!({"metadata": {"creationTimestamp": ago(2)}}),
    ));
    check(&fleet.explain(&deployment()), Severity::Underway, "Queued");
    fleet.put(deployment());
    let told = fleet.explain(&deployment());
    assert_snapshot!(
        "unanswered",
        check(&told, Severity::Stalled, "ControllerNotAnswering")
    );

    let lease = |name, age| {
        let renewed = ago(age).to_string().replace('Z', ".000000Z");
        let rest =
            json!({"metadata": {"namespace": "karmada-system"}, "spec": {"renewTime": renewed}});
        object("coordination.k8s.io/v1", "Lease", name, rest)
    };
    fleet.put(lease("flotilla-controller", 1));
    check(&fleet.explain(&deployment()), Severity::Underway, "Queued");
    fleet.settle();
    fleet.deliver_all();
    fleet.put(lease("flotilla-detector-status", 9000));
    check(&fleet.explain(&deployment()), Severity::Healthy, "");
    fleet.put(lease("flotilla-controller", 300));
    let told = fleet.explain(&deployment());
    assert_snapshot!(
        "lapsed",
        check(&told, Severity::Stalled, "ControllerNotRunning")
    );
}

#[test]
fn what_cannot_be_read_is_an_error_and_no_verdict() {
    let mut fleet = Fleet::with([]);
    let mut error = |cause| {
        let told = fleet.explain_as(&deployment(), |_| cause);
        told.unwrap_err().to_string()
    };
    assert!(error(None).contains("has no Deployment shop/storefront"));
    assert!(error(Some(Cause::KindMissing)).contains("flotilla init"));
    assert!(error(Some(Cause::Forbidden)).contains("cannot read the hub"));
    assert!(error(Some(Cause::Unreachable)).contains("cannot read the hub"));
}

#[test]
fn a_rollout_is_told_as_its_wait_or_its_failure_and_not_as_copies_that_lag() {
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": ["east"]}});
    let rollout = json!({"stages": [canary, {"name": "main", "approval": "Manual"}]});
    let staged = policy("web", json!({"flotilla": {"rollout": rollout}}));
    let pod = json!({"spec": {"containers": [{"name": "app", "image": "shop:2"}]}});
    let edited = merged(deployment(), json!({"spec": {"template": pod}}));
    for (is_ready, verdict, reason) in [
        (true, Severity::Waiting, "AwaitingApproval"),
        (false, Severity::Stalled, "RolloutHalted"),
    ] {
        let mut fleet = Fleet::with([deployment(), staged.clone()]);
        fleet.deliver_all();
        let at = fleet.target(&edited);
        fleet
            .model
            .edit(&at, |it| it["spec"] = edited["spec"].clone());
        fleet.settle();
        fleet.deliver("east", is_ready, &json!({}));
        fleet.model.now = ago(-600);
        fleet.settle();
        let told = fleet.explain(&edited);
        assert!(
            check(&told, verdict, reason).contains("Stage main: "),
            "{told}"
        );
    }
}
