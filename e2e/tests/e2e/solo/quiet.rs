//! Writes are what a fleet costs, so they are counted.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Writes, condition, eventually, holds, says};
use serde_json::{Value, json};

/// Longer than a policy's counts are held back.
const CALM: Duration = Duration::from_secs(6);
pub(crate) const ALL: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1), ("cluster3", 2)];

/// A policy for every ConfigMap of the app's namespace.
pub(crate) fn policy_for_maps(app: &App, clusters: &[(&str, i64)]) -> Value {
    let mut policy = app.policy_for("v1", "ConfigMap", clusters);
    policy["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"map": "yes"}}}]);
    policy
}

pub(crate) fn maps(count: usize) -> Vec<Value> {
    let map = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("map{index}"), "labels": {"map": "yes"}}});
    (0..count).map(map).collect()
}

/// The UIDs of the copies of those maps in one member, which must have `count` of them.
pub(crate) fn maps_in(app: &App, cluster: &str, count: usize) -> Result<Vec<Value>> {
    let found = app.member(cluster).list_labelled("cm", "map=yes")?;
    ensure!(
        found.len() == count,
        "{cluster} has {} maps, not {count}",
        found.len()
    );
    Ok(found
        .into_iter()
        .map(|mut map| map["metadata"]["uid"].take())
        .collect())
}

/// Waits for the writes with which a controller begins: the namespaces' Works and their count.
#[track_caller]
pub(super) fn await_first_counts(fleet: &Fleet) {
    eventually("every cluster's changes are counted", || {
        let is_counted = |it: &Value| it["status"]["flotilla"]["epoch"].is_object();
        holds!(fleet.hub().list("clusters")?.iter().all(is_counted))?;
        let is_applied = |it: &Value| condition(it, "Applied")["status"] == "True";
        holds!(fleet.hub().list("works")?.iter().all(is_applied))
    });
}

#[test]
fn when_nothing_changes_nothing_is_written_even_by_a_restart() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "quiet", ALL)?;
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    for (cluster, pods) in ALL {
        let pointer = "/status/resourceSummary/allocated/pods";
        (fleet.hub()).await_field("cluster", cluster, pointer, pods.to_string());
    }
    app.hub().await_field("pp", "web", "/status/healthy", 1);
    await_first_counts(&fleet);
    let on_hub = fleet.hub().settled_writes(CALM, &[])?;
    let written = || {
        fleet
            .controller()
            .metrics()
            .map(|metrics| metrics.sum("flotilla_writes_total", &[]))
    };
    let applies = || -> Result<u64> {
        fleet
            .members()
            .iter()
            .map(|it| Ok(it.writes()?.count("deployments", "APPLY")))
            .sum()
    };
    let in_members = applies()?;

    fleet.controller().restart(&[])?;
    fleet.controller().wait_until_idle()?;
    assert_eq!(written()?, None);
    assert_eq!(fleet.hub().writes()?.since(&on_hub), Writes::default());
    assert_eq!(applies()?, in_members);
    app.scale(8)?;
    app.await_split(&[("cluster1", 2), ("cluster2", 2), ("cluster3", 4)]);
    assert!(
        written()?.is_some(),
        "the count that stayed empty does count"
    );
    Ok(())
}

/// Keeps the members from running any pod, until it is dropped.
struct NoPods<'a>(&'a App<'a>);

impl<'a> NoPods<'a> {
    fn for_app(app: &'a App<'a>) -> Result<Self> {
        let guard = Self(app);
        for member in app.fleet.sandbox().members() {
            member.freeze_controllers()?;
        }
        Ok(guard)
    }
}

impl Drop for NoPods<'_> {
    /// The copies go first, or their pods would start under the next test.
    fn drop(&mut self) {
        let App {
            fleet, namespace, ..
        } = self.0;
        fleet.controller().kill();
        let copies = format!("--raw=/apis/apps/v1/namespaces/{namespace}/deployments");
        for member in fleet.sandbox().members() {
            let deleted = fleet.member(member.name()).run(&["delete", &copies]);
            let restarted = member.restart_controllers();
            if !std::thread::panicking() {
                deleted.expect("the copies can be deleted");
                restarted.expect("the controllers start again");
            }
        }
    }
}

/// The workloads come before their policy, so that all queue at once and their statuses give way.
/// The members run no pods, as each step that a pod takes would be one more status.
#[test]
fn a_new_workload_costs_one_write_in_each_member_and_at_most_twelve_on_the_hub() -> Result<()> {
    const COUNT: u64 = 60;
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "budget")?;
    let _no_pods = NoPods::for_app(&app)?;
    let workload = |index| app.sibling(&format!("web{index}")).deployment(4);
    app.apply(&(0..COUNT).map(workload).collect::<Vec<_>>())?;
    let all = ["cluster1", "cluster2", "cluster3"];
    fleet.await_copies("", "namespace", &app.namespace, &all);
    await_first_counts(&fleet);
    let began = Instant::now();
    let before = fleet.hub().settled_writes(CALM / 3, &["clusters/status"])?;
    let in_members = || -> Result<u64> {
        (fleet.members().iter())
            .map(|it| Ok(it.settled_writes(CALM / 6, &[])?.total()))
            .sum()
    };
    let in_members_before = in_members()?;

    let mut policy = app.policy(ALL);
    policy["spec"]["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    app.apply(&[policy])?;
    eventually("all are applied", || {
        let bindings = app.hub().list("rb")?;
        holds!(bindings.len() as u64 == COUNT)?;
        (bindings.iter()).try_for_each(|it| says(it, "FullyApplied", "True", ""))
    });
    eventually("every template has its status", || {
        let written = fleet.hub().writes()?.since(&before);
        holds!(written.count("deployments/status", "PATCH") >= COUNT)
    });
    let written = fleet
        .hub()
        .settled_writes(CALM / 2, &[])?
        .since(&before)
        .without(&["clusters/status"]);
    let by_flotilla = written.total() - 1;
    assert!(by_flotilla <= 12 * COUNT, "{written:?}");
    assert_eq!(in_members()? - in_members_before, 3 * COUNT);
    for (resource, verb, each) in [
        ("deployments", "PATCH", 1),
        ("resourcebindings", "POST", 1),
        ("resourcebindings", "PATCH", 1),
        ("works", "POST", 3),
        ("works", "PATCH", 0),
        ("works/status", "PATCH", 3),
        ("events", "POST", 0),
    ] {
        let count = written.count(resource, verb);
        assert_eq!(count, each * COUNT, "{verb} {resource}: {written:?}");
    }
    let reports = written.count("resourcebindings/status", "PATCH");
    assert!(reports >= COUNT, "{written:?}");
    let counts = written.count("propagationpolicies/status", "PATCH");
    assert!(
        counts <= began.elapsed().as_secs() / 5 + 1,
        "the policy's counts were written {counts} times"
    );
    Ok(())
}
