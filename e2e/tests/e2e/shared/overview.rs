//! The commands that look across the fleet, and the metrics of its state.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{App, Fleet, Kubelet, Output, binary, eventually, flotilla, holds};
use flotilla_sandbox::Process;
use serde_json::{Value, json};

use super::explain::tenant;

const SPLIT: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 2)];
/// A busy machine must not make a member unknown.
const PATIENT: &str = "--timeout=60s";

fn run(app: &App<'_>, args: &[&str]) -> Result<Output> {
    app.fleet
        .flotilla(&[&["-n", &app.namespace], args].concat())
}

/// A command that goes on until it is dropped, and the file that it prints to.
fn start(app: &App<'_>, args: &[&str]) -> Result<(Process, PathBuf)> {
    let log = app
        .fleet
        .scratch()
        .path()
        .join(format!("{}.log", app.namespace));
    let mut command = flotilla()?;
    command.args(args).args(["-n", &app.namespace, PATIENT]);
    command.env("KUBECONFIG", app.hub().kubeconfig());
    Ok((Process::spawn("flotilla", &mut command, &log)?, log))
}

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines()
        .map(|line| line.split_whitespace().collect())
        .collect()
}

fn has_row(text: &str, start: &[&str]) -> Result<()> {
    let found = words(text).iter().any(|row| row.starts_with(start));
    ensure!(found, "no row starts with {start:?} in\n{text}");
    Ok(())
}

#[test]
fn get_shows_each_members_own_columns_follows_changes_and_masks_secrets() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "get", SPLIT)?;
    let get = |args: &[&str]| run(&app, &[&["get", PATIENT], args].concat());

    let table = get(&["deploy"])?.success()?;
    has_row(
        &table,
        &["CLUSTER", "NAME", "READY", "UP-TO-DATE", "AVAILABLE", "AGE"],
    )?;
    has_row(&table, &["cluster1", "web", "1/1"])?;
    has_row(&table, &["cluster2", "web", "2/2"])?;
    assert!(
        table.lines().count() == 3 && !table.contains("app:1"),
        "{table}"
    );
    let wide = get(&[
        "deployments.apps",
        "web",
        "-A",
        "-C",
        "cluster2",
        "-o",
        "wide",
    ])?
    .success()?;
    has_row(&wide, &["cluster2", &app.namespace, "web"])?;
    assert!(
        wide.contains("app:1") && !wide.contains("cluster1"),
        "{wide}"
    );
    assert_eq!(get(&["po", "-l", "app=web"])?.success()?.lines().count(), 4);
    assert_eq!(get(&["po", "-l", "app!=web"])?.success()?, "");
    for (args, complaint) in [
        (&["deploy/other"][..], "no member has deploy/other"),
        (&["nonsense"], "no member has the type"),
        (&["po", "-C", "nowhere"], "no cluster \"nowhere\""),
    ] {
        let printed = get(args)?.failure()?;
        assert!(printed.contains(complaint), "{printed}");
    }

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"password": "hunter2"}});
    app.member("cluster1").apply(&secret.to_string())?;
    let printed = get(&["secret/key", "-o", "json"])?.success()?;
    assert!(
        !printed.contains("hunter2") && !printed.contains("aHVudGVy"),
        "{printed}"
    );
    let item = serde_json::from_str::<Value>(&printed)?["items"][0].take();
    assert_eq!(item["data"], json!({"password": "***"}));
    assert_eq!(
        item["metadata"]["annotations"]["flotilla.dev/cluster"],
        "cluster1"
    );

    let (_watch, log) = start(&app, &["get", "deploy", "--watch"])?;
    let printed = || std::fs::read_to_string(&log);
    eventually("it has listed", || {
        has_row(&printed()?, &["cluster2", "web", "2/2"])
    });
    app.scale(6)?;
    eventually("it shows the change", || {
        has_row(&printed()?, &["cluster2", "web", "4/4"])
    });
    app.hub().delete("deploy", "web")?;
    eventually("it shows both deletions", || {
        holds!(printed()?.matches("(deleted)").count() == 2)
    });
    Ok(())
}

#[test]
fn logs_come_from_every_member_with_their_source_in_front() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "logs", SPLIT)?;
    let logs = |args: &[&str]| run(&app, &[&["logs", PATIENT], args].concat());
    let pod = app
        .member("cluster1")
        .list("pods")?
        .pop()
        .context("no pod")?;
    let pod = pod["metadata"]["name"].as_str().unwrap_or_default();

    let _first = Kubelet::serve(fleet.member("cluster1"))?;
    let partial = logs(&["deploy/web"])?;
    let asked = format!("asked for /containerLogs/{}/{pod}/app", app.namespace);
    assert_eq!(
        partial.stdout,
        format!("[cluster1/{pod}] {asked}\n[cluster1/{pod}] red \n")
    );
    assert_eq!(
        partial
            .failure()?
            .matches("warning: [cluster2/web-")
            .count(),
        2
    );

    let _second = Kubelet::serve(fleet.member("cluster2"))?;
    let all = logs(&[
        "-l",
        "app=web",
        "--since=2m",
        "--previous",
        "--max-log-requests=1",
    ])?
    .success()?;
    assert_eq!(
        all.matches("?previous=true&sinceSeconds=120&tailLines=10")
            .count(),
        3,
        "{all}"
    );
    let one = logs(&[pod, "-c", "app", "--tail=3"])?.success()?;
    assert!(
        one.contains("?tailLines=3") && one.lines().count() == 2,
        "{one}"
    );
    for (args, complaint) in [
        (&["deploy/other"][..], "found no pod of deploy/other"),
        (
            &["deploy/web", "-c", "other"],
            "container other is not valid",
        ),
        (
            &["deploy/web", "-f", "--max-log-requests=2"],
            "cannot follow 3 logs",
        ),
    ] {
        let printed = logs(args)?.failure()?;
        assert!(printed.contains(complaint), "{printed}");
    }

    let (mut following, log) = start(&app, &["logs", "deploy/web", "-f"])?;
    eventually("lines arrive before their logs end", || {
        holds!(
            std::fs::read_to_string(&log)?
                .matches("follow=true")
                .count()
                == 3
        )
    });
    Ok(following.check()?)
}

