//! A Pull member beside a Push member, from its join to its leaving, with secrets planted.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{
    App, Fleet, FleetOptions, Output, Stop, eventually, flotilla, get_from, holds, says,
};
use flotilla_sandbox::{Port, Process};
use serde_json::{Value, json};

use crate::shared::deletion::is_unmarked;

const PULLED: &str = "cluster2";
const BOTH: &[(&str, i64)] = &[("cluster1", 1), (PULLED, 2)];
const PLANTED: &str = "planted-4f9c1e7a-value";
/// Whole groups of three bytes, so that it also starts the encoding of any longer value.
const PLANTED_BASE64: &str = "cGxhbnRlZC00ZjljMWU3YS12YWx1";

/// Keeps every token that it meets, and all that was printed, to look for the one in the other.
struct Scene<'a> {
    fleet: &'a Fleet,
    app: App<'a>,
    /// Of the agent, of which one runs at a time.
    port: Port,
    tokens: RefCell<Vec<String>>,
    printed: RefCell<String>,
}

impl Scene<'_> {
    fn path(&self, name: &str) -> String {
        self.fleet.scratch().path().join(name).display().to_string()
    }

    fn flotilla(&self, line: &str) -> Result<Output> {
        let output = self.fleet.flotilla(&line.split(' ').collect::<Vec<_>>())?;
        self.printed
            .borrow_mut()
            .extend([output.stdout.as_str(), output.stderr.as_str()]);
        Ok(output)
    }

    fn join(&self, flags: &str) -> Result<Output> {
        let member = self.fleet.member(PULLED).kubeconfig();
        self.flotilla(format!("join {PULLED} --cluster-kubeconfig={member} {flags}").trim_end())
    }

    /// Does what a kubelet would for the installed pod: mounts its Secret, and its account's token.
    fn mount(&self) -> Result<()> {
        let member = self.fleet.member(PULLED).ns("flotilla-system");
        let template = "--template={{.data.kubeconfig | base64decode}}";
        let hub = member.run(&["get", "secret", "flotilla-agent-hub", template])?;
        self.fleet.scratch().write("hub", &hub)?;
        self.note_token("hub")?;
        let mut own: Value = serde_json::from_str(&std::fs::read_to_string(member.kubeconfig())?)?;
        let token = member.run(&["create", "token", "flotilla-agent"])?;
        own["users"][0]["user"] = json!({"token": token.trim()});
        own["contexts"][0]["context"]["namespace"] = "flotilla-system".into();
        self.fleet.scratch().write("member", &own.to_string())?;
        self.note_token("member")
    }

    fn note_token(&self, file: &str) -> Result<()> {
        let file: Value = serde_json::from_str(&std::fs::read_to_string(self.path(file))?)?;
        let token = file["users"][0]["user"]["token"]
            .as_str()
            .context("no token")?;
        self.tokens.borrow_mut().push(token.into());
        Ok(())
    }

    /// Runs the installed Deployment's command, with this machine's files.
    fn start_agent(&self, flags: &[&str]) -> Result<Process> {
        let member = self.fleet.member(PULLED).ns("flotilla-system");
        let deployment = member.object("deploy", "flotilla-agent")?;
        let args = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        let args: Vec<String> = serde_json::from_value(args.clone())?;
        let mut command = flotilla()?;
        command
            .args(args.iter().map(|arg| match arg.split('=').next() {
                Some("--kubeconfig") => format!("--kubeconfig={}", self.path("hub")),
                Some("--listen") => format!("--listen={}", self.port.address()),
                _ => arg.clone(),
            }))
            .args([
                "--log-level=trace",
                "--cluster-kubeconfig",
                &self.path("member"),
            ])
            .args(flags);
        Ok(Process::spawn(
            "flotilla agent",
            &mut command,
            self.path("agent.log").as_ref(),
        )?)
    }

    fn agent_log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.path("agent.log"))?)
    }

    fn as_agent(&self, file: &str, args: &[&str]) -> Result<Output> {
        let kubeconfig = format!("--kubeconfig={}", self.path(file));
        self.fleet
            .hub()
            .output(&[args, &[kubeconfig.as_str()]].concat(), "")
    }

    fn await_ready(&self, parts: &[&str]) {
        self.fleet
            .hub()
            .await_condition("cluster", PULLED, "Ready", parts);
    }

    /// Stands in for 40 s of silence.
    fn shorten_lease(&self) -> Result<()> {
        let hub = self.fleet.hub().ns("karmada-cluster");
        eventually("the cluster is not Ready", || {
            // A renewal that was on its way may undo this.
            hub.patch(
                "lease",
                PULLED,
                &json!({"spec": {"leaseDurationSeconds": 1}}),
            )?;
            says(&hub.object("cluster", PULLED)?, "Ready", "Unknown", "Lease")
        });
        Ok(())
    }

    fn pods(&self) -> Result<Vec<Value>> {
        let pods = self.app.member(PULLED).list("pods")?.into_iter();
        let living = pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(living
            .map(|mut pod| pod["metadata"]["uid"].take())
            .collect())
    }
}

