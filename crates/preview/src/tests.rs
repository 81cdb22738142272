//! Whole plans, against a hub in memory.

use flotilla_model::Model;
use flotilla_runtime::{Site, Target};
use insta::assert_snapshot;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

const CLUSTERS: [&str; 3] = ["east", "north", "west"];

fn request(verb: Verb, text: &str) -> Request {
    let mut reader = Reader::default();
    reader.read("app.yaml", text.as_bytes()).unwrap();
    Request {
        manifests: reader.finish(),
        verb,
        namespace: Namespace::Default("shop".to_owned()),
        now: Timestamp::constant(1_800_000_000, 0),
    }
}

fn text(objects: &[Value]) -> String {
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    documents.join("\n")
}

fn cluster(name: &str) -> Value {
    json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": name}, "spec": {"syncMode": "Push"},
    })
}

fn with_clusters(objects: &[Value]) -> String {
    text(&[&CLUSTERS.map(cluster)[..], objects].concat())
}

fn deployment(replicas: i64, image: &str) -> Value {
    let container =
        json!({"name": "web", "image": image, "envFrom": [{"secretRef": {"name": "keys"}}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": replicas, "template": {"spec": {"containers": [container]}}},
    })
}

fn secret(password: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"},
        "stringData": {"user": "admin", "password": password},
    })
}

fn policy(kind: &str, clusters: &[&str]) -> Value {
    let api_version = if kind == "Deployment" {
        "apps/v1"
    } else {
        "v1"
    };
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"name": kind.to_lowercase()},
        "spec": {
            "resourceSelectors": [{"apiVersion": api_version, "kind": kind}],
            "propagateDeps": true,
            "placement": {"clusterAffinity": {"clusterNames": clusters}, "replicaScheduling": {}},
        },
    })
}

fn overriding(cluster: &str, overriders: Value) -> Value {
    let rule = json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"name": cluster},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [rule],
        },
    })
}

/// Four replicas in east and west, with their Secret.
fn shop() -> Vec<Value> {
    let policy = policy("Deployment", &["east", "west"]);
    vec![deployment(4, "web:1"), secret("hunter2"), policy]
}

fn hub_with(running: &[Value]) -> Model {
    let (empty, _) = offline::new_hub(&request(Verb::Apply, &with_clusters(running))).unwrap();
    offline::applied(empty, &request(Verb::Apply, &text(running))).unwrap()
}

fn edit_works_in_west(hub: &mut Model, change: impl Fn(&mut Value)) {
    let all = hub.all().map(|(at, _)| at.clone());
    let works: Vec<_> = all.filter(|at| at.namespace == "karmada-es-west").collect();
    works.iter().for_each(|work| hub.edit(work, &change));
}

fn plan(running: &[Value], verb: Verb, objects: &[Value]) -> Preview {
    let hub = hub_with(running);
    let mut request = request(verb, &text(objects));
    request.now += jiff::SignedDuration::from_hours(1);
    preview(&hub, &request).unwrap()
}

fn offline(verb: Verb, objects: &[Value]) -> Preview {
    preview_offline(&request(verb, &with_clusters(objects))).unwrap()
}

fn refusal(files: &str) -> String {
    let refused = preview_offline(&request(Verb::Apply, files));
    refused.unwrap_err().to_string()
}

#[track_caller]
fn shown(preview: &Preview) -> String {
    let text = preview.to_string();
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    text
}

fn actions(preview: &Preview) -> Vec<String> {
    let line = |it: &Change| format!("{} {:?} {}", it.cluster, it.action, it.object.kind);
    preview.changes.iter().map(line).collect()
}

#[test]
fn a_new_app_with_an_override() {
    let registry =
        json!({"component": "Registry", "operator": "replace", "value": "west.example.com"});
    let mut objects = shop();
    objects.push(overriding("west", json!({"imageOverrider": [registry]})));
    assert_snapshot!(shown(&offline(Verb::Apply, &objects)));
}

