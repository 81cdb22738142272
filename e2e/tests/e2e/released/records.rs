//! Flotilla's own records outlast other writers of a status, and members that protect `kube-system`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::digest_of_json;
use flotilla_e2e::{App, Fleet, Kubectl, condition, eventually, holds, says};
use serde_json::{Value, json};

use crate::released::{self, PULLED, PUSHED};
use crate::shared::takeover::list;

const BOTH: [&str; 2] = [PUSHED, PULLED];

/// Updates an object's status as a client does that knows only Karmada's fields.
fn update_status_as_karmada_does(hub: &Kubectl, kind: &str, name: &str) {
    eventually("the status is replaced", || {
        let mut object = hub.object(kind, name)?;
        let status = object["status"].as_object_mut().context("no status")?;
        status.remove("flotilla").context("nothing to drop")?;
        let replace = ["replace", "--subresource=status", "--filename=-"];
        hub.output(&replace, &object.to_string())?.success()
    });
}

fn record(fleet: &Fleet, cluster: &str) -> Result<Value> {
    Ok(fleet.hub().object("cluster", cluster)?["status"]["flotilla"].take())
}

fn lacks(fleet: &Fleet, cluster: &str, type_: &str) -> Result<()> {
    holds!(condition(&fleet.hub().object("cluster", cluster)?, type_).is_null())
}

/// Waits until the Works are counted as they are, and the member has the count in this namespace.
#[track_caller]
fn await_recorded(fleet: &Fleet, cluster: &str, namespace: &str) {
    let home = fleet.hub().ns(&format!("karmada-es-{cluster}"));
    let version = |it: &Value| json!([it["metadata"]["uid"], it["metadata"]["generation"]]);
    eventually("the member has the hub's count", || {
        let works = Value::from_iter(home.list("works")?.iter().map(version));
        let epoch = record(fleet, cluster)?["epoch"].take();
        ensure!(epoch["works"] == digest_of_json(&works), "a count is owed");
        let count = format!("/{}\"", epoch["number"]);
        let leases = fleet.member(cluster).ns(namespace).list("leases")?;
        let marks = leases.iter().map(|it| &it["metadata"]["annotations"]);
        holds!(json!(Vec::from_iter(marks)).to_string().contains(&count))
    });
}

fn deliver(app: &App, image: &str) -> Result<()> {
    app.set_image(image)?;
    eventually("the edit has arrived", || {
        BOTH.iter()
            .try_for_each(|it| holds!(app.image_in(it)? == image))
    });
    Ok(())
}

/// One test, since each step needs the fleet as the last one left it. The Pull member's agent has
/// only the rights that the release gave it.
#[test]
fn an_erased_record_stops_no_delivery_and_hides_no_restore() -> Result<()> {
    let fleet = released::load()?;
    let _agent = released::upgrade(&fleet, &[])?;
    let app = released::app(&fleet, "plain");
    a_cluster_status_without_flotillas_part_gets_it_back(&app)?;
    a_finished_job_does_not_run_again_when_its_report_is_erased(&app.sibling("once"))?;
    a_member_that_protects_kube_system_keeps_its_record_elsewhere_or_says_so(&app)?;
    a_restore_is_noticed_though_the_status_is_erased_before_and_after(&app)?;
    a_hub_whose_objects_come_from_another_api_server_pauses_by_itself(&app)
}

