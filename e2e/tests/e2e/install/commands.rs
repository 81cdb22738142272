//! `init`, `join`, `controller` and `uninstall`, from a bare hub and back, bad input included.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, Output, Scratch, eventually, flotilla};
use flotilla_sandbox::Port;
use serde_json::{Value, json};

const WARNING: &str = "seems to run workload controllers";

#[track_caller]
fn refused(output: Result<Output>, words: &str) -> Result<()> {
    let output = output?;
    let is_one_line = output.stdout.is_empty() && output.stderr.lines().count() == 1;
    ensure!(
        output.code == Some(1) && is_one_line && output.stderr.contains(words),
        "expected {words:?} in one line, but {output}"
    );
    ensure!(
        !output.stderr.contains("hunter2"),
        "a secret is quoted: {output}"
    );
    Ok(())
}

fn run(args: &[&str]) -> Result<Output> {
    Output::of(flotilla()?.args(args), "")
}

fn join(fleet: &Fleet, name: &str, kubeconfig: &str, flags: &[&str]) -> Result<Output> {
    fleet.flotilla(&[&["join", name, "--cluster-kubeconfig", kubeconfig], flags].concat())
}

fn doctor_says(fleet: &Fleet, words: &str) {
    eventually(words, || {
        let printed = fleet.flotilla(&["doctor"])?;
        ensure!(printed.stdout.contains(words), "{printed}");
        Ok(())
    });
}

fn kubeconfig(cluster: Value) -> String {
    json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {"token": "hunter2"}}],
    })
    .to_string()
}

fn nobody_at(port: &Port) -> Value {
    json!({"server": format!("https://{}", port.address()), "insecure-skip-tls-verify": true})
}

#[test]
fn a_bad_kubeconfig_gives_one_line_that_quotes_no_secret() -> Result<()> {
    let (scratch, port) = (Scratch::new()?, Port::reserve()?);
    let missing = scratch.path().join("missing").display().to_string();
    let malformed = scratch.write(
        "malformed",
        "users:\n- name: u\n  user: \"token: hunter2\"\n",
    )?;
    let unreachable = scratch.write("unreachable", &kubeconfig(nobody_at(&port)))?;
    let commands: [&[&str]; 4] = [
        &["init"],
        &["controller"],
        &["uninstall"],
        &["join", "a", "--cluster-kubeconfig", &unreachable],
    ];
    for command in commands {
        let with = |flags: &[&str]| run(&[command, &["--kubeconfig"], flags].concat());
        refused(with(&[&missing]), "cannot read kubeconfig")?;
        refused(with(&[&malformed]), "is not a valid kubeconfig")?;
        refused(
            with(&[&unreachable, "--context", "other"]),
            "has no context \"other\"",
        )?;
        refused(with(&[&unreachable]), "cannot reach the hub")?;
    }
    refused(
        run(&["join", "a", "--cluster-kubeconfig", &malformed]),
        "--cluster-kubeconfig",
    )?;
    refused(
        run(&["join", "Not_A_Name", "--cluster-kubeconfig", &unreachable]),
        "not a valid cluster name",
    )
}

#[test]
fn a_closed_stdout_is_no_error() -> Result<()> {
    let scratch = Scratch::new()?;
    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let output = Output::of(
        flotilla()?
            .args(["down", "--dir"])
            .arg(scratch.path())
            .stdout(writer),
        "",
    )?;
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""));
    Ok(())
}

/// One test, since each step needs the hub as the last one left it.
#[test]
fn a_hub_is_installed_joined_and_uninstalled_and_bad_input_leaves_nothing() -> Result<()> {
    let fleet = Fleet::empty(2);
    let id = init_is_needed_and_keeps_its_id(&fleet)?;
    a_failed_join_leaves_nothing(&fleet)?;
    joining_again_rotates_the_token(&fleet)?;
    a_deleted_cluster_takes_its_namespace_and_secret(&fleet)?;
    uninstall_needs_no_controller_and_spares_the_members(&fleet, &id)?;
    a_hub_with_workload_controllers_is_warned_of(&fleet)
}

fn orphaning_reaches_a_binding_at_once(fleet: &Fleet) -> Result<()> {
    let hub = fleet.hub().ns("default");
    // No controller runs, so only the garbage collector can have this watch.
    let bindings = [("resource", "resourcebindings")];
    let watches = (hub.metrics()?).sum("apiserver_longrunning_requests", &bindings);
    assert!(watches >= Some(1.0), "{watches:?}");
    hub.run(&["create", "configmap", "owner"])?;
    let uid = &hub.object("cm", "owner")?["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
    let mut binding = json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
        "metadata": {"name": "owned", "ownerReferences": [owner]},
        "spec": {"resource": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "owner"}},
    });
    hub.apply(&binding.to_string())?;
    // It orphans only what it has heard of. Once it has taken a later binding, it knows the first.
    binding["metadata"]["name"] = "later".into();
    binding["metadata"]["ownerReferences"][0]["uid"] = "gone".into();
    hub.apply(&binding.to_string())?;
    eventually("it is collected", || hub.absent("rb", "later"));
    hub.run(&["delete", "cm", "owner", "--cascade=orphan"])?;
    assert!(hub.object("rb", "owned")?["metadata"]["ownerReferences"].is_null());
    hub.delete("rb", "owned")
}