#[test]
fn what_already_runs_makes_no_difference() {
    let preview = plan(&shop(), Verb::Apply, &shop());
    assert!(!preview.has_differences());
    assert_eq!(shown(&preview), "No differences.\n");
}

#[test]
fn a_move_with_a_new_image() {
    let objects = [
        deployment(6, "web:2"),
        policy("Deployment", &["north", "west"]),
    ];
    assert_snapshot!(shown(&plan(&shop(), Verb::Apply, &objects)));
}

#[test]
fn scaling_as_json() {
    let preview = plan(&shop(), Verb::Apply, &[deployment(6, "web:1")]);
    assert_eq!(
        actions(&preview),
        ["east Rescale Deployment", "west Rescale Deployment"]
    );
    assert_snapshot!(serde_json::to_string_pretty(&preview).unwrap());
}

#[test]
fn a_secret_shows_which_keys_change_and_no_value() {
    let preview = plan(&shop(), Verb::Apply, &[secret("swordfish")]);
    let everything = format!("{preview}{}", json!(preview));
    for value in [
        "hunter2",
        "aHVudGVyMg",
        "swordfish",
        "c3dvcmRmaXNo",
        "YWRtaW4",
    ] {
        assert!(!everything.contains(value), "{everything}");
    }
    assert_snapshot!(shown(&preview));
}

#[test]
fn a_deleted_template_takes_its_copies_and_a_deleted_policy_none() {
    let preview = plan(&shop(), Verb::Delete, &[deployment(4, "web:1")]);
    assert_snapshot!(shown(&preview));
    assert_eq!(actions(&offline(Verb::Delete, &shop())), actions(&preview));
    let preview = plan(&shop(), Verb::Delete, &[policy("Deployment", &[])]);
    assert!(
        preview.has_differences() && preview.changes.is_empty(),
        "{preview}"
    );
}

#[test]
fn a_deleted_namespace_takes_what_it_holds_and_a_deleted_cluster_releases() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let in_east = |preview: Preview| {
        let mut lines = actions(&preview);
        lines.retain(|line| line.starts_with("east"));
        lines.join(", ")
    };
    assert_eq!(
        in_east(plan(&shop(), Verb::Delete, &[namespace])),
        "east Remove Namespace, east Remove Secret, east Remove Deployment"
    );
    assert_eq!(
        in_east(plan(&shop(), Verb::Delete, &[cluster("east")])),
        "east Release Namespace, east Release Secret, east Release Deployment"
    );
}

#[test]
fn a_typo_and_a_failing_override_are_left_waiting() {
    let patch = json!({"path": "/spec/nothing/here", "operator": "replace", "value": 1});
    let stray = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stray"}});
    let objects = [
        policy("Deployment", &["eest"]),
        overriding("west", json!({"plaintext": [patch]})),
        stray,
    ];
    assert_snapshot!(shown(&plan(&shop(), Verb::Apply, &objects)));
}

#[test]
fn data_stays_behind_a_move() {
    const CLAIM: &str = "PersistentVolumeClaim";
    let claim =
        json!({"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": "data"}, "spec": {}});
    let running = [claim, policy(CLAIM, &["east"])];
    assert_snapshot!(shown(&plan(
        &running,
        Verb::Apply,
        &[policy(CLAIM, &["west"])]
    )));
}

#[test]
fn the_brake_holds_a_mass_removal() {
    let map =
        |n| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{n}")}});
    let mut running: Vec<_> = (0..26).map(map).collect();
    running.push(policy("ConfigMap", &["east"]));
    let preview = plan(&running, Verb::Apply, &[policy("ConfigMap", &["west"])]);
    assert_eq!(actions(&preview), ["west Create ConfigMap"; 26]);
    let braked = preview
        .waiting
        .iter()
        .filter(|it| it.message.contains("the brake"));
    assert_eq!(braked.count(), 26, "{preview}");
}

#[test]
fn a_taint_evicts_once_its_toleration_ends() {
    let mut running = shop();
    running[2]["spec"]["placement"]["clusterTolerations"] = json!([{"key": "drain", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 600}]);
    let mut tainted = cluster("east");
    tainted["spec"]["taints"] = json!([{"key": "drain", "effect": "NoExecute"}]);
    assert_snapshot!(shown(&plan(&running, Verb::Apply, &[tainted])));
}

