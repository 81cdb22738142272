//! What must happen without any long timer, in whichever order events arrive.

use flotilla_api::RolloutPhase::{self, AwaitingApproval, Complete, Paused};
use flotilla_api::{ResourceBinding, Revision, RolloutRequests, Target, conditions};
use serde_json::{Value, json};

use crate::fleet::{CLUSTERS, Fleet, NAMESPACE, object, policy, workload};
use crate::shuffled::{Shuffled, seeds};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// A field of the one object of a kind in each member. Null where there is none.
fn in_members(fleet: &Fleet, kind: &str, pointer: &str) -> [Value; 3] {
    let read = |cluster| {
        fleet
            .copies(cluster, kind)
            .first()?
            .pointer(pointer)
            .cloned()
    };
    CLUSTERS.map(|cluster| read(cluster).unwrap_or_default())
}

fn binding(fleet: &Fleet) -> ResourceBinding {
    let at = Target::hub::<ResourceBinding>(NAMESPACE, "web-deployment");
    let stored = fleet.servers.model.get(&at).cloned();
    stored.map_or_else(Default::default, |it| {
        serde_json::from_value(it).expect("it decodes")
    })
}

fn deployment(replicas: i64, image: &str) -> Value {
    let mut deployment = workload("Deployment", replicas);
    *deployment.pointer_mut(IMAGE).expect("it has an image") = image.into();
    deployment
}

#[test]
fn each_version_of_a_template_that_is_created_again_and_again_arrives() {
    let policy = || {
        let one_each = [("cluster1", 1), ("cluster2", 1)];
        policy(&["Deployment"], &one_each, json!({}))
    };
    for seed in seeds() {
        let mut run = Shuffled::start(Fleet::running([policy(), deployment(2, "app:0")]), seed);
        let copy = |fleet: &Fleet| in_members(fleet, "Deployment", "/metadata/uid")[0].clone();
        let mut copies = vec![copy(&run.fleet)];
        // The pattern of the rounds repeats after so many.
        for round in 1..=20 {
            let image = format!("app:{round}");
            run.act(|fleet| fleet.delete("Deployment", "web"));
            if round % 5 == 0 {
                run.act(|fleet| fleet.delete("PropagationPolicy", "web"));
                run.act(|fleet| fleet.create(policy()));
            }
            run.act(|fleet| fleet.create(deployment(2, &image)));
            if round % 4 != 3 {
                run.until(&format!("{image} arrives"), |fleet| {
                    in_members(fleet, "Deployment", IMAGE)[0] == *image
                });
                copies.push(copy(&run.fleet));
            }
        }
        run.until("the hub shows the last version available", |fleet| {
            let template = fleet.object("Deployment", "web");
            let status = &template["status"];
            status["observedGeneration"] == template["metadata"]["generation"]
                && [&status["updatedReplicas"], &status["availableReplicas"]] == [2, 2]
                && in_members(fleet, "Deployment", IMAGE)[1] == "app:20"
        });
        run.until("the loop is reported", |fleet| {
            conditions::is_true(binding(fleet).conditions(), conditions::FLAPPING)
        });
        copies.dedup();
        assert_eq!(copies.len(), 3, "seed {seed}: {copies:?}");
    }
}

/// A fleet whose controllers watch both kinds already, so that either cache can be behind.
fn watching(seed: u64) -> Shuffled {
    let kinds = ["Deployment", "ConfigMap"];
    let mut other = policy(&kinds, &[("cluster1", 1)], json!({}));
    other["metadata"]["name"] = "other".into();
    for index in 0..kinds.len() {
        other["spec"]["resourceSelectors"][index]["name"] = "other".into();
    }
    Shuffled::start(Fleet::running([other]), seed)
}