fn init_is_needed_and_keeps_its_id(fleet: &Fleet) -> Result<String> {
    refused(fleet.flotilla(&["controller"]), "run `flotilla init`")?;
    refused(
        join(fleet, "a", &fleet.member("cluster1").kubeconfig(), &[]),
        "run `flotilla init`",
    )?;
    let first = fleet.hub().init(&[])?;
    assert!(
        first.code == Some(0) && !first.stderr.contains("warning"),
        "{first}"
    );
    orphaning_reaches_a_binding_at_once(fleet)?;
    let stale = r#"[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suspendDispatching"}]"#;
    fleet.hub().run(&[
        "patch",
        "crd/works.work.karmada.io",
        "--type=json",
        "-p",
        stale,
    ])?;
    doctor_says(fleet, "FAILED   crds: works.work.karmada.io not as in");
    assert_eq!(fleet.flotilla(&["init"])?.success()?, first.stdout);
    doctor_says(fleet, "ok       crds:");
    assert!(fleet.hub().list("deployments")?.is_empty());
    refused(
        fleet.flotilla(&["controller", "--listen=nonsense"]),
        "--listen",
    )?;
    Ok(first
        .stdout
        .split_whitespace()
        .last()
        .unwrap_or_default()
        .into())
}

fn a_failed_join_leaves_nothing(fleet: &Fleet) -> Result<()> {
    let (hub, member, port) = (fleet.hub(), fleet.member("cluster1"), Port::reserve()?);
    let unreachable = fleet
        .scratch()
        .write("unreachable", &kubeconfig(nobody_at(&port)))?;
    refused(
        join(fleet, "a", &unreachable, &[]),
        "cannot reach cluster a",
    )?;
    for (flag, words) in [
        (
            "--cluster-proxy-url=ftp://u:hunter2@proxy",
            "the proxy must be",
        ),
        ("--cluster-api-endpoint=member:6443", "must be a URL"),
        ("--cluster-labels=a b=c", "not a valid label key"),
    ] {
        refused(join(fleet, "a", &member.kubeconfig(), &[flag]), words)?;
    }
    refused(join(fleet, "a", &hub.kubeconfig(), &[]), "the hub itself")?;
    refused(
        join(
            fleet,
            "a",
            &member.kubeconfig(),
            &["--cluster-context=other"],
        ),
        "has no context",
    )?;
    refused(
        join(fleet, "a", &member.kubeconfig(), &["--cluster-region=a b"]),
        "\"a b\"",
    )?;

    // The account is made by the time that this Secret refuses the token.
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "immutable": true});
    hub.ns("karmada-cluster").apply(&secret.to_string())?;
    refused(
        join(fleet, "a", &member.kubeconfig(), &[]),
        "cannot write Secret karmada-cluster/a",
    )?;
    assert!(hub.list("clusters")?.is_empty());
    for kind in [
        "clusterroles",
        "clusterrolebindings",
        "serviceaccounts",
        "secrets",
    ] {
        assert_eq!(
            member.list_labelled(kind, "karmada.io/system")?,
            [] as [Value; 0]
        );
    }
    eventually("the namespace is gone too", || {
        member.absent("namespace", "karmada-cluster")
    });
    Ok(())
}

fn joining_again_rotates_the_token(fleet: &Fleet) -> Result<()> {
    let (hub, [first, second]) = (
        fleet.hub(),
        ["cluster1", "cluster2"].map(|name| fleet.member(name)),
    );
    join(
        fleet,
        "cluster1",
        &first.kubeconfig(),
        &["--cluster-region=eu", "--cluster-zones=a,b"],
    )?
    .success()?;
    refused(
        join(fleet, "other", &first.kubeconfig(), &[]),
        "already joined as cluster1",
    )?;
    refused(
        join(fleet, "cluster1", &second.kubeconfig(), &[]),
        "taken by another cluster",
    )?;
    second.absent("namespace", "karmada-cluster")?;

    let before = hub.ns("karmada-cluster").object("secret", "cluster1")?;
    first.delete(
        "clusterrolebinding",
        "karmada-controller-manager:karmada-cluster1",
    )?;
    doctor_says(fleet, "FAILED   permissions: the hub may not watch nodes");
    fleet.install()?;
    let (after, cluster) = (
        hub.ns("karmada-cluster").object("secret", "cluster1")?,
        hub.object("cluster", "cluster1")?,
    );
    assert!(before["data"]["token"] != after["data"]["token"]);
    assert_eq!(
        after["metadata"]["ownerReferences"][0]["uid"],
        cluster["metadata"]["uid"]
    );
    assert_eq!(first.ns("karmada-cluster").list("secrets")?.len(), 1);
    assert_eq!(
        json!([cluster["spec"]["region"], cluster["spec"]["zones"]]),
        json!(["eu", ["a", "b"]])
    );
    assert!(!fleet.controller().log()?.contains(WARNING));
    Ok(())
}