#[test]
fn room_that_one_workload_takes_is_not_given_to_another() {
    let mut small = cluster("east");
    small["status"] = json!({"resourceSummary": {"allocatable": {"pods": "5"}}});
    let mut packed = policy("Deployment", &["east"]);
    packed["spec"]["placement"]["replicaScheduling"] =
        json!({"replicaDivisionPreference": "Aggregated"});
    let mut second = deployment(4, "web:1");
    second["metadata"]["name"] = "worker".into();
    let objects = text(&[small, packed, secret(""), deployment(4, "web:1"), second]);
    let preview = preview_offline(&request(Verb::Apply, &objects)).unwrap();
    assert_eq!(
        actions(&preview),
        ["east Create Secret", "east Create Deployment"]
    );
    assert!(
        preview
            .waiting
            .iter()
            .any(|it| it.object.kind == "Deployment"),
        "{preview}"
    );
}

#[test]
fn a_copy_that_its_member_refuses_now_is_not_simply_promised() {
    let request = |objects: &[Value]| request(Verb::Apply, &with_clusters(objects));
    let mut hub = hub_with(&shop());
    edit_works_in_west(&mut hub, |work| {
        let applied = &mut work["status"]["conditions"][0];
        (applied["status"], applied["reason"]) = ("False".into(), "AppliedFailed".into());
        applied["message"] = "exceeded quota".into();
    });
    let preview = preview(&hub, &request(&[deployment(6, "web:1")])).unwrap();
    let warns = |it: &Change| {
        it.message
            .iter()
            .any(|text| text.ends_with("exceeded quota"))
    };
    assert_eq!(
        preview.changes.iter().map(warns).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn a_field_that_is_left_to_the_member_does_not_change_there() {
    let mut running = shop();
    running[2]["spec"]["flotilla"] = json!({"ignoreFields": ["/spec/replicas", "/spec/paused"]});
    let mut edited = deployment(6, "web:1");
    edited["spec"]["paused"] = true.into();
    let preview = plan(&running, Verb::Apply, &[edited]);
    assert!(
        preview.has_differences() && preview.changes.is_empty(),
        "{preview}"
    );
    let preview = plan(&running, Verb::Apply, &[deployment(6, "web:2")]);
    assert_eq!(
        preview.changes[0].replicas,
        Some(Replicas {
            before: 2,
            after: 2
        })
    );
}

fn autoscaler() -> [Value; 2] {
    const KIND: &str = "HorizontalPodAutoscaler";
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": KIND, "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 9},
    });
    let mut policy = policy(KIND, &["west"]);
    policy["spec"]["resourceSelectors"][0]["apiVersion"] = "autoscaling/v2".into();
    [autoscaler, policy]
}

/// Plans while west's copy reports that it runs 7 replicas, and gives each workload's counts.
fn plan_autoscaled(running: &[Value], verb: Verb, edit: Value) -> (Vec<String>, Preview) {
    let mut hub = hub_with(running);
    edit_works_in_west(&mut hub, |work| {
        if work["spec"]["flotilla"]["share"].is_object() {
            work["status"]["flotilla"]["autoscaled"] = json!({"replicas": 7});
        }
    });
    let preview = preview(&hub, &request(verb, &text(&[edit]))).unwrap();
    let counts = preview.changes.iter().filter_map(|change| {
        let Replicas { before, after } = change.replicas?;
        let in_manifest = change.manifest.as_ref().map(|it| &it["spec"]["replicas"]);
        assert!(in_manifest.is_none_or(|count| *count == after), "{preview}");
        Some(format!("{} {before} {after}", change.cluster))
    });
    (counts.collect(), preview)
}

