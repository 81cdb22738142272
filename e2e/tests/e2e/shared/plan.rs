//! `flotilla plan` against a live fleet.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Helm, Output, Scratch, condition, eventually, flotilla};
use serde_json::{Value, json};

/// The `spec` of each copy, by cluster and kind.
type Copies = BTreeMap<(String, String), Value>;

const KINDS: [&str; 2] = ["Deployment", "Secret"];
const PASSWORDS: [&str; 4] = ["hunter2", "aHVudGVyMg", "swordfish", "c3dvcmRmaXNo"];

fn plan(app: &App<'_>, manifests: &str, flags: &[&str]) -> Result<Output> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(manifests.as_bytes())?;
    let path = file.path().display().to_string();
    let before = on_the_hub(app)?;
    let output = app
        .fleet
        .flotilla(&[&["plan", "-f", &path], flags].concat())?;
    ensure!(on_the_hub(app)? == before, "the plan changed the hub");
    let said = format!("{}{}", output.stdout, output.stderr);
    ensure!(!PASSWORDS.iter().any(|it| said.contains(it)), "{said}");
    Ok(output)
}

fn list(objects: &[Value]) -> String {
    format!(
        "{:#}",
        json!({"apiVersion": "v1", "kind": "List", "items": objects})
    )
}

/// What only a write by a user changes.
fn on_the_hub(app: &App<'_>) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for kind in ["deploy", "secret", "pp"] {
        objects.extend(app.hub().list(kind)?);
    }
    let essence = |it: &Value| json!([it["metadata"]["uid"], it["spec"], it["data"]]);
    Ok(objects.iter().map(essence).collect())
}

fn running(app: &App<'_>) -> Result<Copies> {
    let mut copies = Copies::new();
    for member in app.fleet.members() {
        for kind in KINDS {
            let copy = member.ns(&app.namespace).get(kind, &app.name)?;
            let key = (member.name().to_owned(), kind.to_owned());
            copies.extend(copy.map(|copy| (key, copy["spec"].clone())));
        }
    }
    Ok(copies)
}

/// Plans an edit, makes it, and waits until the members run exactly what the plan said.
fn predict_and_make(app: &App<'_>, verb: &str, objects: &[Value]) -> Result<Vec<String>> {
    let mut flags = vec!["-n", &app.namespace, "-o", "json"];
    flags.extend((verb == "delete").then_some("--delete"));
    let output = plan(app, &list(objects), &flags)?;
    ensure!(output.code == Some(1), "{}{}", output.stdout, output.stderr);
    let preview: Value = serde_json::from_str(&output.stdout)?;
    let (mut expected, mut actions) = (running(app)?, Vec::new());
    let changes = preview["changes"].as_array().into_iter().flatten();
    for change in changes.filter(|change| change["namespace"] == *app.namespace) {
        let text = |field: &str| change[field].as_str().unwrap_or_default().to_owned();
        let key = (text("cluster"), text("kind"));
        actions.push(format!("{} {} {}", key.0, text("action"), key.1));
        match change.get("manifest") {
            Some(manifest) => expected.insert(key, manifest["spec"].clone()),
            None => expected.remove(&key),
        };
    }
    app.hub()
        .output(&[verb, "--filename=-"], &list(objects))?
        .success()?;
    eventually("the members run what was planned", || {
        let found = running(app)?;
        ensure!(found == expected, "they run {found:?}, not {expected:?}");
        let works = app.works()?;
        ensure!(works.len() == expected.len(), "a Work is yet to go");
        for work in works {
            let origin = &work["spec"]["flotilla"]["template"];
            let is_reported = condition(&work, "Applied")["status"] == "True"
                && work["status"]["flotilla"]["observedGeneration"]
                    == work["metadata"]["generation"];
            ensure!(is_reported, "{origin} is yet to be reported on");
            if origin["kind"] == "Secret" {
                let data = &work["spec"]["workload"]["manifests"][0]["data"];
                ensure!(
                    *data == app.hub().object("secret", &app.name)?["data"],
                    "an old Secret"
                );
            }
        }
        Ok(())
    });
    Ok(actions)
}

