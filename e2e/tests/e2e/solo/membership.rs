//! One member leaves and joins in every way that there is, and loses nothing.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Output, Proxy, eventually, holds};
use serde_json::{Value, json};

use super::outages::CutOff;
use crate::shared::deletion::is_unmarked;
use crate::shared::kubeconfigs::{proxy_to, read};
use crate::shared::takeover::{list, pods};

const MEMBER: &str = "cluster3";
const ROLE: &str = "karmada-controller-manager:karmada-cluster3";
const SPLIT: &[(&str, i64)] = &[("cluster1", 1), (MEMBER, 1)];

fn run(fleet: &Fleet, command: &str, flags: &[&str]) -> Result<Output> {
    let output = fleet.flotilla(&[&[command, MEMBER], flags].concat())?;
    ensure!(
        !output
            .to_string()
            .lines()
            .skip(1)
            .any(|line| line.contains("hunter2")),
        "a password is shown"
    );
    Ok(output)
}

/// Neither the hub nor the member holds anything of the other's.
fn has_left(fleet: &Fleet) -> Result<()> {
    let (hub, member) = (fleet.hub(), fleet.member(MEMBER));
    hub.absent("cluster", MEMBER)?;
    let names = hub
        .ns("karmada-cluster")
        .run(&["get", "secrets", "-o=name"])?;
    ensure!(!names.contains(MEMBER), "{names}");
    eventually("the account is gone", || {
        member.absent("clusterrole", ROLE)?;
        member.absent("clusterrolebinding", ROLE)?;
        member
            .ns("karmada-cluster")
            .absent("sa", "karmada-cluster3")?;
        let secrets = member.ns("karmada-cluster").list("secrets")?;
        holds!(!json!(secrets).to_string().contains("karmada-cluster3"))
    });
    for kind in ["leases", "namespaces"] {
        let marked = member.list_labelled(kind, "karmada.io/managed")?;
        ensure!(marked.is_empty(), "{marked:?}");
    }
    holds!(member.object("namespace", "karmada-cluster")?["status"]["phase"] == "Active")
}

/// One test, since each step needs the member as the last one left it.
#[test]
fn a_member_leaves_and_joins_again_and_no_pod_restarts_that_need_not() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "member", SPLIT)?;
    let untouched = pods(&app.member("cluster1"))?;
    let proxy = proxy_to(&fleet.member(MEMBER))?;

    unjoin_moves_workloads_first_and_refuses_to_lose_one(&app)?;
    assert!(pods(&app.member("cluster1"))?.is_superset(&untouched));
    the_hub_connects_through_a_proxy_and_keeps_it_over_a_rotation(&app, &proxy)?;
    an_interrupted_unjoin_that_keeps_the_copies_is_resumed(&app)?;
    a_cluster_as_karmadactl_joins_it_is_ready_and_promotes(&app)?;
    a_dead_cluster_is_let_go_and_cleaned_up_later(&app)?;
    assert!(!fleet.controller().log()?.contains("hunter2"));
    Ok(())
}

fn unjoin_moves_workloads_first_and_refuses_to_lose_one(app: &App) -> Result<()> {
    let (fleet, pinned) = (app.fleet, app.sibling("pinned"));
    pinned.apply(&[pinned.policy(&[(MEMBER, 1)]), pinned.deployment(1)])?;
    pinned.await_split(&[(MEMBER, 1)]);
    let said = run(fleet, "unjoin", &[])?.failure()?;
    assert!(
        said.contains("/pinned: ") && said.contains("--keep"),
        "{said}"
    );
    let other = fleet.member("cluster1").kubeconfig();
    let said = run(
        fleet,
        "unjoin",
        &["--force", "--cluster-kubeconfig", &other],
    )?
    .failure()?;
    assert!(said.contains("another cluster"), "{said}");
    let typo = fleet.flotilla(&["unjoin", "typo", "--cluster-kubeconfig", &other])?;
    assert!(typo.failure()?.contains("in the fleet as cluster1"));
    pinned.hub().delete("deploy", "pinned")?;
    eventually("nothing is left of it", || pinned.is_gone());

    let said = run(fleet, "unjoin", &["--dry-run"])?.success()?;
    assert!(
        said.contains("moves to cluster1") && said.contains(ROLE),
        "{said}"
    );
    assert!(fleet.hub().object("cluster", MEMBER)?["spec"]["taints"].is_null());
    eventually("the epoch is recorded", || {
        holds!(
            fleet
                .member(MEMBER)
                .list_labelled("leases", "karmada.io/managed")?
                .len()
                == 1
        )
    });
    run(fleet, "unjoin", &["--timeout=90s"])?.success()?;
    app.has_split(&[("cluster1", 2)])?;
    has_left(fleet)?;
    assert_eq!(
        app.member(MEMBER).object("namespace", &app.namespace)?["status"]["phase"],
        "Active"
    );
    Ok(())
}