/// As in `examples/rollout.yaml`.
fn with_a_manual_stage() -> [Value; 3] {
    let mut settings = object("ConfigMap", "settings");
    settings["data"] = json!({"COLOUR": "blue"});
    let mut web = deployment(3, "old");
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    let stages = json!([
        {"name": "canary", "targetCluster": {"clusterNames": ["cluster1"]}, "soakSeconds": 3},
        {"name": "production", "maxConcurrent": 1, "approval": "Manual"},
    ]);
    let rollout =
        json!({"stages": stages, "progressDeadlineSeconds": 120, "onFailure": "Rollback"});
    let more = json!({"propagateDeps": true, "flotilla": {"rollout": rollout}});
    let policy = policy(&["Deployment"], &CLUSTERS.map(|it| (it, 1)), more);
    [settings, web, policy]
}

fn set_image(run: &mut Shuffled, image: &str) {
    let edit = |web: &mut Value| *web.pointer_mut(IMAGE).expect("it has an image") = image.into();
    run.act(|fleet| fleet.edit("Deployment", "web", edit));
}

/// Leaves a request on the binding, as `flotilla rollout` does.
fn request(run: &mut Shuffled, change: impl FnOnce(&mut RolloutRequests)) {
    run.act(|fleet| {
        let mut binding = binding(fleet);
        let rollout = binding.rollout().expect("it has begun");
        let mut requests = binding.rollout_requests().about(rollout);
        change(&mut requests);
        binding.set_rollout_requests(&requests);
        fleet.edit("ResourceBinding", "web-deployment", |it| {
            it["metadata"]["annotations"] = json!(binding.metadata.annotations)
        });
    });
}

#[track_caller]
fn await_phase(run: &mut Shuffled, phase: RolloutPhase, images: [&str; 3], colours: [&str; 3]) {
    let what = format!("the rollout is {phase} with {images:?} and {colours:?}");
    run.until(&what, |fleet| {
        in_members(fleet, "Deployment", IMAGE) == images
            && in_members(fleet, "ConfigMap", "/data/COLOUR") == colours
            && binding(fleet).rollout().is_some_and(|it| {
                it.phase == phase && it.template == Revision::of(fleet.object("Deployment", "web"))
            })
    });
}

/// Waits as `flotilla rollout status` does.
#[track_caller]
fn finish(run: &mut Shuffled, image: &str, colour: &str) {
    await_phase(run, Complete, [image; 3], [colour; 3]);
    run.until("the binding is healthy", |fleet| {
        let binding = binding(fleet);
        conditions::with_status(binding.conditions(), conditions::HEALTHY, "True")
            .is_some_and(|it| it.observed_generation == binding.metadata.generation)
    });
    request(run, |it| it.asked += 1);
    run.until("the controller confirms the end", |fleet| {
        let binding = binding(fleet);
        let asked = binding.rollout_requests().asked;
        (binding.rollout()).is_some_and(|it| it.answered == asked && it.phase == Complete)
    });
}

#[test]
fn a_manual_stage_waits_for_its_approval_and_then_goes_on() {
    let canary = ["green", "blue", "blue"];
    let approve = |it: &mut RolloutRequests| it.approved.push("production".to_owned());
    for seed in seeds() {
        let run = &mut watching(seed);
        for object in with_a_manual_stage() {
            run.act(|fleet| fleet.create(object));
        }
        finish(run, "old", "blue");

        let paint = |it: &mut Value| it["data"]["COLOUR"] = "green".into();
        run.act(|fleet| fleet.edit("ConfigMap", "settings", paint));
        set_image(run, "new");
        await_phase(run, AwaitingApproval, ["new", "old", "old"], canary);
        run.act(|fleet| fleet.edit("Deployment", "web", |it| it["spec"]["replicas"] = 6.into()));
        run.until("each cluster has scaled", |fleet| {
            fleet.replicas("Deployment") == [Some(2); 3]
        });
        await_phase(run, AwaitingApproval, ["new", "old", "old"], canary);

        request(run, |it| it.paused = true);
        request(run, approve);
        await_phase(run, Paused, ["new", "old", "old"], canary);
        set_image(run, "newer");
        await_phase(run, Paused, ["new", "old", "old"], canary);
        request(run, |it| it.paused = false);
        await_phase(run, AwaitingApproval, ["newer", "old", "old"], canary);

        request(run, approve);
        finish(run, "newer", "green");
    }
}