/// One test, since each step needs the fleet as the last one left it.
#[test]
fn a_pull_member_works_like_a_push_member_with_few_rights_and_no_secret_is_told() -> Result<()> {
    let _alone = Fleet::alone();
    let fleet = Fleet::bare(&FleetOptions::members(2))?;
    fleet.hub().init(&[])?.success()?;
    fleet.join("cluster1")?;
    fleet.controller().restart(&["--log-level=trace"])?;
    let scene = Scene {
        fleet: &fleet,
        app: App::new(&fleet, "pulled")?,
        port: Port::reserve()?,
        tokens: RefCell::default(),
        printed: RefCell::default(),
    };

    joining_installs_the_agent(&scene)?;
    let mut agent = scene.start_agent(&[])?;
    one_policy_spans_both(&scene)?;
    a_drain_empties_it_through_the_agent(&scene)?;
    the_agent_is_refused_all_but_its_own(&scene)?;
    failures_and_commands_have_their_say_about_a_secret(&scene)?;
    joining_again_rotates_the_token(&scene)?;
    agent.kill()?;
    let mut agent = a_silent_agent_is_noticed_and_a_pause_waits_for_it(&scene)?;
    agent.kill()?;
    let mut agent = an_outage_and_a_restore_of_the_hub_change_nothing(&scene)?;
    agent.kill()?;
    let _agent = a_change_of_mode_keeps_the_copies_and_revokes_the_other_token(&scene)?;
    nothing_planted_was_told(&scene)?;
    leaving_releases_the_copies_and_revokes_the_agent(&scene)
}

fn joining_installs_the_agent(scene: &Scene) -> Result<()> {
    let (hub, member) = (scene.fleet.hub(), scene.fleet.member(PULLED));
    let refused = scene.join("--agent-image=mine:1")?.failure()?;
    ensure!(refused.contains("need --mode pull"), "{refused}");
    let rehearsed = scene.join("--mode=pull --dry-run")?.success()?;
    ensure!(rehearsed.contains("Would create Deployment"), "{rehearsed}");
    hub.absent("cluster", PULLED)?;
    member.absent("namespace", "flotilla-system")?;

    scene.join("--mode=pull --agent-image=mine:1")?.success()?;
    scene.await_ready(&["Unknown", "No agent has reported"]);
    hub.ns("karmada-cluster").absent("secret", PULLED)?;
    scene.mount()
}