#[test]
fn status_and_the_metrics_tell_of_a_stall_and_of_each_propagation() -> Result<()> {
    let fleet = Fleet::shared();
    let metric = |name: &str, labels: &[(&str, &str)]| {
        let found = fleet
            .controller()
            .metrics()?
            .sum(&format!("flotilla_{name}"), labels);
        found.with_context(|| format!("there is no {name}"))
    };
    let timed = || metric("propagation_duration_seconds_count", &[]);
    let before = timed()?;
    let app = App::running(&fleet, "overview", SPLIT)?;
    eventually("both copies are timed", || holds!(timed()? >= before + 2.0));
    let stuck = app.sibling("worker");
    stuck.apply(&[stuck.policy(&[("nowhere", 1)]), stuck.deployment(1)])?;

    let namespace = app.namespace.as_str();
    let screen = eventually("one is stalled and one is healthy", || {
        let screen = run(&app, &["status"])?.success()?;
        has_row(
            &screen,
            &[namespace, "deployment/worker", "NotScheduled", "-", "-"],
        )?;
        has_row(
            &screen,
            &[namespace, "deployment/web", "Healthy", "1/1", "2/2"],
        )?;
        Ok(screen)
    });
    has_row(&screen, &["cluster3", "True", "Push"])?;
    assert!(
        screen.find("deployment/worker") < screen.find("deployment/web"),
        "{screen}"
    );
    let report = run(&app, &["status", "-C", "cluster2", "-o", "json"])?.success()?;
    assert_eq!(
        serde_json::from_str::<Value>(&report)?["workloads"][0]["clusters"],
        json!({"cluster2": {"state": "Healthy", "replicas": 2, "readyReplicas": 2}})
    );

    let tenant = tenant(&app, "work.karmada.io", "resourcebindings", &["list"])?;
    eventually(
        "a tenant sees the workloads, and no cluster's state",
        || {
            let args = ["status", "-n", namespace, "--kubeconfig", &tenant];
            let screen = Output::of(flotilla()?.args(args), "")?.success()?;
            ensure!(screen.starts_with("Workloads:  1 stalled"), "{screen}");
            Ok(())
        },
    );

    eventually("the stall is counted", || {
        holds!(metric("stalled_bindings", &[("reason", "NotScheduled")])? >= 1.0)
    });
    assert_eq!(metric("cluster_ready", &[("cluster", "cluster2")])?, 1.0);
    assert_eq!(metric("leader", &[])?, 1.0);
    Ok(())
}

#[test]
fn doctor_passes_a_sound_fleet_and_runs_as_a_kubectl_plugin() -> Result<()> {
    let fleet = Fleet::shared();
    let bin = tempfile::tempdir()?;
    for name in ["kubectl-flotilla", "kubectl_complete-flotilla"] {
        std::os::unix::fs::symlink(binary()?, bin.path().join(name))?;
    }
    let kubectl =
        |args: &[&str]| Output::of(fleet.hub().command().env("PATH", bin.path()).args(args), "");

    // Earlier tests may have left Leases, or hub objects that look like a controller's.
    let varying = [json!("leader"), json!("workload-controllers")];
    let checks = eventually("every check passes", || {
        let printed = kubectl(&["flotilla", "doctor", PATIENT, "-o", "json"])?;
        let checks: Vec<Value> =
            serde_json::from_str(&printed.stdout).context(printed.to_string())?;
        for check in checks.iter().filter(|it| !varying.contains(&it["check"])) {
            // Tests beside this one hold deletions.
            let is_held = check.to_string().contains("flotilla deletions confirm");
            ensure!(check["result"] == "Ok" || is_held, "{check}");
        }
        Ok(checks)
    });
    let of_cluster1 = checks.iter().filter(|check| check["cluster"] == "cluster1");
    assert_eq!(
        of_cluster1.map(|check| &check["check"]).collect::<Vec<_>>(),
        [
            "status",
            "connection",
            "permissions",
            "token",
            "certificate"
        ]
    );

    let not_a_hub = fleet.member("cluster1").kubeconfig();
    let printed = kubectl(&["flotilla", "doctor", "--kubeconfig", &not_a_hub])?;
    assert_eq!(printed.code, Some(1));
    has_row(&printed.stdout, &["FAILED", "crds:", "the", "hub", "lacks"])?;
    has_row(&printed.stdout, &["warning", "workload-controllers:"])?;

    let help = kubectl(&["flotilla", "logs", "--help"])?.success()?;
    assert!(help.contains("Usage: kubectl flotilla logs"), "{help}");
    let offered = kubectl(&["__complete", "flotilla", "doc"])?.success()?;
    assert!(offered.starts_with("doctor\n"), "{offered}");
    let script = fleet.flotilla(&["completion", "bash"])?.success()?;
    let completed =
        "COMP_WORDS=(flotilla doc); COMP_CWORD=1; _flotilla flotilla doc flotilla; echo $COMPREPLY";
    let offered = Output::of(&mut Command::new("bash"), &format!("{script}\n{completed}"))?;
    assert_eq!(offered.success()?, "doctor\n");
    Ok(())
}