#[test]
fn a_count_that_an_autoscaler_owns_is_shown_as_it_runs() {
    let with_ours = [&shop()[..], &autoscaler()].concat();
    for running in [&shop(), &with_ours] {
        let (counts, scaled) = plan_autoscaled(running, Verb::Apply, deployment(6, "web:1"));
        assert_eq!(counts, ["east 2 3"]);
        assert!(scaled.notes[0].contains("not change in west"), "{scaled}");
        let counts = |edit| plan_autoscaled(running, Verb::Apply, edit).0;
        assert_eq!(counts(deployment(6, "web:2")), ["east 2 3", "west 7 7"]);
        assert_eq!(counts(deployment(0, "web:1")), ["east 2 0", "west 7 0"]);
    }
    let [autoscaler, _] = autoscaler();
    let (counts, _) = plan_autoscaled(&with_ours, Verb::Delete, autoscaler);
    assert_eq!(counts, ["west 7 2"]);
}

#[test]
fn a_tie_that_the_uid_decides_is_told() {
    let is_told = |replicas| {
        let objects = [
            deployment(replicas, "web:1"),
            policy("Deployment", &["east", "west"]),
        ];
        let notes = offline(Verb::Apply, &objects).notes;
        notes.iter().any(|note| note.contains("spare replica"))
    };
    assert_eq!([3, 4].map(is_told), [true, false]);
}

#[test]
fn what_only_follows_a_tied_workload_is_not_said_to_divide() {
    let mut objects = shop();
    objects[0] = deployment(1, "web:1");
    let mut notes = offline(Verb::Apply, &objects).notes;
    notes.retain(|note| note.contains("divide"));
    assert!(
        matches!(&notes[..], [only] if only.starts_with("Deployment shop/web")),
        "{notes:?}"
    );
}

/// A hub on which `manager` has applied the Deployment on the server's side, with this metadata.
fn installed_by(manager: &str, metadata: Value) -> Model {
    let (mut hub, mut web) = (hub_with(&shop()[1..]), deployment(4, "web:1"));
    web["metadata"]["namespace"] = "shop".into();
    json_patch::merge(&mut web["metadata"], &metadata);
    let kind = hub.serve("apps/v1", "Deployment", true);
    let target = Target::new(Site::Hub, &kind, "shop", "web");
    let apply = flotilla_runtime::Action::Apply(web);
    hub.perform_as(manager, &target, &apply).unwrap();
    hub
}

fn differs(hub: &Model, objects: &[Value]) -> bool {
    let planned = preview(hub, &request(Verb::Apply, &text(objects)));
    planned.unwrap().has_differences()
}

fn helms_marks() -> Value {
    json!({
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "shop"},
    })
}

#[test]
fn what_an_installer_adds_is_no_change_and_what_the_manifest_drops_is() {
    let flux = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "a", "kustomize.toolkit.fluxcd.io/namespace": "b"}});
    let argo = json!({"annotations": {"argocd.argoproj.io/tracking-id": "a"}});
    for (manager, mut marks) in [
        ("helm", helms_marks()),
        ("kustomize-controller", flux),
        ("argocd-controller", argo),
    ] {
        let rendered = [deployment(4, "web:1")];
        let hub = installed_by(manager, marks.clone());
        assert!(!differs(&hub, &rendered), "{manager}");
        marks["labels"]["tier"] = "front".into();
        assert!(
            differs(&installed_by(manager, marks), &rendered),
            "{manager}"
        );
    }
}

#[test]
fn of_a_releases_hooks_only_those_of_an_upgrade_are_planned() {
    let with_hook = |events: &str| {
        let mut hook = secret("hunter2");
        hook["metadata"] = json!({"name": "hook", "annotations": {"helm.sh/hook": events}});
        [deployment(4, "web:1"), hook]
    };
    let hub = installed_by("helm", helms_marks());
    let events = ["test", "pre-install", "pre-install, pre-upgrade"];
    let planned = events.map(|it| differs(&hub, &with_hook(it)));
    assert_eq!(planned, [false, false, true]);
    let planned = preview(&hub, &request(Verb::Apply, &text(&with_hook("test"))));
    let note = "An upgrade by Helm does not run these hooks: Secret shop/hook.";
    assert!(planned.unwrap().notes.contains(&note.to_owned()));
    assert!(differs(&hub_with(&shop()), &with_hook("test")));
}