fn one_policy_spans_both(scene: &Scene) -> Result<()> {
    let app = &scene.app;
    scene.await_ready(&["True"]);
    // As after a join that had no kubeconfig for the member.
    let hub = scene.fleet.hub();
    let id = hub.object("cluster", PULLED)?["spec"]["id"].take();
    hub.patch("cluster", PULLED, &json!({"spec": {"id": null}}))?;
    hub.await_field("cluster", PULLED, "/spec/id", id);
    let (mut policy, mut deployment) = (app.policy(BOTH), app.deployment(3));
    policy["spec"]["propagateDeps"] = true.into();
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "login"}}]);
    app.apply(&[policy, secret("login", "password"), deployment])?;
    app.await_split(BOTH);
    app.hub()
        .await_field("deploy", "web", "/status/readyReplicas", 3);
    for (cluster, _) in BOTH {
        let planted = format!("{PLANTED_BASE64}ZQ==");
        app.member(cluster)
            .await_field("secret", "login", "/data/password", planted);
    }
    app.member(PULLED)
        .run(&["scale", "deploy", "web", "--replicas=0"])?;
    app.await_split(BOTH);
    eventually("the agent reports the member's capacity", || {
        holds!(
            scene.fleet.hub().object("cluster", PULLED)?["status"]["nodeSummary"]["readyNum"]
                .is_number()
        )
    });
    eventually("get and doctor go by what the agent reports", || {
        let got = scene.flotilla(&format!("get deploy -n {} -C {PULLED}", app.namespace))?;
        let words: Vec<&str> = got.stdout.split_whitespace().collect();
        ensure!(
            words.ends_with(&["WORK-REPORTS", PULLED, "web", "2/2", "Healthy"]),
            "{got}"
        );
        let checked = scene.flotilla("doctor")?;
        ensure!(checked.stdout.contains("ok       agent:"), "{checked}");
        Ok(())
    });
    let log = scene.agent_log()?;
    ensure!(!log.contains("forbidden"), "{log}");
    Ok(())
}

fn a_drain_empties_it_through_the_agent(scene: &Scene) -> Result<()> {
    let app = &scene.app;
    app.edit_policy(json!({"flotilla": {"failbackAfterSeconds": 1}}))?;
    scene
        .flotilla(&format!("drain {PULLED} --timeout=90s"))?
        .success()?;
    app.has_split(&[("cluster1", 3)])?;
    app.member(PULLED).absent("secret", "login")?;
    scene.flotilla(&format!("uncordon {PULLED}"))?.success()?;
    app.await_split(BOTH);
    app.fleet
        .await_copies(&app.namespace, "secret", "login", &["cluster1", PULLED]);
    Ok(())
}

fn secret(name: &str, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: PLANTED}})
}

fn the_agent_is_refused_all_but_its_own(scene: &Scene) -> Result<()> {
    let work = scene.app.work_in(PULLED)?;
    let work = work["metadata"]["name"].as_str().context("no name")?;
    let own = "--namespace=karmada-es-cluster2";
    scene
        .as_agent("hub", &["get", "work", work, own])?
        .success()?;
    for line in [
        "get works --namespace=karmada-es-cluster1".to_owned(),
        format!("get work {work} --namespace=karmada-es-cluster1"),
        "get works --all-namespaces".to_owned(),
        "get secrets --all-namespaces".to_owned(),
        "get secret cluster1 --namespace=karmada-cluster".to_owned(),
        format!("get secret login --namespace={}", scene.app.namespace),
        format!("get secrets {own}"),
        "get cluster cluster1".to_owned(),
        "label cluster cluster2 tier=gold".to_owned(),
        format!("delete work {work} {own}"),
        format!("annotate work {work} {own} flotilla.dev/removal=forged"),
        format!(
            r#"patch work {work} {own} --type=merge --patch={{"spec":{{"suspendDispatching":true}}}}"#
        ),
        format!(
            r#"patch work {work} {own} --type=merge --patch={{"metadata":{{"finalizers":["a.b/c"]}}}}"#
        ),
    ] {
        let args: Vec<_> = line.split(' ').collect();
        let message = scene.as_agent("hub", &args)?.failure()?;
        ensure!(message.contains("is forbidden"), "{line}: {message}");
    }
    Ok(())
}