/// Only the proxy knows the names that the hub is given.
fn the_hub_connects_through_a_proxy_and_keeps_it_over_a_rotation(
    app: &App,
    proxy: &Proxy,
) -> Result<()> {
    let fleet = app.fleet;
    let mut config = read(&fleet.member(MEMBER))?;
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    let direct = fleet.scratch().write("direct", &config.to_string())?;
    config["clusters"][0]["cluster"]["server"] = "https://outer.invalid".into();
    config["clusters"][0]["cluster"]["proxy-url"] = proxy.url("http").into();
    let proxied = fleet.scratch().write("proxied", &config.to_string())?;
    let flags = [
        "--cluster-kubeconfig",
        &proxied,
        "--cluster-labels=tier=gold,a=b",
    ];
    let said = run(fleet, "join", &[&flags[..], &["--dry-run"]].concat())?.success()?;
    assert!(said.contains("Would create Cluster cluster3"), "{said}");
    has_left(fleet)?;
    run(fleet, "join", &flags)?.success()?;
    app.await_split(SPLIT);
    assert_eq!(proxy.take_requests()[0], "http outer.invalid:443");

    let running = pods(&app.member(MEMBER))?;
    let socks = format!("--cluster-proxy-url={}", proxy.url("socks5"));
    let flags = [
        "--cluster-kubeconfig",
        &direct,
        "--cluster-api-endpoint=https://inner.invalid:6443",
        &socks,
    ];
    run(fleet, "join", &flags)?.success()?;
    let again = run(fleet, "join", &flags[..2])?;
    assert!(again.code == Some(0) && again.stderr.is_empty(), "{again}");
    app.hub().run(&["label", "deploy/web", "rotated=yes"])?;
    app.member(MEMBER)
        .await_field("deploy", "web", "/metadata/labels/rotated", "yes");
    let cluster = fleet.hub().object("cluster", MEMBER)?;
    assert_eq!(cluster["spec"]["apiEndpoint"], "https://inner.invalid:6443");
    assert_eq!(
        cluster["metadata"]["labels"],
        json!({"a": "b", "tier": "gold"})
    );
    assert!(!cluster.to_string().contains("hunter2"));
    let request = "socks5 inner.invalid:6443".to_owned();
    eventually("the hub goes through the other proxy", || {
        holds!(proxy.take_requests().contains(&request))
    });
    holds!(pods(&app.member(MEMBER))? == running)
}

fn an_interrupted_unjoin_that_keeps_the_copies_is_resumed(app: &App) -> Result<()> {
    let fleet = app.fleet;
    let before = (app.uid_in(MEMBER)?, pods(&app.member(MEMBER))?);
    fleet.controller().kill();
    let said = run(fleet, "unjoin", &["--keep", "--timeout=100ms"])?.failure()?;
    assert!(said.contains("is still held"), "{said}");
    fleet.controller().restart(&[
        "--cluster-status-update-frequency=1s",
        "--cluster-failure-threshold=2s",
    ])?;
    eventually("the Cluster and its credentials are gone", || {
        fleet.hub().absent("cluster", MEMBER)?;
        fleet.hub().ns("karmada-cluster").absent("secret", MEMBER)
    });
    run(fleet, "unjoin", &["--keep"])?.success()?;
    has_left(fleet)?;
    is_unmarked(&app.copy(MEMBER)?)?;
    assert_eq!((app.uid_in(MEMBER)?, pods(&app.member(MEMBER))?), before);
    holds!(
        run(fleet, "unjoin", &[])?
            .failure()?
            .contains("has no cluster")
    )
}