#[test]
fn every_example_can_be_planned() {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples"));
    let clusters = text(&["cluster1", "cluster2", "cluster3"].map(cluster));
    let paths = examples.unwrap().map(|entry| entry.unwrap().path());
    let check = |path: std::path::PathBuf| {
        let mut request = request(Verb::Apply, &std::fs::read_to_string(&path).unwrap());
        request
            .manifests
            .extend(self::request(Verb::Apply, &clusters).manifests);
        let preview = preview_offline(&request).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert!(preview.has_differences(), "{path:?}");
    };
    std::thread::scope(|scope| {
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")) {
            scope.spawn(move || check(path));
        }
    });
}

#[test]
fn mistakes_are_named_with_their_lines() {
    let files = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, lables: {}}
spec:
  replica: 2
  template:
    spec:
      containers:
      - name: web
        env: [{name: DEBUG, value: on}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web}
spec:
  placement:
    clusterAfinity: {}
    replicaScheduling: {replicaSchedulingType: divided}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
  - name: v1
    served: true
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, default: 1}}}}
---
{apiVersion: example.com/v1, kind: Pool, metadata: {name: a}, sise: 2}
---
{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}
---
{apiVersion: app/v1, kind: Deployment, metadata: {name: a}}
";
    assert_snapshot!(refusal(files));
}

#[test]
fn what_every_server_refuses_is_refused_offline() {
    let files = "\
apiVersion: v1
kind: Pod
metadata:
  name: Web
  labels: {team: a b}
spec: {priority: '1', containers: [{image: web}]}
";
    assert_snapshot!(refusal(files));
}

#[test]
fn a_secrets_data_must_be_base64_and_is_not_quoted() {
    let data = json!({"plain": "hunter2", "wrapped": "aHVu\ndGVyMg==\n", "empty": ""});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": data});
    let said = refusal(&with_clusters(&[secret]));
    assert!(
        said.ends_with("data.plain must be encoded in base64"),
        "{said}"
    );
    assert!(
        said.lines().count() == 1 && !said.contains("hunter2"),
        "{said}"
    );
}

#[test]
fn a_staged_rollout_tells_each_clusters_stage() {
    let only = |name: &str| json!({"clusterNames": [name]});
    let mut staged = policy("Deployment", &CLUSTERS);
    staged["spec"]["flotilla"] = json!({"rollout": {"stages": [
        {"name": "canary", "targetCluster": only("west"), "soakSeconds": 900},
        {"name": "main", "targetCluster": only("east"), "approval": "Manual"},
    ]}});
    let running = [deployment(3, "web:1"), secret("hunter2"), staged];
    let objects = [deployment(3, "web:2"), secret("swordfish")];
    let preview = plan(&running, Verb::Apply, &objects);
    assert!(
        preview.changes.iter().all(|it| it.stage.is_some()),
        "{preview}"
    );
    assert_snapshot!(shown(&preview));

    let scaled = plan(&running, Verb::Apply, &[deployment(6, "web:1")]);
    assert_eq!(scaled.changes.len(), 3, "{scaled}");
    assert!(
        scaled
            .changes
            .iter()
            .all(|it| it.stage.is_none() && it.after_seconds.is_none())
    );
}

#[test]
fn a_staged_change_names_each_stage_and_its_approval() {
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": ["east"]}});
    let mut running = shop();
    running[2]["spec"]["flotilla"] =
        json!({"rollout": {"stages": [canary, {"name": "main", "approval": "Manual"}]}});
    let preview = plan(&running, Verb::Apply, &[deployment(4, "web:2")]);
    let stages = preview.changes.iter().filter_map(|it| it.stage.as_ref());
    let stages: Vec<_> = stages
        .map(|it| (it.name.as_str(), it.needs_approval))
        .collect();
    assert_eq!(stages, [("canary", false), ("main", true)], "{preview}");
}