/// Of three Secrets, one cannot be overridden, one is refused by the members, and one drifts.
fn failures_and_commands_have_their_say_about_a_secret(scene: &Scene) -> Result<()> {
    let not_json = json!({"fieldPath": "/data/password", "json": [{"subPath": "/a", "operator": "add", "value": 1}]});
    let retyped =
        json!({"path": "/type", "operator": "replace", "value": "kubernetes.io/dockerconfigjson"});
    let cases = [
        ("unread", "password", json!({"fieldOverrider": [not_json]})),
        (
            "refused",
            ".dockerconfigjson",
            json!({"plaintext": [retyped]}),
        ),
    ];
    let mut objects = Vec::new();
    for (name, key, overriders) in cases {
        let mut policy = scene.app.sibling(name).policy_for("v1", "Secret", BOTH);
        policy["spec"]["dependentOverrides"] = json!([name]);
        let changes = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": name},
            "spec": {"resourceSelectors": policy["spec"]["resourceSelectors"], "overrideRules": [{"overriders": overriders}]},
        });
        objects.extend([changes, policy, secret(name, key)]);
    }
    let mut watching = scene
        .app
        .sibling("drifted")
        .policy_for("v1", "Secret", BOTH);
    watching["spec"]["flotilla"] = json!({"drift": "Report"});
    objects.extend([watching, secret("drifted", "password")]);
    scene.app.apply(&objects)?;
    let hub = scene.app.hub();
    hub.await_condition(
        "rb",
        "unread-secret",
        "Rendered",
        &["False", "/data/password"],
    );
    eventually("both members have refused it", || {
        let works = scene.app.sibling("refused").works()?;
        ensure!(works.len() == 2);
        works
            .iter()
            .try_for_each(|work| says(work, "Applied", "False", ".dockerconfigjson"))
    });

    let namespace = &scene.app.namespace;
    hub.await_condition("rb", "drifted-secret", "FullyApplied", &["True"]);
    let drift = json!({"stringData": {"password": format!("{PLANTED}-drifted")}});
    scene
        .app
        .member(PULLED)
        .patch("secret", "drifted", &drift)?;
    eventually("the agent reports the drift", || {
        let differs = scene.flotilla(&format!("diff secret/drifted -n {namespace} -o json"))?;
        ensure!(differs.stdout.contains("password"), "{differs}");
        Ok(())
    });
    let mut edited = secret("login", "another");
    edited["metadata"]["namespace"] = json!(namespace);
    let file = scene
        .fleet
        .scratch()
        .write("edited.json", &edited.to_string())?;
    let push = scene.fleet.member("cluster1").kubeconfig();
    for line in [
        format!("join cluster1 --cluster-kubeconfig={push} --dry-run"),
        "deletions list".to_owned(),
        format!("explain secret/unread -n {namespace}"),
        format!("explain secret/refused -n {namespace} -o json"),
        format!("explain deploy/web -n {namespace}"),
        "explain cluster/cluster1".to_owned(),
        "unjoin cluster1 --keep --dry-run".to_owned(),
        format!("plan -f {file}"),
        format!("plan -f {file} -o json"),
        format!("get secrets -n {namespace} -o yaml"),
        format!("diff secret/drifted -n {namespace}"),
        format!("status -n {namespace} -o json"),
        "doctor -o json".to_owned(),
    ] {
        let output = scene.flotilla(&line)?;
        ensure!(!output.stderr.contains("Usage:"), "{output}");
    }
    Ok(())
}

