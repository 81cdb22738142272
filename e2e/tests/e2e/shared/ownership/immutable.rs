//! Which refusals let a running copy be replaced.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, condition, eventually, holds, says};
use serde_json::{Value, json};

use crate::shared::quotas;

const ONE: &[(&str, i64)] = &[("cluster1", 1)];

/// Has cluster1 deny the app's Deployments unless `rule` holds, until the namespace goes.
fn admit_only(app: &App<'_>, rule: &str, denied: &Value) -> Result<()> {
    let (member, name) = (app.member("cluster1"), &app.namespace);
    let uid = member.object("namespace", name)?["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid});
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});
    let deployments = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]});
    let scope = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}, "resourceRules": [deployments]});
    let validation = json!({"expression": rule, "message": "use an immutable tag"});
    let items = [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": scope, "validations": [validation]}),
        ),
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ),
    ];
    member.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    eventually("the rule is in force", || {
        let tried = member.output(
            &["create", "--dry-run=server", "--filename=-"],
            &denied.to_string(),
        )?;
        holds!(tried.stderr.contains("use an immutable tag"))
    });
    Ok(())
}

#[test]
fn a_copy_is_not_deleted_for_a_successor_that_the_member_would_deny() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "denied")?;
    let mut policy = app.policy(ONE);
    policy["spec"]["flotilla"] = json!({"onRecreate": "Adopt"});
    app.apply(&[policy, app.deployment(1)])?;
    app.await_split(ONE);
    let uid = app.uid_in("cluster1")?;
    let mut latest = app.deployment(1);
    latest["spec"]["template"]["spec"]["containers"][0]["image"] = "app:latest".into();
    let rule = "object.spec.template.spec.containers.all(it, !it.image.endsWith(':latest'))";
    admit_only(&app, rule, &latest)?;
    // The second does change an immutable field, and could not be created either.
    let mut reselected = latest.clone();
    reselected["spec"]["selector"]["matchLabels"] = json!({"app": "other"});
    reselected["spec"]["template"]["metadata"]["labels"] = json!({"app": "other"});
    for (successor, words) in [
        (latest, "use an immutable tag"),
        (reselected, "A new copy fails its dry run as well"),
    ] {
        app.hub().run(&["delete", "deploy", "web"])?;
        app.apply(&[successor])?;
        let work = eventually("the refusal is reported", || {
            let work = app.work_in("cluster1")?;
            says(&work, "Applied", "False", words).map(|()| work)
        });
        assert_eq!(condition(&work, "Applied")["reason"], "AppliedFailed");
        eventually("explain gives it, and advises no outage", || {
            let told =
                fleet.flotilla(&["explain", "deploy/web", "-n", &app.namespace, "-o=json"])?;
            ensure!(told.stdout.contains(words), "{told}");
            holds!(!told.stdout.contains("create it again"))
        });
        assert_eq!(app.uid_in("cluster1")?, uid);
    }
    Ok(())
}

#[test]
fn the_dry_run_of_a_successor_is_failed_by_a_full_quota_and_not_by_the_old_node_port() -> Result<()>
{
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "node-port")?;
    let member = app.member("cluster1");
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    let service = |class: &str| {
        let spec = json!({"type": "LoadBalancer", "loadBalancerClass": class, "ports": [{"port": 80, "nodePort": 30017}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
    };
    member.apply(&service("example.com/old").to_string())?;
    let probe = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "probe"}, "spec": {"ports": [{"port": 80}]}});
    quotas::fill(&app, "cluster1", json!({"services": "1"}), probe)?;
    let mut policy = app.policy_for("v1", "Service", ONE);
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    app.apply(&[policy, service("example.com/new")])?;
    eventually("both refusals are given", || {
        let work = app.work_in("cluster1")?;
        says(&work, "Applied", "False", "spec.loadBalancerClass")?;
        says(&work, "Applied", "False", "exceeded quota")
    });
    quotas::lift(&app, "cluster1")?;
    eventually("the field is found immutable", || {
        let work = app.work_in("cluster1")?;
        let applied = condition(&work, "Applied");
        ensure!(applied["reason"] == "ImmutableField", "{applied}");
        Ok(())
    });
    Ok(())
}
