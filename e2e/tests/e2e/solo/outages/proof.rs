//! Answers that prove nothing, and answers from the wrong server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Gateway, condition, eventually, flotilla, holds, says};
use flotilla_sandbox::Process;
use serde_json::{Value, json};

const ONE: &[(&str, i64)] = &[("cluster1", 1)];
const PAGE: &str = "<html><body><h1>404 Not Found</h1></body></html>";
const UNCLEAR: &str = "is not what a working Kubernetes API server gives";

/// Runs `test` while the hub reaches cluster1 through a gateway.
pub(super) fn behind_a_gateway(
    fleet: &Fleet,
    test: impl FnOnce(&Gateway) -> Result<()>,
) -> Result<()> {
    let gateway = Gateway::before(&fleet.member("cluster1"))?;
    let direct = fleet.hub().object("cluster", "cluster1")?["spec"]["apiEndpoint"].take();
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    gateway.answer(move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        None
    });
    edit(
        fleet,
        json!({"apiEndpoint": gateway.url(), "insecureSkipTLSVerification": true}),
    )?;
    eventually("the controller goes through the gateway", || {
        holds!(requests.load(Ordering::Relaxed) > 0)
    });
    test(&gateway)?;
    edit(
        fleet,
        json!({"apiEndpoint": direct, "insecureSkipTLSVerification": null}),
    )
}

fn edit(fleet: &Fleet, spec: Value) -> Result<()> {
    fleet
        .hub()
        .patch("cluster", "cluster1", &json!({"spec": spec}))
}

fn not_found(group: &str, plural: &str, name: &str) -> String {
    let details = json!({"group": group, "kind": plural, "name": name});
    json!({"kind": "Status", "code": 404, "message": "not found", "details": details}).to_string()
}

#[test]
fn a_deletion_outlasts_a_gateway_that_answers_for_the_member() -> Result<()> {
    let fleet = Fleet::exclusive();
    let (app, earlier) = (App::new(&fleet, "gateway")?, fleet.controller().log()?);
    let about_another = not_found("management.example.com", "clusters", "c-1");
    let no_list = json!({"kind": "Status", "metadata": {}}).to_string();
    // Each with the part of the path that it is given for.
    let answers = [
        ("/", 404, PAGE.to_owned(), UNCLEAR),
        (
            "/deployments",
            404,
            "404 page not found\n".to_owned(),
            UNCLEAR,
        ),
        ("/apis", 200, "{}".to_owned(), UNCLEAR),
        ("/deployments", 200, no_list, UNCLEAR),
        (
            "/apis",
            404,
            about_another,
            "without naming what was asked for",
        ),
    ];
    behind_a_gateway(&fleet, |gateway| {
        for (number, (part, code, body, words)) in answers.into_iter().enumerate() {
            let app = app.sibling(&format!("web{number}"));
            app.apply(&[app.policy(ONE), app.deployment(1)])?;
            app.await_split(ONE);
            gateway.answer(move |_, path| path.contains(part).then(|| (code, body.clone())));
            app.hub().delete("deploy", &app.name)?;
            eventually("its Work stays, and says why", || {
                says(&app.work_in("cluster1")?, "Applied", "False", words)
            });
            app.has_split(ONE)?;
            gateway.pass_everything();
            eventually("the copy is deleted after all", || app.is_gone());
        }
        Ok(())
    })?;
    holds!(fleet.controller().log_since(&earlier)?.contains(UNCLEAR))
}

#[test]
fn a_gateways_404_before_the_hub_removes_neither_a_template_nor_its_kind() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "hub-gateway", ONE)?;
    fleet.controller().kill();
    let gateway = Gateway::before(&fleet.hub())?;
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "hub",
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "hub"}}],
        "clusters": [{"name": "hub", "cluster": {"server": gateway.url(), "insecure-skip-tls-verify": true}}],
        "users": [{"name": "hub", "user": {"token": "unread"}}],
    });
    let kubeconfig = fleet
        .scratch()
        .write("gateway.json", &kubeconfig.to_string())?;
    let log = fleet.scratch().path().join("behind-a-gateway.log");
    let mut command = flotilla()?;
    command
        .args(["controller", "--leader-elect=false", "--kubeconfig"])
        .arg(kubeconfig);
    let _controller = Process::spawn("flotilla controller", &mut command, &log)?;
    app.scale(2)?;
    app.await_split(&[("cluster1", 2)]);

    let pages = Arc::new(AtomicUsize::new(0));
    let counted = pages.clone();
    gateway.answer(move |_, path| {
        path.contains("/deployments").then(|| {
            counted.fetch_add(1, Ordering::Relaxed);
            (404, PAGE.to_owned())
        })
    });
    eventually("the log tells of it", || {
        holds!(std::fs::read_to_string(&log)?.contains(UNCLEAR))
    });
    eventually("it has been told so again and again", || {
        holds!(pages.load(Ordering::Relaxed) >= 4)
    });
    app.stays_at(&[("cluster1", 2)])?;
    assert!(condition(&app.binding()?, "Waiting").is_null());
    gateway.pass_everything();
    app.scale(1)?;
    app.await_split(ONE);
    Ok(())
}

