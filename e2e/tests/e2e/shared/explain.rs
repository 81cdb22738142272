//! `flotilla explain`, on workloads that are stalled in many ways at once.

use anyhow::Result;
use flotilla_e2e::{App, Fleet, Output, Split, UNPULLABLE, eventually, flotilla, holds};
use serde_json::{Value, json};

use super::{kubeconfigs, quotas};

const ONE: Split<'static> = &[("cluster1", 1)];

/// A Deployment and its policy, each as `edit` leaves it.
fn pair(app: &App, name: &str, edit: impl FnOnce(&mut Value, &mut Value)) -> Vec<Value> {
    let app = app.sibling(name);
    let (mut deployment, mut policy) = (app.deployment(1), app.policy(ONE));
    edit(&mut deployment["spec"], &mut policy["spec"]);
    vec![policy, deployment]
}

#[test]
fn a_stall_on_the_hub_is_named_in_the_first_lines() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "why")?;
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "overridden"});
    let rule = json!({"overriders": {"plaintext": [{"path": "/spec/nothing", "operator": "replace", "value": 1}]}});
    let broken = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "broken"},
        "spec": {"resourceSelectors": [selector], "overrideRules": [rule]},
    });
    let objects = [
        vec![broken, app.sibling("unwanted").deployment(1)],
        pair(&app, "checkout", |_, policy| {
            policy["resourceSelectors"][0]["name"] = "chekout".into();
        }),
        pair(&app, "contested", |_, policy| {
            policy["priority"] = 10.into()
        }),
        pair(&app, "homeless", |_, policy| {
            policy["placement"] = json!({"clusterAffinity": {"clusterNames": ["cluster9"]}});
        }),
        pair(&app, "enormous", |spec, policy| {
            spec["replicas"] = 100_000.into();
            policy["placement"]["replicaScheduling"] =
                json!({"replicaDivisionPreference": "Aggregated"});
        }),
        pair(&app, "overridden", |_, _| {}),
        pair(&app, "needy", |spec, policy| {
            spec["template"]["spec"]["containers"][0]["envFrom"] =
                json!([{"secretRef": {"name": "keys"}}]);
            policy["propagateDeps"] = true.into();
        }),
        pair(&app, "frozen", |_, policy| {
            policy["suspension"] = json!({"dispatching": true})
        }),
    ];
    app.apply(&objects.concat())?;
    app.sibling("contested").await_split(ONE);
    let mut late = app.sibling("contested").policy(&[("cluster2", 1)]);
    late["metadata"]["name"] = "late".into();
    app.apply(&[late])?;

    let stalls: [(&str, &[&str]); 10] = [
        (
            "deploy/unwanted",
            &["no policy matches it", "Apply a PropagationPolicy"],
        ),
        (
            "deploy/checkout",
            &[r#"the name "chekout", not "checkout""#],
        ),
        (
            "deploy/contested",
            &["/late has lost it to", "priority 10 beats 0"],
        ),
        ("deploy/homeless", &["no cluster fits", "cluster9"]),
        ("deploy/enormous", &["cluster1: too little free room"]),
        (
            "deploy/overridden",
            &["/broken", r#"there is nothing at "/spec/nothing""#],
        ),
        (
            "deploy/needy",
            &["Secret", "/keys", "Create what is missing"],
        ),
        ("deploy/frozen", &["dispatching is suspended"]),
        ("pp/checkout", &[r#"did you mean "checkout"?"#]),
        ("pp/late", &["has lost all that it matches", "/contested"]),
    ];
    for (subject, cause) in stalls {
        fleet.await_stall(&app.namespace, subject, cause);
    }
    Ok(())
}

#[test]
fn a_stall_in_a_member_is_named_by_explain_and_on_the_binding_and_to_a_tenant() -> Result<()> {
    let fleet = Fleet::shared();
    let (app, limited) = (App::new(&fleet, "why")?, App::new(&fleet, "why-quota")?);
    let image = format!("app:{UNPULLABLE}");
    let objects = [
        pair(&app, "web", |spec, _| {
            spec["template"]["spec"]["containers"][0]["image"] = image.as_str().into();
        }),
        pair(&app, "picky", |spec, _| {
            spec["template"]["spec"]["nodeSelector"] = json!({"disk": "none"});
        }),
    ];
    app.apply(&objects.concat())?;
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "report"}, "spec": {"template": pod}});
    let policy = app.sibling("report").policy_for("batch/v1", "Job", ONE);
    app.apply(&[job, policy])?;
    let mut probe = limited.deployment(0)["spec"]["template"].take();
    (probe["apiVersion"], probe["kind"]) = ("v1".into(), "Pod".into());
    probe["metadata"]["name"] = "probe".into();
    quotas::fill(&limited, "cluster1", json!({"pods": "0"}), probe)?;
    (limited.member("cluster1")).apply(&limited.sibling("theirs").deployment(0).to_string())?;
    limited.apply(
        &["web", "theirs"]
            .map(|name| pair(&limited, name, |_, _| {}))
            .concat(),
    )?;

    let stalls = [
        (&app, "web", "ImagePullFailed", "cannot pull image"),
        (&app, "picky", "PodUnschedulable", "No simulated node suits"),
        (&limited, "web", "QuotaExceeded", "exceeded quota: full"),
    ];
    for (app, name, reason, cause) in stalls {
        let binding = format!("{name}-deployment");
        app.hub()
            .await_condition("rb", &binding, "Healthy", &[reason, "cluster1: ", cause]);
        fleet.await_stall(
            &app.namespace,
            &format!("deploy/{name}"),
            &["cluster1: ", cause],
        );
    }
    let hangs = ["False ImagePullFailed", "cluster1: "];
    app.hub()
        .await_condition("rb", "report-job", "Healthy", &hangs);
    fleet.await_stall(&app.namespace, "job/report", &["cannot pull image"]);
    let conflict = ["cluster1: conflict:", "is not managed by Flotilla"];
    fleet.await_stall(&limited.namespace, "deploy/theirs", &conflict);

    let kubeconfig = tenant(&app, "*", "*", &["get", "list"])?;
    let as_tenant = || {
        let args = ["explain", "deploy", "web", "--kubeconfig", &kubeconfig];
        Output::of(flotilla()?.args(args), "")
    };
    let told = eventually("the tenant is told", || {
        as_tenant()?.stall(&["cannot pull image"])
    });
    assert!(told.contains("You may not read"), "{told}");
    app.set_image("app:2")?;
    app.await_condition("Healthy", "True", "");
    eventually("all is well for the tenant", || as_tenant()?.success());
    Ok(())
}