fn a_cluster_status_without_flotillas_part_gets_it_back(app: &App) -> Result<()> {
    let (fleet, hub) = (app.fleet, app.fleet.hub());
    let removals = json!([{"at": "2999-01-01T00:00:00Z", "count": 3}]);
    let patch = json!({"status": {"flotilla": {"removals": removals}}}).to_string();
    for cluster in BOTH {
        let status = ["--subresource=status", "--type=merge", "--patch", &patch];
        hub.run(&[&["patch", "cluster", cluster], &status[..]].concat())?;
    }
    // The upgrade may still be rewriting Works.
    fleet.controller().wait_until_idle()?;
    hub.settled_writes(Duration::from_secs(2), &[])?;
    for cluster in BOTH {
        await_recorded(fleet, cluster, "kube-system");
        eventually("the removals are kept apart from the status", || {
            let name = format!("{cluster}.record");
            let kept = hub.ns("karmada-cluster").object("lease", &name)?;
            holds!(
                kept["metadata"]["annotations"]
                    .to_string()
                    .contains("2999-")
            )
        });
    }
    let before = BOTH.map(|cluster| record(fleet, cluster));

    // Nothing in the controller's memory may be needed.
    fleet.controller().kill();
    for cluster in BOTH {
        update_status_as_karmada_does(&hub, "cluster", cluster);
    }
    eventually("the agent has written its part again", || {
        holds!(record(fleet, PULLED)?["freeRoom"].is_array())
    });
    lacks(fleet, PULLED, "HubBehind")?;
    fleet.controller().restart(&[])?;
    for (cluster, before) in BOTH.into_iter().zip(before) {
        let before = before?;
        eventually("the record is back", || {
            let now = record(fleet, cluster)?;
            ensure!(
                now["epoch"] == before["epoch"] && now["removals"] == removals,
                "{now}"
            );
            holds!(now["freeRoom"].is_array())
        });
        update_status_as_karmada_does(&hub, "cluster", cluster);
    }
    deliver(app, "app:2")?;
    holds!(!fleet.controller().log()?.contains("stopped writing"))?;
    BOTH.iter().try_for_each(|it| lacks(fleet, it, "HubBehind"))
}

fn a_finished_job_does_not_run_again_when_its_report_is_erased(job: &App) -> Result<()> {
    let mut policy = job.policy_for("batch/v1", "Job", &[]);
    policy["spec"]["placement"] = json!({"clusterAffinity": {"clusterNames": BOTH}});
    let pod = json!({
        "spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]},
    });
    let template = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job.name}, "spec": {"template": pod}});
    job.apply(&[policy, template])?;
    (job.hub()).await_condition("job", &job.name, "Complete", &["True"]);
    for cluster in BOTH {
        job.member(cluster).run(&["delete", "job", &job.name])?;
    }
    let erased = [job.works()?, job.sibling("plain").works()?].concat();
    let text = |work: &Value, field| {
        work["metadata"][field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    for work in &erased {
        let home = job.fleet.hub().ns(&text(work, "namespace"));
        update_status_as_karmada_does(&home, "work", &text(work, "name"));
    }
    for work in &erased {
        let home = job.fleet.hub().ns(&text(work, "namespace"));
        let earlier = &work["status"]["flotilla"];
        let generation = earlier["observedGeneration"]
            .as_i64()
            .context("no report")?;
        let uid = earlier.get("templateUid").context("no template")?;
        eventually("its report is back", || {
            let report = home.object("work", &text(work, "name"))?["status"]["flotilla"].take();
            holds!(report["templateUid"] == *uid)?;
            // The report that was erased may have been one edit behind.
            holds!(report["observedGeneration"].as_i64() >= Some(generation))
        });
    }
    for cluster in BOTH {
        job.member(cluster).absent("job", &job.name)?;
    }
    Ok(())
}

/// Has a member refuse Flotilla's Leases in these namespaces, as GKE Autopilot does in the first.
fn protect(member: &Kubectl, namespaces: &[&str]) -> Result<()> {
    const ADMISSION: &str = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["leases"]});
    let allowed = format!(
        "!object.metadata.name.startsWith('flotilla-') || !(request.namespace in {})",
        json!(namespaces)
    );
    let check = json!({"expression": allowed, "reason": "Forbidden", "message": "the namespace is managed"});
    let metadata = json!({"name": "managed"});
    member.apply(&list(&[
        json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}}),
        json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": {"policyName": "managed", "validationActions": ["Deny"]}}),
    ]))?;
    let metadata = json!({"name": "flotilla-probe", "namespace": namespaces.last()});
    let probe =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    eventually("the rule is in force", || {
        let create = ["create", "--dry-run=server", "--filename=-"];
        holds!(
            member
                .output(&create, &probe.to_string())?
                .failure()?
                .contains("is managed")
        )
    });
    Ok(())
}