fn a_cluster_as_karmadactl_joins_it_is_ready_and_promotes(app: &App) -> Result<()> {
    let fleet = app.fleet;
    let before = (app.uid_in(MEMBER)?, pods(&app.member(MEMBER))?);
    join_as_karmadactl_does(fleet)?;
    fleet
        .hub()
        .await_condition("cluster", MEMBER, "Ready", &["True"]);
    app.member(MEMBER).await_field(
        "deploy",
        "web",
        "/metadata/labels/karmada.io~1managed",
        "true",
    );
    app.await_split(SPLIT);
    assert_eq!((app.uid_in(MEMBER)?, pods(&app.member(MEMBER))?), before);

    let local = fleet.member(MEMBER).ns("only-there");
    local.run(&["create", "namespace", "only-there"])?;
    local.run(&["create", "service", "nodeport", "door", "--tcp=80"])?;
    let spec = local.object("service", "door")?["spec"].take();
    fleet
        .flotilla(&["promote", "svc/door", "-C", MEMBER, "-n", "only-there"])?
        .success()?;
    fleet.hub().ns("only-there").object("service", "door")?;
    holds!(local.object("service", "door")?["spec"] == spec)
}

fn join_as_karmadactl_does(fleet: &Fleet) -> Result<()> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let (hub, member) = (
        fleet.hub().ns("karmada-cluster"),
        fleet.member(MEMBER).ns("karmada-cluster"),
    );
    let accounts = ["karmada-cluster3", "karmada-impersonator"];
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let mut objects = vec![
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": ROLE}, "rules": rules}),
        json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": ROLE},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": ROLE},
            "subjects": [{"kind": "ServiceAccount", "namespace": "karmada-cluster", "name": accounts[0]}],
        }),
    ];
    for name in accounts {
        let metadata =
            json!({"name": name, "annotations": {"kubernetes.io/service-account.name": name}});
        objects.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token"}));
    }
    member.apply(&list(&objects))?;
    let [own, impersonator] = accounts.map(|name| {
        eventually("the token is issued", || {
            let data = member.object("secret", name)?["data"].take();
            ensure!(data["token"].is_string());
            Ok(data)
        })
    });
    let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data});
    let spec = json!({
        "id": member.object("namespace", "kube-system")?["metadata"]["uid"], "syncMode": "Push",
        "apiEndpoint": read(&member)?["clusters"][0]["cluster"]["server"],
        "secretRef": {"namespace": "karmada-cluster", "name": MEMBER},
        "impersonatorSecretRef": {"namespace": "karmada-cluster", "name": "cluster3-impersonator"},
    });
    hub.apply(&list(&[
        secret(MEMBER, json!({"token": own["token"], "caBundle": own["ca.crt"]})),
        secret("cluster3-impersonator", json!({"token": impersonator["token"]})),
        json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": MEMBER}, "spec": spec}),
    ]))?;
    let uid = hub.object("cluster", MEMBER)?["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "name": MEMBER, "uid": uid, "controller": true, "blockOwnerDeletion": true});
    for name in [MEMBER, "cluster3-impersonator"] {
        hub.patch(
            "secret",
            name,
            &json!({"metadata": {"ownerReferences": [owner]}}),
        )?;
    }
    Ok(())
}

fn a_dead_cluster_is_let_go_and_cleaned_up_later(app: &App) -> Result<()> {
    let (fleet, member) = (app.fleet, app.member(MEMBER));
    let before = (app.uid_in(MEMBER)?, pods(&member)?);
    let _outage = CutOff::new(fleet, MEMBER)?;
    assert!(run(fleet, "unjoin", &[])?.failure()?.contains("--force"));
    fleet
        .hub()
        .await_condition("cluster", MEMBER, "Ready", &["False"]);
    let forced = run(fleet, "unjoin", &["--force"])?;
    assert!(
        forced.code == Some(0) && forced.stderr.contains("may keep"),
        "{forced}"
    );
    fleet.hub().absent("cluster", MEMBER)?;
    app.member("cluster1")
        .await_field("deploy", "web", "/status/readyReplicas", 2);

    run(
        fleet,
        "unjoin",
        &["--cluster-kubeconfig", &member.kubeconfig()],
    )?
    .success()?;
    has_left(fleet)?;
    is_unmarked(&app.copy(MEMBER)?)?;
    holds!((app.uid_in(MEMBER)?, pods(&member)?) == before)
}