#[test]
fn what_plan_predicts_is_what_happens_and_it_writes_nothing() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "plan")?;
    let secret = |password: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"password": password}});
    let policy = |weights: &[(&str, i64)]| {
        let mut policy = app.policy(weights);
        policy["spec"]["propagateDeps"] = true.into();
        policy
    };
    let deployment = |replicas, variables: &[&str]| {
        let mut deployment = app.deployment(replicas);
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container["envFrom"] = json!([{"secretRef": {"name": "web"}}]);
        container["env"] = variables
            .iter()
            .map(|name| json!({"name": name, "value": "1"}))
            .collect();
        deployment
    };

    let mut first = deployment(3, &["A", "B"]);
    first["spec"]["minReadySeconds"] = 1.into();
    let objects = [
        first,
        secret("hunter2"),
        policy(&[("cluster1", 1), ("cluster2", 2)]),
    ];
    assert_eq!(
        predict_and_make(&app, "apply", &objects)?,
        [
            "cluster1 create Secret",
            "cluster1 create Deployment",
            "cluster2 create Secret",
            "cluster2 create Deployment"
        ]
    );
    let exported = app.hub().run(&["get", "deploy,pp,secret", "-o", "yaml"])?;
    for unchanged in [list(&objects), exported] {
        let output = plan(&app, &unchanged, &["-n", &app.namespace])?;
        assert_eq!(output.success()?.trim(), "No differences.");
    }

    // The three-way merge drops B and minReadySeconds, and keeps what another writer added.
    app.hub().run(&["set", "env", "deploy/web", "THEIRS=1"])?;
    assert_eq!(
        predict_and_make(&app, "apply", &[deployment(3, &["A"]), secret("swordfish")])?,
        [
            "cluster1 change Secret",
            "cluster1 change Deployment",
            "cluster2 change Secret",
            "cluster2 change Deployment"
        ]
    );
    assert_eq!(
        predict_and_make(
            &app,
            "apply",
            &[policy(&[("cluster2", 1), ("cluster3", 2)])]
        )?,
        [
            "cluster1 remove Secret",
            "cluster1 remove Deployment",
            "cluster2 rescale Deployment",
            "cluster3 create Secret",
            "cluster3 create Deployment",
        ]
    );

    let mut misspelt = deployment(3, &["A"]);
    misspelt["spec"]["pausd"] = true.into();
    let mut immutable = deployment(3, &["A"]);
    immutable["spec"]["selector"]["matchLabels"] = json!({"app": "other"});
    for (object, words) in [
        (misspelt, r#"nearest valid name is "paused""#),
        (immutable, "immutable"),
    ] {
        let output = plan(&app, &list(&[object]), &["-n", &app.namespace])?;
        assert!(
            output.code == Some(2) && output.stderr.contains(words),
            "{}",
            output.stderr
        );
    }

    assert_eq!(
        predict_and_make(&app, "delete", &[deployment(3, &[])])?.len(),
        4
    );
    Ok(())
}

#[test]
fn plan_covers_a_new_namespace_and_kind_and_reads_yaml_as_kubectl_does() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "plan-new")?;
    let (namespace, group) = (format!("{}-next", app.namespace), "plan.example.com");
    let thing = format!(
        "apiVersion: {group}/v1
kind: Thing
metadata: {{name: web, namespace: {namespace}}}
spec:
  words: [y, No, on, OFF, 'on', 2001-01-01, 2001-12-14T21:59:43Z, 1:30, 1e400, ._5]
  numbers: [0644, 0o17, 0x_1F, -0b11, 089, 1_000, 1e3, 1.0, .5, 1.10, !!str 1]
  keys: &keys {{on: a, 0x10: b, 1.50: c, twice: e, twice: f}}
  merged: {{twice: before, <<: [*keys, {{on: g, more: h}}], 16: after}}
"
    );
    let spec = json!({
        "type": "object", "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"size": {"type": "integer", "default": 3}},
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let selector = json!({"apiVersion": definition["apiVersion"], "kind": definition["kind"], "name": definition["metadata"]["name"]});
    let mut policy = app.policy(&[("cluster1", 1)]);
    policy["spec"]["resourceSelectors"] = json!([
        {"apiVersion": "apps/v1", "kind": "Deployment"},
        {"apiVersion": format!("{group}/v1"), "kind": "Thing"},
    ]);
    let objects = list(&[
        app.deployment(1),
        policy,
        definition,
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy",
            "metadata": {"name": namespace}, "spec": {"resourceSelectors": [selector]},
        }),
    ]);

    let output = plan(
        &app,
        &format!("{thing}---\n{objects}"),
        &["-n", &namespace, "-o", "json"],
    )?;
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    let preview: Value = serde_json::from_str(&output.stdout)?;
    let created = |kind: &str| {
        let mut changes = preview["changes"].as_array().into_iter().flatten();
        let found = changes.find(|it| it["kind"] == kind && it["namespace"] == *namespace);
        found.unwrap_or_else(|| panic!("no {kind} in {preview:#}"))["manifest"]["spec"].clone()
    };
    assert_eq!(created("Deployment")["strategy"]["type"], "RollingUpdate");
    let local = [
        "patch",
        "--local",
        "--filename=-",
        "--type=merge",
        "--output=json",
        "--patch",
    ];
    let with_default = [&local[..], &[r#"{"spec": {"size": 3}}"#]].concat();
    let by_kubectl: Value =
        serde_json::from_str(&fleet.hub().output(&with_default, &thing)?.success()?)?;
    assert_eq!(created("Thing"), by_kubectl["spec"]);

    fleet.hub().absent("namespace", &namespace)?;
    fleet.hub().absent("cpp", &namespace)?;
    fleet.hub().absent("crd", &format!("things.{group}"))
}

#[test]
fn plan_offline_reads_directories_and_stdin_with_no_hub() -> Result<()> {
    let scratch = Scratch::new()?;
    let dir = scratch.path().join("fleet");
    std::fs::create_dir_all(dir.join("apps"))?;
    let example = include_str!("../../../../examples/weighted-deployment.yaml");
    std::fs::write(dir.join("apps/web.yml"), example)?;
    std::fs::write(dir.join("README.md"), "not: [a manifest")?;
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": "cluster2"}, "spec": {"syncMode": "Push"},
    });
    std::fs::write(dir.join("cluster.json"), cluster.to_string())?;

    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let [deep, too_deep] = [99, 101].map(|depth| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\nx: {}",
            nested(depth)
        )
    });

    let cases = [
        (&[][..], "", 0, "No differences."),
        (
            &["-R"],
            "",
            1,
            "+ create   Deployment weighted/web, 6 replicas",
        ),
        (
            &["-f", "-", "--delete"],
            example,
            1,
            "- REMOVE   Deployment weighted/web, 6 replicas",
        ),
        (&["-R", "-n", "other"], "", 2, "and -n says \"other\""),
        (&["-f", "-"], "a: [", 2, "error: stdin:"),
        (&["-f", "-"], &deep, 2, "unknown field \"x\""),
        (&["-f", "-"], &too_deep, 2, "100 levels"),
    ];
    for (flags, stdin, code, words) in cases {
        let mut command = flotilla()?;
        command
            .args(["plan", "--offline", "-f"])
            .arg(&dir)
            .args(flags);
        let output = Output::of(&mut command, stdin)?;
        let said = if code == 2 {
            &output.stderr
        } else {
            &output.stdout
        };
        assert!(
            output.code == Some(code) && said.contains(words),
            "{output}"
        );
    }
    Ok(())
}

