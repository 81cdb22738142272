//! `cordon`, `taint` and `drain`, on a cluster with a Deployment, a StatefulSet and a claim.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, eventually};
use serde_json::json;

use crate::shared::takeover::pods;

/// The keys and values of a cluster's taints.
fn taints(fleet: &Fleet, cluster: &str) -> Result<String> {
    let cluster = fleet.hub().object("cluster", cluster)?;
    let taints = cluster["spec"]["taints"].as_array().into_iter().flatten();
    let written = taints.map(|taint| {
        let parts = ["key", "value"].map(|part| taint[part].as_str().unwrap_or_default());
        parts.join("=")
    });
    Ok(Vec::from_iter(written).join(" "))
}

#[test]
fn a_drain_refuses_to_strand_a_workload_waits_for_its_successor_and_keeps_data() -> Result<()> {
    let fleet = Fleet::exclusive();
    let run = |line: &str| fleet.flotilla(&line.split(' ').collect::<Vec<_>>());

    let web = App::new(&fleet, "drain")?;
    let (db, member) = (web.sibling("db"), web.member("cluster3"));
    let mut set = db.deployment(1);
    set["kind"] = "StatefulSet".into();
    let mut only_here = db.policy_for("apps/v1", "StatefulSet", &[("cluster3", 1)]);
    only_here["spec"]["resourceSelectors"]
        .as_array_mut()
        .unwrap()
        .push(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim});
    let split = [("cluster1", 1), ("cluster3", 1)];
    web.apply(&[web.policy(&split), web.deployment(2), only_here, set, claim])?;
    web.await_split(&split);
    member.await_field("sts", "db", "/status/readyReplicas", 1);
    let data = eventually("the claim is there", || member.object("pvc", "data"));
    let (staying, leaving) = (pods(&web.member("cluster1"))?, pods(&member)?);

    let said = run("drain cluster3")?.failure()?;
    assert!(
        said.contains("/db: ") && said.contains("no other cluster") && !said.contains("/web"),
        "{said}"
    );
    assert_eq!(
        (taints(&fleet, "cluster3")?, pods(&member)?),
        (String::new(), leaving)
    );

    // The StatefulSet may go to cluster2 now, but no pod can start there or in cluster1.
    let terms = json!([{"affinityName": "first", "clusterNames": ["cluster3"]}, {"affinityName": "then", "clusterNames": ["cluster2"]}]);
    db.edit_policy(json!({"placement": {"clusterAffinity": null, "replicaScheduling": null, "clusterAffinities": terms}}))?;
    for cluster in ["cluster1", "cluster2"] {
        fleet
            .member(cluster)
            .run(&["taint", "nodes", "--all", "full:NoSchedule"])?;
    }
    eventually("all of it has somewhere to go", || {
        run("drain cluster3 --dry-run")?.success()
    });
    assert_eq!(taints(&fleet, "cluster3")?, "");
    eventually("only the Deployment is left, and says why", || {
        let said = run("drain cluster3 --timeout=1s")?.failure()?;
        let (_, left) = said.split_once("the time is up").unwrap_or_default();
        ensure!(
            left.contains("/web: ")
                && left.contains("cluster1 to be healthy")
                && !left.contains("/db"),
            "{said}"
        );
        Ok(())
    });
    member.absent("sts", "db")?;
    assert_eq!(web.copy("cluster3")?["status"]["readyReplicas"], 1);

    for cluster in ["cluster1", "cluster2"] {
        fleet
            .member(cluster)
            .run(&["taint", "nodes", "--all", "full-"])?;
    }
    let said = run("drain cluster3 --timeout=90s")?.success()?;
    assert!(said.contains("stays: it holds data"), "{said}");
    web.await_split(&[("cluster1", 2)]);
    assert!(pods(&web.member("cluster1"))?.is_superset(&staying));
    fleet.await_copies(&web.namespace, "sts", "db", &["cluster2"]);
    let kept = member.object("pvc", "data")?["metadata"].take();
    assert!(kept["uid"] == data["metadata"]["uid"] && kept["deletionTimestamp"].is_null());
    let forced = run("drain cluster2 --force")?.success()?;
    assert!(forced.contains("cannot leave"), "{forced}");
    web.member("cluster2").object("sts", "db")?;
    run("uncordon cluster2 cluster3")?.success()?;
    assert_eq!(taints(&fleet, "cluster3")?, "");

    run("taint clusters cluster1 cluster2 gpu=a:NoSchedule")?.success()?;
    assert!(
        run("taint cluster1 gpu=b:NoSchedule")?
            .failure()?
            .contains("--overwrite")
    );
    run("taint cluster1 gpu=b:NoSchedule --overwrite")?.success()?;
    assert!(
        run("taint cluster1 cluster3 gpu-")?
            .failure()?
            .contains("cluster3")
    );
    assert_eq!(
        run("cordon cluster1")?.success()?,
        "cluster/cluster1 cordoned\n"
    );
    assert_eq!(
        run("cordon cluster1")?.success()?,
        "cluster/cluster1 unchanged\n"
    );
    assert_eq!(
        taints(&fleet, "cluster1")?,
        "gpu=b cluster.karmada.io/unschedulable="
    );
    run("uncordon cluster1")?.success()?;
    run("taint cluster1 cluster2 gpu-")?.success()?;
    assert_eq!(taints(&fleet, "cluster1")?, "");
    Ok(())
}