fn joining_again_rotates_the_token(scene: &Scene) -> Result<()> {
    std::fs::copy(scene.path("hub"), scene.path("revoked"))?;
    let flags = format!("--agent-kubeconfig={} --print-manifests", scene.path("hub"));
    let manifests = scene
        .flotilla(&format!("join {PULLED} {flags}"))?
        .success()?;
    scene.note_token("hub")?;
    let member = scene.fleet.member(PULLED);
    let accepted = member
        .output(&["apply", "--dry-run=server", "--filename=-"], &manifests)?
        .success()?;
    ensure!(
        accepted.contains("deployment.apps/flotilla-agent"),
        "{accepted}"
    );
    ensure!(
        scene
            .fleet
            .hub()
            .ns("karmada-es-cluster2")
            .list("secrets")?
            .len()
            == 1
    );
    eventually("the running agent has taken up the new token", || {
        holds!(scene.agent_log()?.matches("connected to the hub").count() >= 2)
    });
    Ok(())
}

fn a_silent_agent_is_noticed_and_a_pause_waits_for_it(scene: &Scene) -> Result<Process> {
    let app = &scene.app;
    scene.shorten_lease()?;
    app.hub()
        .await_field("deploy", "web", "/status/readyReplicas", 1);
    scene.flotilla("pause")?.success()?;
    app.set_image("app:2")?;
    let agent = scene.start_agent(&["--leader-elect=false"])?;
    scene.await_ready(&["True"]);
    eventually("the agent says that it is paused", || {
        says(&app.work_in(PULLED)?, "Applied", "False", "paused")
    });
    ensure!(app.image_in(PULLED)? == "app:1");
    scene.flotilla("resume")?.success()?;
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    ensure!(app.image_in(PULLED)? == "app:2");
    Ok(agent)
}

fn an_outage_and_a_restore_of_the_hub_change_nothing(scene: &Scene) -> Result<Process> {
    let (fleet, app) = (scene.fleet, &scene.app);
    let snapshot = fleet.snapshot_hub()?;
    let mut agent = scene.start_agent(&["--leader-elect=false"])?;
    app.set_image("app:3")?;
    eventually("the change has arrived", || {
        holds!(app.image_in(PULLED)? == "app:3")
    });
    app.hub()
        .run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    let pods = scene.pods()?;
    ensure!(pods.len() == 2, "{pods:?}");

    let leads = |value: u8| {
        let line = format!("flotilla_leader {value}\n");
        holds!(get_from(&scene.port, "/metrics")?.contains(&line))
    };
    eventually("the agent leads", || leads(1));
    fleet.hub().stop(Stop::Kill)?;
    eventually("it no longer says so", || leads(0));
    ensure!(get_from(&scene.port, "/readyz").is_err());
    agent.kill()?;
    let earlier = scene.agent_log()?.len();
    let mut agent = scene.start_agent(&["--leader-elect=false"])?;
    eventually("the new agent waits for the hub", || {
        holds!(scene.agent_log()?[earlier..].contains("cannot reach the hub"))
    });
    agent.check()?;
    ensure!(scene.pods()? == pods);

    fleet.restore_hub(&snapshot)?;
    eventually("the agent finds the hub behind", || {
        says(
            &app.work_in(PULLED)?,
            "Applied",
            "False",
            "restored from a backup",
        )
    });
    ensure!(scene.pods()? == pods && app.image_in(PULLED)? == "app:3");
    eventually("the hub's version is accepted", || {
        scene.flotilla("resume --accept-hub-version")?.success()?;
        holds!(app.image_in(PULLED)? == "app:2")
    });
    let message = scene
        .as_agent("revoked", &["get", "--raw=/apis"])?
        .failure()?;
    ensure!(message.contains("must be logged in"), "{message}");
    Ok(agent)
}

fn a_change_of_mode_keeps_the_copies_and_revokes_the_other_token(scene: &Scene) -> Result<Process> {
    let (hub, member) = (scene.fleet.hub(), scene.fleet.member(PULLED));
    let uid = scene.app.uid_in(PULLED)?;
    let follows = |image: &str| {
        scene.app.set_image(image)?;
        eventually("the change has arrived", || {
            holds!(scene.app.image_in(PULLED)? == image)
        });
        holds!(scene.app.uid_in(PULLED)? == uid)
    };
    scene.join("--mode=push")?.success()?;
    member
        .ns("flotilla-system")
        .absent("deploy", "flotilla-agent")?;
    ensure!(hub.ns("karmada-es-cluster2").list("secrets")?.is_empty());
    follows("app:4")?;

    scene.join("--mode=pull")?.success()?;
    hub.ns("karmada-cluster").absent("secret", PULLED)?;
    ensure!(member.ns("karmada-cluster").list("secrets")?.is_empty());
    scene.mount()?;
    let agent = scene.start_agent(&["--leader-elect=false"])?;
    follows("app:5")?;
    Ok(agent)
}

