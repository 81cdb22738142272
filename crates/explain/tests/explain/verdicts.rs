//! What looks healthy and is not, what looks stalled and is not, and what a verdict costs.

use std::collections::BTreeSet;

use flotilla_api::Severity;
use flotilla_api::names;
use flotilla_explain::Source;
use flotilla_runtime::{Cause, Read, Site, Target};
use serde_json::{Value, json};

use crate::fleet::{Fleet, ago, cluster, condition, deployment, merged, object, policy};
use crate::templates::{as_tenant, check};

/// A Work's status with this condition beside `Applied`.
fn saying(type_: &str, reason: &str) -> Value {
    let applied = condition("Applied", "True", "AppliedSuccessful", "applied");
    json!({"conditions": [applied, condition(type_, "False", reason, "the cause")]})
}

fn without_members(read: &Read) -> Option<Cause> {
    (*read.site() != Site::Hub).then_some(Cause::Unreachable)
}

fn job_in_east() -> (Fleet, Value) {
    let pod = json!({"spec": {"containers": [{"name": "app", "image": "shop:1"}]}});
    let job = object(
        "batch/v1",
        "Job",
        "report",
        json!({"spec": {"template": pod}}),
    );
    let served =
        json!({"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]});
    let east = merged(
        cluster("east"),
        json!({"status": {"apiEnablements": [served]}}),
    );
    let spec = json!({
        "resourceSelectors": [{"apiVersion": "batch/v1", "kind": "Job"}],
        "placement": {"replicaScheduling": null, "clusterAffinity": {"clusterNames": ["east"]}},
    });
    (Fleet::with([east, job.clone(), policy("jobs", spec)]), job)
}

#[test]
fn a_job_whose_pods_never_start_is_stalled_for_those_who_cannot_read_its_member() {
    let (mut fleet, job) = job_in_east();
    fleet.deliver("east", true, &json!({}));
    check(&fleet.explain(&job), Severity::Healthy, "");
    fleet.deliver("east", true, &saying("Healthy", "ImagePullFailed"));
    for refusal in [without_members, as_tenant] {
        let told = fleet.explain_as(&job, refusal).unwrap().0;
        check(&told, Severity::Stalled, "ImagePullFailed");
    }
}

#[test]
fn a_job_that_has_failed_and_was_cleaned_up_is_not_on_its_way() {
    let (mut fleet, job) = job_in_east();
    let identifier = json!({"ordinal": 0, "group": "batch", "version": "v1", "kind": "Job", "resource": "jobs", "namespace": "shop", "name": "report"});
    let status = json!({"failed": 1, "conditions": [condition("Failed", "True", "BackoffLimitExceeded", "")]});
    let failed = json!({"identifier": identifier, "health": "Unhealthy", "status": status});
    fleet.deliver("east", false, &json!({"manifestStatuses": [failed]}));
    let kind = fleet.target(&job).kind;
    let copy = Target::new(Site::member("east"), &kind, "shop", "report");
    assert!(fleet.model.remove(&copy).is_some());
    check(&fleet.explain(&job), Severity::Stalled, "RunFailed");
}

#[test]
fn a_missing_dependency_is_a_finding_unless_every_reference_to_it_is_optional() {
    let secret = |optional| json!({"secretRef": {"name": "keys", "optional": optional}});
    for (references, verdict, reason) in [
        (json!([secret(true)]), Severity::Healthy, ""),
        (
            json!([secret(true), secret(false)]),
            Severity::Degraded,
            "DependencyMissing",
        ),
    ] {
        let container = json!({"name": "app", "image": "shop:1", "envFrom": references});
        let pod = json!({"spec": {"containers": [container]}});
        let web = merged(deployment(), json!({"spec": {"template": pod}}));
        let mut fleet = Fleet::with([web.clone(), policy("web", json!({"propagateDeps": true}))]);
        fleet.deliver_all();
        check(&fleet.explain(&web), verdict, reason);
        check(
            &fleet.explain_as(&web, as_tenant).unwrap().0,
            verdict,
            reason,
        );
        if !reason.is_empty() {
            fleet.deliver("east", false, &json!({}));
            check(&fleet.explain(&web), Severity::Stalled, reason);
        }
    }
}

#[test]
fn a_tenant_is_told_at_once_of_a_script_that_cannot_read_a_copy() {
    let mut fleet = Fleet::with([deployment(), policy("web", json!({}))]);
    fleet.deliver_all();
    fleet.deliver("east", true, &saying("Interpreted", "ReflectStatusFailed"));
    let told = fleet.explain_as(&deployment(), as_tenant).unwrap().0;
    check(&told, Severity::Stalled, "ScriptFailed");
}

#[test]
fn a_copy_that_was_healthy_a_moment_ago_has_not_been_unhealthy_for_days() {
    let mut fleet = Fleet::with([deployment(), policy("web", json!({}))]);
    fleet.deliver_all();
    fleet.model.now = ago(-200_000);
    fleet.execute("east", false, &json!({}));
    check(
        &fleet.explain(&deployment()),
        Severity::Underway,
        "Unhealthy",
    );
}

#[test]
fn a_policy_is_not_called_healthy_because_its_bindings_are_hidden() {
    let web = policy("web", json!({}));
    let mut fleet = Fleet::with([deployment(), web.clone()]);
    let hidden = |read: &Read| matches!(read, Read::Select(..)).then_some(Cause::Forbidden);
    let told = fleet.explain_as(&web, hidden).unwrap().0;
    check(&told, Severity::Underway, "TemplateNotHealthy");
}

#[test]
fn a_namespace_that_no_cluster_was_sent_is_not_healthy() {
    let mut fleet = Fleet::with([]);
    let metadata = json!({"name": "shop", "creationTimestamp": ago(60)});
    let shop = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    fleet.put(shop.clone());
    check(&fleet.explain(&shop), Severity::Stalled, "NotSent");
}

#[test]
fn a_large_fleet_costs_two_lists_of_works_and_32_members_with_the_ill_ones_first() {
    let more: Vec<String> = (0..33).map(|number| format!("edge{number}")).collect();
    let mut fleet = Fleet::with([]);
    for name in &more {
        fleet.model.put(cluster(name));
        let home = json!({"name": names::execution_namespace(name)});
        fleet
            .model
            .put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": home}));
    }
    fleet.put(deployment());
    fleet.put(policy(
        "web",
        json!({"placement": {"replicaScheduling": null}}),
    ));
    fleet.settle();
    for name in more.iter().map(String::as_str).chain(["east", "north"]) {
        fleet.execute(name, true, &json!({}));
    }
    fleet.execute("west", false, &json!({}));

    let (told, rounds) = fleet.explain_as(&deployment(), |_| None).unwrap();
    check(&told, Severity::Underway, "Unhealthy");
    let last = told.copies.last().unwrap();
    assert_eq!(
        (told.copies.len(), last.cluster.as_str(), last.source),
        (36, "west", Source::Member)
    );
    let (of_hub, of_members): (Vec<Read>, Vec<Read>) = rounds
        .concat()
        .into_iter()
        .partition(|read| *read.site() == Site::Hub);
    let members: BTreeSet<&Site> = of_members.iter().map(Read::site).collect();
    assert_eq!(members.len(), 32);
    assert!(of_hub.len() < 20, "{of_hub:?}");
}
