//! A database that does not come up, explained from its missing policy down to its pods.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, UNPULLABLE, eventually, holds};
use serde_json::json;

const NAMESPACE: &str = "kvrocks";
const DATABASE: &str = "kvrocks/sessions";
const CRD: &str = "kvrocks.example.com";

#[test]
fn a_database_that_does_not_come_up_is_explained_at_every_step() -> Result<()> {
    let fleet = Fleet::exclusive();
    let member = fleet.member("cluster1").ns(NAMESPACE);
    let stall = |cause: &[&str]| fleet.await_stall(NAMESPACE, DATABASE, cause);
    for cluster in [fleet.member("cluster1"), fleet.hub()] {
        cluster.apply_file("examples/kvrocks-crd.yaml")?;
    }
    eventually("the kind is served", || fleet.hub().run(&["get", CRD]));
    let hub = fleet.example("kvrocks")?;
    stall(&["no policy matches it"]);

    fleet.hub().apply_file("examples/kvrocks-policy.yaml")?;
    fleet.await_copies(NAMESPACE, "secret", "sessions-password", &["cluster1"]);
    let silent = "cluster1: no operator has written a status";
    hub.await_condition("rb", "sessions-kvrocks", "Healthy", &["NoStatus", silent]);
    hub.await_condition(
        "rb",
        "sessions-kvrocks",
        "Scheduled",
        &["cluster2: gets no copy"],
    );
    stall(&[
        silent,
        "cluster2: it gets no copy",
        "the CRD is missing there",
    ]);

    // The test plays the operator.
    let uid = member.object(CRD, "sessions")?["metadata"]["uid"].take();
    let app = App {
        fleet: &fleet,
        namespace: NAMESPACE.to_owned(),
        name: "sessions".to_owned(),
    };
    let mut set = app.deployment(1);
    set["kind"] = "StatefulSet".into();
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "KVRocks", "name": "sessions", "uid": uid}]);
    set["spec"]["template"]["spec"]["containers"][0]["image"] = UNPULLABLE.into();
    member.apply(&set.to_string())?;
    stall(&["cannot pull image", "Pod sessions-0 in cluster1"]);

    let running = r#"--patch={"status": {"phase": "Running", "readyReplicas": 2}}"#;
    member.run(&[
        "patch",
        CRD,
        "sessions",
        "--subresource=status",
        "--type=merge",
        running,
    ])?;
    let only_the_first =
        json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["cluster1"]}}}});
    hub.patch("pp", "databases", &only_the_first)?;
    hub.await_condition("rb", "sessions-kvrocks", "Healthy", &["True"]);
    let told = fleet.await_all_well(NAMESPACE, DATABASE);
    assert!(
        told.contains("Secret kvrocks/sessions-password: follows it"),
        "{told}"
    );

    fleet.controller().kill();
    hub.patch(CRD, "sessions", &json!({"spec": {"replicas": 3}}))?;
    member.freeze()?;
    eventually("a member that does not answer shows as unknown", || {
        let told = fleet.flotilla(&["explain", DATABASE, "-n", NAMESPACE, "--timeout=500ms"])?;
        holds!(
            told.stdout
                .contains("live state unknown: no answer within 500ms")
        )
    });
    member.thaw()?;
    stall(&["no controller is running"]);

    fleet.controller().restart(&[])?;
    hub.delete(CRD, "sessions")?;
    eventually("the copy is gone", || member.absent(CRD, "sessions"));
    hub.run(&["delete", "ric/kvrocks", &format!("crd/{CRD}")])?;
    member.run(&["delete", "crd", CRD]).map(drop)
}