#[test]
fn a_first_placement_needs_no_approval_when_the_cache_of_its_dependency_is_behind() {
    let run = &mut watching(0);
    for object in with_a_manual_stage() {
        run.fleet.create(object);
    }
    let model = &run.fleet.servers.model;
    run.processes[0].lose_events(model, |it| it.target.name == "settings");
    run.come_to_rest();
    run.processes[0].expire_watches(|_| true);
    run.come_to_rest();
    finish(run, "old", "blue");
}

#[test]
fn a_first_revision_goes_out_however_many_optional_dependencies_are_missing() {
    let [_, mut web, policy] = with_a_manual_stage();
    let optional = |n| json!({"configMapRef": {"name": format!("extra{n}"), "optional": true}});
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = (0..30).map(optional).collect();
    let fleet = Fleet::running([web, policy]);
    assert_eq!(fleet.replicas("Deployment"), [Some(1); 3]);
}

#[test]
fn a_workload_enters_and_leaves_many_clusters_that_each_need_a_live_read() {
    let mut fleet = Fleet::running([]);
    let names = Vec::from_iter((4..40).map(|number| format!("cluster{number}")));
    names.iter().for_each(|name| fleet.join(name));
    let rule = |name: &String| {
        let path = "/spec/template/spec/containers/0/envFrom/0/configMapRef/name";
        let rename = json!({"path": path, "operator": "replace", "value": name});
        json!({"targetCluster": {"clusterNames": [name]}, "overriders": {"plaintext": [rename]}})
    };
    fleet.create(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "settings"},
        "spec": {"overrideRules": Value::from_iter(names.iter().map(rule))},
    }));
    let mut everywhere = policy(&["Deployment", "ConfigMap"], &[], json!({}));
    everywhere["spec"]["placement"] = json!({});
    fleet.create(everywhere);
    fleet.create(configured());
    fleet.pass(jiff::SignedDuration::from_secs(5));
    for name in &names {
        assert_eq!(fleet.copies(name, "Deployment").len(), 1, "{name}");
    }
    fleet.place(&[("cluster1", 1)]);
    fleet.pass(jiff::SignedDuration::from_mins(1));
    for name in &names {
        assert_eq!(fleet.copies(name, "Deployment").len(), 0, "{name}");
    }
}

/// The Deployment `web`, which reads the ConfigMap `settings`.
fn configured() -> Value {
    let [_, web, _] = with_a_manual_stage();
    web
}

#[test]
fn a_workload_waits_for_a_dependency_that_the_hub_has_and_the_cache_lacks() {
    let everywhere = CLUSTERS.map(|it| (it, 1));
    let both = policy(&["Deployment", "ConfigMap"], &everywhere, json!({}));
    let mut by_label = both.clone();
    by_label["spec"]["resourceSelectors"][1]["labelSelector"] =
        json!({"matchLabels": {"app": "web"}});
    let with_deps = policy(&["Deployment"], &everywhere, json!({"propagateDeps": true}));
    for policy in [both, by_label, with_deps] {
        let run = &mut watching(0);
        let mut settings = object("ConfigMap", "settings");
        settings["metadata"]["labels"] = json!({"app": "web"});
        for object in [policy.clone(), settings, configured()] {
            run.fleet.create(object);
        }
        let model = &run.fleet.servers.model;
        run.processes[0].lose_events(model, |it| it.target.name == "settings");
        run.come_to_rest();
        assert_eq!(run.fleet.counts("Deployment"), [0; 3], "{policy}");
        run.processes[0].expire_watches(|kind| kind.name() == "ConfigMap");
        run.until("both arrive", |fleet| {
            [fleet.counts("ConfigMap"), fleet.counts("Deployment")] == [[1; 3]; 2]
        });
    }
}