fn nothing_planted_was_told(scene: &Scene) -> Result<()> {
    let hub = scene.fleet.hub();
    let template = "--template={{.data.token | base64decode}}";
    let push = hub
        .ns("karmada-cluster")
        .run(&["get", "secret", "cluster1", template])?;
    let mut told = vec![
        (
            "the controller's log".to_owned(),
            scene.fleet.controller().log()?,
        ),
        ("the agent's log".to_owned(), scene.agent_log()?),
        (
            "the commands' output".to_owned(),
            scene.printed.borrow().clone(),
        ),
    ];
    for kind in ["events", "clusters", "rb", "pp", "op", "works"] {
        let mut objects = hub.list(kind)?;
        if kind == "works" {
            ensure!(
                json!(objects).to_string().contains(PLANTED_BASE64),
                "the search finds nothing"
            );
            for work in &mut objects {
                work["spec"]["workload"].take();
            }
        }
        told.push((kind.to_owned(), json!(objects).to_string()));
    }
    let mut secrets = scene.tokens.borrow().clone();
    secrets.extend([push, PLANTED.into(), PLANTED_BASE64.into()]);
    for (place, text) in told {
        for secret in &secrets {
            let line = text.lines().find(|line| line.contains(secret.as_str()));
            ensure!(line.is_none(), "a secret is in {place}: {line:?}");
        }
    }
    Ok(())
}

fn leaving_releases_the_copies_and_revokes_the_agent(scene: &Scene) -> Result<()> {
    let (hub, member) = (scene.fleet.hub(), scene.fleet.member(PULLED));
    let uid = scene.app.uid_in(PULLED)?;
    let line = format!(
        "unjoin {PULLED} --keep --cluster-kubeconfig={}",
        member.kubeconfig()
    );
    scene.flotilla(&line)?.success()?;
    let copy = scene.app.copy(PULLED)?;
    is_unmarked(&copy)?;
    ensure!(copy["metadata"]["uid"] == uid);
    hub.absent("clusterrolebinding", "flotilla-agent:cluster2")?;
    member.absent("clusterrolebinding", "flotilla-agent")?;
    member
        .ns("flotilla-system")
        .absent("deploy", "flotilla-agent")?;

    // A cluster whose agent never comes holds up neither its deletion nor an uninstall.
    let work = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"name": "held", "finalizers": ["karmada.io/execution-controller"]}, "spec": {},
    });
    for name in ["deleted", "uninstalled"] {
        scene
            .flotilla(&format!(
                "join {name} --mode=pull --agent-kubeconfig={}",
                scene.path(name)
            ))?
            .success()?;
        hub.ns(&format!("karmada-es-{name}"))
            .apply(&work.to_string())?;
        hub.await_field(
            "cluster",
            name,
            "/metadata/finalizers/0",
            "karmada.io/cluster-controller",
        );
    }
    hub.run(&["delete", "cluster", "deleted", "--timeout=90s"])?;
    eventually("its Work is gone", || {
        hub.ns("karmada-es-deleted").absent("work", "held")
    });
    scene.flotilla("uninstall")?.success()?;
    for kind in [
        "clusterroles",
        "clusterrolebindings",
        "roles",
        "rolebindings",
    ] {
        let left = hub.list_labelled(kind, "app.kubernetes.io/managed-by=flotilla")?;
        ensure!(left.is_empty(), "{left:?}");
    }
    Ok(())
}