#[test]
fn files_with_nothing_to_plan_are_an_error() -> Result<()> {
    let (dir, folder) = (Scratch::new()?, Scratch::new()?);
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": "one"}, "spec": {"syncMode": "Push"},
    });
    let fleet = dir.write("fleet.json", &cluster.to_string())?;
    let map = dir.write(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    )?;
    folder.write("notes.txt", "no manifest")?;
    for nothing in [
        dir.write("empty.yaml", "")?,
        dir.write("comments.yaml", "# later\n---\n")?,
        dir.write("list.json", &list(&[]))?,
        folder.path().display().to_string(),
        "-".to_owned(),
    ] {
        let offline = ["--offline", "-f", &fleet];
        let beside_an_object = [&offline[..], &["-f", &map]].concat();
        for (others, is_refused) in [
            (&[][..], true),
            (&offline, true),
            (&beside_an_object, false),
        ] {
            let output = Output::of(flotilla()?.args(["plan", "-f", &nothing]).args(others), "")?;
            let refusal = [
                output.code == Some(2),
                output.stderr.contains("holds no object"),
            ];
            assert_eq!(
                refusal, [is_refused; 2],
                "{nothing} {others:?}: {}",
                output.stderr
            );
        }
    }
    Ok(())
}

#[test]
fn a_helm_release_differs_only_once_its_values_do() -> Result<()> {
    let fleet = Fleet::shared();
    let (app, chart) = (App::new(&fleet, "plan-helm")?, Scratch::new()?);
    chart.write("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")?;
    std::fs::create_dir(chart.path().join("templates"))?;
    let labels = json!({"app.kubernetes.io/managed-by": "the-chart"});
    for metadata in [
        json!({"name": "plain"}),
        json!({"name": "labelled", "labels": labels}),
        json!({"name": "probe", "annotations": {"helm.sh/hook": "test"}}),
    ] {
        let file = format!("templates/{}.yaml", metadata["name"].as_str().unwrap_or(""));
        let data = json!({"mode": "{{ .Values.mode }}"});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        chart.write(&file, &map.to_string())?;
    }
    let helm = Helm::against(&fleet.hub(), &app.namespace)?;
    let path = chart.path().display().to_string();
    let run = |verb, mode: &str| {
        let output = helm.run_with(&[verb, "shop", &path], &json!({"mode": mode}))?;
        output.success()
    };
    run("install", "quiet")?;
    for (mode, code) in [("quiet", 0), ("loud", 1)] {
        let output = plan(&app, &run("template", mode)?, &["-n", &app.namespace])?;
        ensure!(output.code == Some(code), "{output}");
    }
    Ok(())
}