#[test]
fn a_release_waits_for_an_edit_of_its_dependency_that_the_cache_lacks() {
    let [settings, web, _] = with_a_manual_stage();
    let policy = policy(&["Deployment", "ConfigMap"], &[("cluster1", 1)], json!({}));
    let run = &mut Shuffled::start(Fleet::running([policy, settings, web]), 0);
    let paint = |it: &mut Value| it["data"]["COLOUR"] = "green".into();
    run.fleet.edit("ConfigMap", "settings", paint);
    run.processes[0].lose_events(&run.fleet.servers.model, |it| it.target.name == "settings");
    set_image(run, "new");
    run.come_to_rest();
    assert_eq!(in_members(&run.fleet, "Deployment", IMAGE)[0], "old");

    run.processes[0].expire_watches(|kind| kind.name() == "ConfigMap");
    run.until("the release arrives", |fleet| {
        in_members(fleet, "Deployment", IMAGE)[0] == "new"
    });
    let colours = in_members(&run.fleet, "ConfigMap", "/data/COLOUR");
    assert_eq!(colours[0], "green");
}

#[test]
fn a_workload_goes_on_when_a_relist_hides_that_its_dependency_came_and_went() {
    let run = &mut watching(0);
    let policy = policy(&["Deployment", "ConfigMap"], &[("cluster1", 1)], json!({}));
    for object in [policy, object("ConfigMap", "settings"), configured()] {
        run.fleet.create(object);
    }
    let hide = |run: &mut Shuffled| {
        run.processes[0].lose_events(&run.fleet.servers.model, |it| it.target.name == "settings");
        run.come_to_rest();
    };
    hide(run);
    run.fleet.delete("ConfigMap", "settings");
    hide(run);
    assert_eq!(run.fleet.counts("Deployment"), [0; 3]);
    run.processes[0].expire_watches(|kind| kind.name() == "ConfigMap");
    run.come_to_rest();
    assert_eq!(run.fleet.counts("Deployment"), [1, 0, 0]);
}

#[test]
fn an_override_that_waits_for_a_dependency_takes_the_finished_rollout_back_at_once() {
    let everywhere = CLUSTERS.map(|it| (it, 1));
    let mut suspended = policy(
        &["ConfigMap"],
        &everywhere,
        json!({"suspension": {"dispatching": true}}),
    );
    suspended["metadata"]["name"] = "settings".into();
    let of_web = policy(&["Deployment"], &everywhere, json!({}));
    let mut fleet = Fleet::running([
        suspended,
        of_web,
        object("ConfigMap", "settings"),
        deployment(3, "old"),
    ]);
    let is_finished = |fleet: &Fleet| {
        let web = fleet.object("Deployment", "web");
        web["status"]["observedGeneration"] == web["metadata"]["generation"]
    };
    assert!(is_finished(&fleet));

    let path = "/spec/template/spec/containers/0/envFrom";
    let add = json!({"path": path, "operator": "add", "value": configured().pointer(path)});
    fleet.create(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "settings"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [{"overriders": {"plaintext": [add]}}],
        },
    }));
    fleet.pass(jiff::SignedDuration::ZERO);
    assert_eq!(
        in_members(&fleet, "Deployment", path),
        [const { Value::Null }; 3]
    );
    let rendered = conditions::find(binding(&fleet).conditions(), conditions::RENDERED).cloned();
    assert_eq!(rendered.expect("it is told").reason, "AwaitsDependency");
    assert!(!is_finished(&fleet));
}

#[test]
fn the_end_of_a_rollout_is_not_confirmed_while_the_cache_of_a_dependency_is_behind() {
    let run = &mut watching(0);
    for object in with_a_manual_stage() {
        run.fleet.create(object);
    }
    finish(run, "old", "blue");
    run.come_to_rest();
    let paint = |it: &mut Value| it["data"]["COLOUR"] = "green".into();
    run.fleet.edit("ConfigMap", "settings", paint);
    run.processes[0].lose_events(&run.fleet.servers.model, |it| it.target.name == "settings");
    request(run, |it| it.asked += 1);
    run.come_to_rest();
    let answer = |fleet: &Fleet| {
        let binding = binding(fleet);
        let rollout = binding.rollout().expect("it has begun");
        (rollout.answered == binding.rollout_requests().asked).then_some(rollout.phase)
    };
    assert_eq!(answer(&run.fleet), None);

    run.processes[0].expire_watches(|kind| kind.name() == "ConfigMap");
    run.until("the controller answers", |fleet| answer(fleet).is_some());
    assert_ne!(answer(&run.fleet), Some(Complete));
}