fn a_deleted_cluster_takes_its_namespace_and_secret(fleet: &Fleet) -> Result<()> {
    let hub = fleet.hub();
    hub.apply_file("examples/weighted-deployment.yaml")?;
    hub.ns("weighted")
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    hub.run(&["delete", "cluster", "cluster2", "--timeout=90s"])?;
    eventually("its Secret and namespace are gone", || {
        hub.ns("karmada-cluster").absent("secret", "cluster2")?;
        hub.absent("namespace", "karmada-es-cluster2")
    });
    fleet
        .member("cluster2")
        .ns("weighted")
        .object("deploy", "web")
        .map(drop)
}

fn uninstall_needs_no_controller_and_spares_the_members(fleet: &Fleet, id: &str) -> Result<()> {
    assert!(fleet.controller().terminate()?.success());
    let (hub, member) = (fleet.hub(), fleet.member("cluster1").ns("weighted"));
    let copy = member.object("deploy", "web")?;
    let printed = fleet.flotilla(&["uninstall"])?.success()?;
    assert!(
        printed.contains(&format!("flotilla init --hub-id {id}")),
        "{printed}"
    );
    for kind in [
        "customresourcedefinitions",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ] {
        assert_eq!(hub.list(kind)?.len(), 0, "{kind}");
    }
    assert_eq!(
        hub.list_labelled("namespaces", "karmada.io/system")?.len(),
        0
    );
    assert_eq!(
        member.object("deploy", "web")?["metadata"]["uid"],
        copy["metadata"]["uid"]
    );
    fleet.flotilla(&["uninstall"])?.success()?;
    assert!(fleet.hub().init(&["--hub-id", id])?.success()?.contains(id));
    Ok(())
}

fn a_hub_with_workload_controllers_is_warned_of(fleet: &Fleet) -> Result<()> {
    let busy = fleet.member("cluster2");
    let init = || busy.init(&[]);
    assert!(init()?.stderr.contains(WARNING));

    let log = fleet.scratch().path().join("busy.log");
    let mut command = flotilla()?;
    command.args([
        "controller",
        "--log-format=json",
        "--kubeconfig",
        &busy.kubeconfig(),
    ]);
    let mut controller = flotilla_sandbox::Process::spawn("controller", &mut command, &log)?;
    eventually("the controller warns, and leads", || {
        let text = std::fs::read_to_string(&log)?;
        let lines: Vec<Value> = text
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?;
        let says = |words| {
            lines
                .iter()
                .any(|line| line["message"].to_string().contains(words))
        };
        ensure!(says(WARNING) && says("leading as"), "{text}");
        Ok(())
    });
    controller.terminate()?;
    let status = eventually("it exits", || {
        controller
            .exit_status()?
            .ok_or_else(|| anyhow::anyhow!("it runs"))
    });
    let lease = busy
        .ns("karmada-system")
        .object("lease", "flotilla-controller")?;
    assert_eq!(
        (status.code(), &lease["spec"]["holderIdentity"]),
        (Some(0), &Value::Null)
    );

    // With no trace of the controllers left to read, only the probe can tell.
    busy.run(&[
        "delete",
        "nodes,deployments,replicasets,serviceaccounts",
        "--all",
        "--all-namespaces",
        "--wait=false",
    ])?;
    // `init` waits only a second for an answer, so it finds a probe that has had one. A paused
    // Deployment gets no ReplicaSet, which would be a trace.
    let (system, name) = (busy.ns("karmada-system"), "flotilla-probe");
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
    let spec = json!({"paused": true, "replicas": 0, "selector": {"matchLabels": labels}, "template": pod});
    let probe = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
    system.apply(&probe.to_string())?;
    system.await_field("deploy", name, "/status/observedGeneration", 1);
    let printed = init()?.stderr;
    assert!(
        printed.contains("something acted on a Deployment"),
        "{printed}"
    );
    Ok(())
}