/// The kubeconfig of someone who has only these rights in the app's namespace, which is their
/// default. The rights are in force a moment later.
pub(super) fn tenant(app: &App, group: &str, resource: &str, verbs: &[&str]) -> Result<String> {
    let rbac = "rbac.authorization.k8s.io";
    let named = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "reader"}});
    let [mut role, mut grant] =
        ["Role", "RoleBinding"].map(|kind| named(&format!("{rbac}/v1"), kind));
    role["rules"] = json!([{"apiGroups": [group], "resources": [resource], "verbs": verbs}]);
    grant["roleRef"] = json!({"apiGroup": rbac, "kind": "Role", "name": "reader"});
    grant["subjects"] =
        json!([{"kind": "ServiceAccount", "name": "reader", "namespace": app.namespace}]);
    app.apply(&[named("v1", "ServiceAccount"), role, grant])?;
    let token = app.hub().run(&["create", "token", "reader"])?;
    let mut config = kubeconfigs::read(&app.hub())?;
    config["users"][0]["user"] = json!({"token": token.trim()});
    config["contexts"][0]["context"]["namespace"] = app.namespace.as_str().into();
    let file = format!("{}.kubeconfig", app.namespace);
    app.fleet.scratch().write(&file, &config.to_string())
}

#[test]
fn what_is_well_exits_with_0_and_what_cannot_be_told_with_2() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "well", &[("cluster1", 2), ("cluster2", 1)])?;
    let namespace = app.namespace.as_str();
    let told = fleet.await_all_well(namespace, "deploy/web");
    assert!(
        told.contains("cluster1: 2 replicas (3 x weight 2 / 3 = 2)"),
        "{told}"
    );
    eventually("the members themselves are read", || {
        let json = fleet.flotilla(&["explain", "deploy/web", "-n", namespace, "-o", "json"])?;
        let told: Value = serde_json::from_str(&json.success()?)?;
        holds!(told["verdict"] == "Healthy" && told["copies"][1]["source"] == "Member")
    });
    for subject in ["pp/web", &format!("ns/{namespace}")] {
        fleet.await_all_well(namespace, subject);
    }
    eventually(
        "all is well with the cluster, but for other tests' holds",
        || {
            let json = fleet.flotilla(&["explain", "cluster/cluster1", "-o", "json"])?;
            let told: Value = serde_json::from_str(&json.stdout)?;
            let mut findings = told["findings"].as_array().into_iter().flatten();
            holds!(
                told["verdict"] != "Stalled" && findings.all(|it| it["reason"] == "DeletionsHeld")
            )
        },
    );
    for (subject, error) in [
        ("deploy/absent", "has no Deployment"),
        ("deploymnt/web", "is it deployment?"),
        ("deploy", "name the object"),
    ] {
        let output = fleet.explain(namespace, subject)?;
        assert!(
            output.code == Some(2) && output.stderr.contains(error),
            "{output}"
        );
    }
    Ok(())
}