#[test]
fn a_first_apply_does_not_take_over_an_object_that_appeared_meanwhile() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "appeared")?;
    let member = app.member("cluster1");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "notes.proof.example.com"},
        "spec": {
            "group": "proof.example.com", "scope": "Namespaced", "names": {"kind": "Note", "plural": "notes"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    member.apply(&definition.to_string())?;
    member.await_condition("crd", "notes.proof.example.com", "Established", &["True"]);
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    behind_a_gateway(&fleet, |gateway| {
        for (group, version, kind, plural) in [
            ("", "v1", "ConfigMap", "configmaps"),
            ("proof.example.com", "proof.example.com/v1", "Note", "notes"),
        ] {
            let object = |by: &str| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "shared", "namespace": app.namespace}, "data": {"by": by}});
            member.apply(&object("member").to_string())?;
            // Every read is answered as it would have been a moment before that.
            let applies = Arc::new(AtomicUsize::new(0));
            let (counted, end) = (applies.clone(), format!("/{plural}/shared"));
            gateway.answer(move |method, path| {
                let is_about_it = path.ends_with(&end);
                counted.fetch_add(
                    usize::from(is_about_it && method == "PATCH"),
                    Ordering::Relaxed,
                );
                (is_about_it && method == "GET").then(|| (404, not_found(group, plural, "shared")))
            });
            let home = fleet.hub().ns("karmada-es-cluster1");
            let spec = json!({"workload": {"manifests": [object("hub")]}});
            home.apply(&json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": plural}, "spec": spec}).to_string())?;
            eventually("an apply has been answered", || {
                holds!(applies.load(Ordering::Relaxed) > 1)
            });
            assert_eq!(member.object(plural, "shared")?["data"]["by"], "member");

            gateway.pass_everything();
            member.delete(plural, "shared")?;
            member.await_field(plural, "shared", "/data/by", "hub");
            home.run(&["delete", "work", plural, "--timeout=90s"])?;
        }
        Ok(())
    })?;
    member.delete("crd", "notes.proof.example.com")
}

#[test]
fn nothing_is_written_to_or_believed_of_another_cluster_than_the_one_that_joined() -> Result<()> {
    let fleet = Fleet::exclusive();
    let (hub, app) = (fleet.hub(), App::running(&fleet, "identity", ONE)?);
    let way_to = |name| {
        let spec = hub.object("cluster", name)?["spec"].take();
        anyhow::Ok(json!({"apiEndpoint": spec["apiEndpoint"], "secretRef": spec["secretRef"]}))
    };
    let (own, other) = (way_to("cluster1")?, way_to("cluster2")?);
    let is_refused = || {
        hub.await_condition(
            "cluster",
            "cluster1",
            "Ready",
            &["False IdentityMismatch", "spec.id"],
        );
        app.member("cluster2").absent("deploy", "web")
    };

    edit(&fleet, other.clone())?;
    app.scale(2)?;
    is_refused()?;
    eventually("doctor tells of it", || {
        let checked = fleet.flotilla(&["doctor", "-C", "cluster1"])?;
        let finding = "FAILED   connection: another cluster";
        ensure!(checked.stdout.contains(finding), "{checked}");
        Ok(())
    });
    edit(&fleet, own)?;
    app.await_split(&[("cluster1", 2)]);

    // Nothing changes on the hub, and the other cluster truly has no such copy.
    behind_a_gateway(&fleet, |gateway| {
        app.scale(1)?;
        app.await_split(ONE);
        gateway.lead_to(&fleet.member("cluster2"))?;
        app.hub().delete("deploy", "web")?;
        is_refused()?;
        app.work_in("cluster1")?;
        gateway.lead_to(&fleet.member("cluster1"))
    })?;
    eventually("the copy is deleted where it runs", || app.is_gone());

    let mut twin = other;
    twin["syncMode"] = "Push".into();
    hub.apply(&json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "twin"}, "spec": twin}).to_string())?;
    hub.await_condition(
        "cluster",
        "twin",
        "Ready",
        &["False DuplicateCluster", "cluster2"],
    );
    says(&hub.object("cluster", "cluster2")?, "Ready", "True", "")?;
    hub.run(&["delete", "cluster", "twin", "--timeout=90s"])?;

    let id = hub.object("cluster", "cluster1")?["spec"]["id"].take();
    edit(&fleet, json!({"id": null}))?;
    hub.await_field("cluster", "cluster1", "/spec/id", id);
    Ok(())
}