fn a_member_that_protects_kube_system_keeps_its_record_elsewhere_or_says_so(
    app: &App,
) -> Result<()> {
    let (fleet, type_) = (app.fleet, "NoRestoreProtection");
    protect(&fleet.member(PULLED), &["kube-system"])?;
    protect(&fleet.member(PUSHED), &["kube-system", "karmada-cluster"])?;
    deliver(app, "app:3")?;
    let words = ["True", "karmada-cluster", "the namespace is managed"];
    fleet
        .hub()
        .await_condition("cluster", PUSHED, type_, &words);
    let checked = fleet.flotilla(&["doctor"])?;
    assert!(checked.stdout.contains("keeps no record"), "{checked}");

    let member = fleet.member(PUSHED);
    member.run(&["create", "namespace", "flotilla-system"])?;
    deliver(app, "app:4")?;
    await_recorded(fleet, PUSHED, "flotilla-system");
    await_recorded(fleet, PULLED, "karmada-cluster");
    eventually("both are protected", || {
        BOTH.iter().try_for_each(|it| lacks(fleet, it, type_))
    });
    Ok(())
}

/// The only change after the backup is a deletion, so no copy is left to show it.
fn a_restore_is_noticed_though_the_status_is_erased_before_and_after(app: &App) -> Result<()> {
    let (fleet, hub) = (app.fleet, app.fleet.hub());
    fleet.controller().kill();
    for cluster in BOTH {
        update_status_as_karmada_does(&hub, "cluster", cluster);
    }
    let snapshot = fleet.snapshot_hub()?;
    fleet.controller().restart(&[])?;
    app.hub().delete("deploy", &app.name)?;
    eventually("it is gone", || app.is_gone());
    await_recorded(fleet, PUSHED, "flotilla-system");
    await_recorded(fleet, PULLED, "karmada-cluster");

    fleet.restore_hub(&snapshot)?;
    for cluster in BOTH {
        hub.await_condition("cluster", cluster, "HubBehind", &["True"]);
        update_status_as_karmada_does(&hub, "cluster", cluster);
    }

    for cluster in BOTH {
        eventually("the member is still ahead", || {
            holds!(record(fleet, cluster)?["memberEpoch"].is_number())
        });
        eventually("its Work says so", || {
            says(
                &app.work_in(cluster)?,
                "Applied",
                "False",
                "restored from a backup",
            )
        });
    }
    app.has_split(&[])?;
    fleet
        .flotilla(&["resume", "--accept-hub-version"])?
        .success()?;
    app.await_split(&[(PUSHED, 1), (PULLED, 1)]);
    Ok(())
}

/// Generations start again there, so nothing else could show that the backup is old.
fn a_hub_whose_objects_come_from_another_api_server_pauses_by_itself(app: &App) -> Result<()> {
    let (fleet, system) = (app.fleet, app.fleet.hub().ns("karmada-system"));
    let this = system.object("namespace", "kube-system")?["metadata"]["uid"].take();
    assert_eq!(
        system.object("cm", "flotilla-hub")?["data"]["apiServer"],
        this
    );
    fleet.controller().kill();
    system.patch(
        "cm",
        "flotilla-hub",
        &json!({"data": {"apiServer": "the one that was lost"}}),
    )?;
    fleet.flotilla(&["init"])?.success()?;
    app.set_image("app:old")?;
    fleet.controller().restart(&[])?;
    system.await_field("cm", "flotilla-hub", "/data/paused", "true");
    app.await_condition("FullyApplied", "False", "flotilla resume");
    assert_eq!(app.image_in(PUSHED)?, "app:4");
    fleet.flotilla(&["resume"])?.success()?;
    deliver(app, "app:5")
}
