//! The same requests to the model and to a real API server. Where they differ, the model is wrong.

use std::collections::BTreeSet;

use flotilla_client::{Connection, load_kubeconfig};
use flotilla_model::{Cascade, Conflicts, Model, add_finalizer};
use flotilla_runtime::{Action, Cause, Kind, Propagation, Query, Read, Site, Target, Write};
use flotilla_sandbox::{Options, Programs, Sandbox};
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

const HOLD: &str = "example.com/hold";

/// What a request came to: an object, null for none, or the cause of a refusal.
type Answer = Result<Value, Cause>;

/// Both servers, and the object that the next requests are about.
struct Both {
    real: Connection,
    model: Model,
    at: Target,
    /// The real server's last word on that object, and the model's.
    last: [Value; 2],
    differences: Vec<String>,
}

impl Both {
    fn turn_to(&mut self, kind: &Kind, namespace: &str, name: &str) {
        self.at = Target::new(Site::Hub, kind, namespace, name);
        self.last = Default::default();
    }

    /// A body for the object, with its kind and name.
    fn body(&self, mut fields: Value) -> Value {
        let Target { kind, name, .. } = &self.at;
        (fields["apiVersion"], fields["kind"]) = (kind.api_version().into(), kind.name().into());
        fields["metadata"]["name"] = name.as_str().into();
        fields
    }

    /// Sends a write of Flotilla's, which is made from each server's own metadata.
    async fn send(&mut self, what: &str, action: impl Fn(&Value) -> Action) {
        let [real, model] = self.last.each_ref().map(|it| action(&it["metadata"]));
        let real = self.real.perform(&Write::new(self.at.clone(), real)).await;
        let answers = [real, self.model.perform(&self.at, &model)].map(|answer| {
            let object = answer.map_err(|failure| failure.cause)?;
            Ok(object.map_or(Value::Null, |it| it.value().expect("it is JSON")))
        });
        let is_dry = matches!(model, Action::DryRun(_) | Action::DryRunCreate(_));
        let last = self.last.clone();
        self.compare(what, answers);
        if is_dry {
            self.last = last;
        }
    }

    async fn write(&mut self, what: &str, action: fn(Value) -> Action, fields: Value) {
        let body = self.body(fields);
        self.send(what, |_| action(body.clone())).await;
    }

    /// The same, with these fields of the metadata as preconditions.
    async fn write_if(
        &mut self,
        what: &str,
        action: fn(Value) -> Action,
        fields: Value,
        named: &[&str],
    ) {
        let body = self.body(fields);
        let with_preconditions = |meta: &Value| {
            let mut body = body.clone();
            for field in named {
                body["metadata"][field] = meta[field].clone();
            }
            action(body)
        };
        self.send(what, with_preconditions).await;
    }

    async fn delete(&mut self, what: &str, propagation: Propagation) {
        let action = |meta: &Value| Action::Delete {
            uid: meta["uid"].as_str().unwrap_or("none").into(),
            resource_version: None,
            propagation,
        };
        self.send(what, action).await;
    }

    async fn get(&mut self, what: &str) {
        let read = Read::Get(self.at.clone());
        let answers = [self.real.read(&read).await, self.model.read(&read)].map(|answer| {
            let found = answer.map_err(|failure| failure.cause)?;
            Ok(found[0].value().expect("it is JSON"))
        });
        self.compare(what, answers);
    }

    /// An apply by someone else, which Flotilla's own client cannot make.
    async fn apply_as(&mut self, what: &str, manager: &str, conflicts: Conflicts, fields: Value) {
        let (body, mut params) = (self.body(fields), PatchParams::apply(manager));
        params.force = conflicts == Conflicts::Force;
        let (api, patch) = (self.api(), Patch::Apply(&body));
        let real = match api.patch(&self.at.name, &params, &patch).await {
            Ok(object) => Ok(json!(object)),
            Err(kube::Error::Api(status)) if status.code == 409 => Err(Cause::Conflict),
            Err(error) => panic!("{what}: {error}"),
        };
        let model = self.model.apply(manager, &self.at, body, conflicts);
        let model = model.map(|it| it.value.clone()).map_err(|it| it.cause);
        self.compare(what, [real, model]);
    }

    async fn orphan(&mut self) {
        let (api, params) = (self.api(), DeleteParams::orphan());
        let real = api.delete(&self.at.name, &params).await.expect("it exists");
        self.model.delete(&self.at, Cascade::Orphan);
        let answers = [json!(real.left()), json!(self.model.get(&self.at))];
        self.compare("an orphaning deletion", answers.map(Ok));
    }

    fn api(&self) -> Api<DynamicObject> {
        let kind = &self.at.kind;
        let resource = ApiResource {
            group: kind.group().to_owned(),
            version: "v1".to_owned(),
            api_version: kind.api_version().to_owned(),
            kind: kind.name().to_owned(),
            plural: kind.plural().to_owned(),
        };
        Api::namespaced_with(self.real.client(), &self.at.namespace, &resource)
    }

    fn compare(&mut self, what: &str, answers: [Answer; 2]) {
        let [real, model] = [0, 1].map(|side| {
            let object = answers[side].as_ref()?;
            Ok::<_, &Cause>(comparable(object, &self.last[side]))
        });
        // Only a real server fills in defaults, and gives them to whoever updates the object.
        let has_defaults = !matches!(self.at.kind.name(), "ConfigMap" | "Widget" | "Gadget");
        let is_same = match (&real, &model) {
            (Ok(real), Ok(model)) if has_defaults && real.is_object() => {
                ["metadata", "applied"]
                    .iter()
                    .all(|it| real[it] == model[it])
                    && contains(&real["content"], &model["content"])
            }
            _ => real == model,
        };
        if !is_same {
            let [real, model] = [real, model].map(|it| it.map(|it| it.to_string()));
            let at = &self.at;
            (self.differences).push(format!(
                "{at}, {what}:\n  real:  {real:?}\n  model: {model:?}"
            ));
        }
        for (last, answer) in self.last.iter_mut().zip(answers) {
            if let Ok(object @ Value::Object(_)) = answer {
                *last = object;
            }
        }
    }
}

/// An object without what each server chooses for itself, such as versions and times.
fn comparable(object: &Value, last: &Value) -> Value {
    let Some(mut content) = object.as_object().cloned() else {
        return Value::Null;
    };
    let meta = content.remove("metadata").unwrap_or_default();
    let is_kept = |field: &str| meta[field] == last["metadata"][field];
    let owned_by = |operation: &str| {
        let mut owned = BTreeSet::new();
        let entries = meta["managedFields"].as_array().into_iter().flatten();
        for entry in entries.filter(|it| it["operation"] == operation) {
            let owner = ["manager", "subresource"].map(|it| entry[it].as_str().unwrap_or_default());
            leaves(&entry["fieldsV1"], &owner.join(":"), &mut owned);
        }
        owned
    };
    json!({
        "metadata": {
            "namespace": meta["namespace"], "name": meta["name"], "generation": meta["generation"],
            "label": meta["labels"]["team"], "annotation": meta["annotations"]["note"],
            "finalizers": meta["finalizers"], "grace": meta["deletionGracePeriodSeconds"],
            "isTerminating": meta["deletionTimestamp"].is_string(),
            "hasCreationTime": meta["creationTimestamp"].is_string(),
            "keepsUid": is_kept("uid"), "keepsVersion": is_kept("resourceVersion"),
        },
        "applied": owned_by("Apply"),
        "updated": owned_by("Update"),
        "content": content,
    })
}

/// The paths in a `fieldsV1` to values and to items of lists. Whether the owner of a map's fields
/// also owns the map depends on the kind's schema, which the model lacks.
fn leaves(set: &Value, path: &str, found: &mut BTreeSet<String>) {
    for (name, below) in set.as_object().into_iter().flatten() {
        let path = format!("{path}/{name}");
        if (name != "." && *below == json!({}))
            || (name.starts_with("k:") && below["."].is_object())
        {
            found.insert(path.clone());
        }
        leaves(below, &path, found);
    }
}

/// Whether `real` is `model` with some more fields.
fn contains(real: &Value, model: &Value) -> bool {
    match (real, model) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, it)| contains(&real[name], it))
        }
        (Value::Array(real), Value::Array(model)) => {
            real.len() == model.len() && real.iter().zip(model).all(|(a, b)| contains(a, b))
        }
        _ => real == model,
    }
}

fn config_maps() -> Kind {
    Kind::new("v1", "ConfigMap", "configmaps", true)
}

fn deployments() -> Kind {
    Kind::new("apps/v1", "Deployment", "deployments", true)
}

fn deployment(containers: Value) -> Value {
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    json!({"spec": {"selector": {"matchLabels": labels}, "template": pod}})
}

#[tokio::test]
async fn the_model_answers_as_a_real_server_does() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options::new(dir.path().join("fleet"), 0);
    let sandbox = Sandbox::start(&options, &Programs::find().unwrap()).await;
    let sandbox = sandbox.unwrap();
    let config = load_kubeconfig(Some(sandbox.hub().kubeconfig()), None).await;
    let both = &mut Both {
        real: Connection::new(Site::Hub, config.unwrap()).unwrap(),
        model: Model::empty(jiff::Timestamp::now()),
        at: Target::new(Site::Hub, &config_maps(), "", ""),
        last: Default::default(),
        differences: Vec::new(),
    };
    let widgets = define(both, "Widget", json!({"status": {}})).await;
    let gadgets = define(both, "Gadget", json!({})).await;
    for (kind, field) in [
        (&config_maps(), "data"),
        (&widgets, "spec"),
        (&gadgets, "spec"),
    ] {
        creating_and_updating(both, kind, field).await;
        preconditions(both, kind, field).await;
        applying(both, kind, field).await;
        deleting(both, kind).await;
    }
    for kind in [&widgets, &gadgets] {
        statuses(both, kind).await;
    }
    lists_of_a_workload(both).await;
    generations(both).await;
    namespaces(both).await;
    listing(both).await;
    assert!(
        both.differences.is_empty(),
        "{}",
        both.differences.join("\n")
    );
}

async fn define(both: &mut Both, name: &str, subresources: Value) -> Kind {
    let plural = format!("{}s", name.to_lowercase());
    let definitions = flotilla_runtime::Feed::definitions().kind;
    both.turn_to(&definitions, "", &format!("{plural}.example.com"));
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": schema}, "subresources": subresources,
    });
    let names = json!({"kind": name, "plural": plural});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
    both.write("create", Action::Create, json!({"spec": spec}))
        .await;
    let kind = Kind::new("example.com/v1", name, &plural, true);
    let all = Read::Select(Site::Hub, Query::new(&kind, ""), None);
    let served = async {
        while both.real.read(&all).await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    let served = tokio::time::timeout(std::time::Duration::from_secs(60), served);
    served.await.expect("the kind is served");
    kind
}

async fn creating_and_updating(both: &mut Both, kind: &Kind, field: &str) {
    use Action::{Create, DryRunCreate, Patch, Replace};
    both.turn_to(kind, "default", "updated");
    let first = json!({field: {"a": "1", "b": "1"}});
    both.get("get what is missing").await;
    both.write("patch what is missing", Patch, first.clone())
        .await;
    both.write("dry run", DryRunCreate, first.clone()).await;
    let versioned = json!({"metadata": {"resourceVersion": "1"}});
    both.write("create at a version", Create, versioned).await;
    let foreign = json!({"metadata": {"uid": "mine", "generation": 7}, field: first[field]});
    let is_numbered = kind.name() != "ConfigMap";
    let body = if is_numbered { foreign } else { first.clone() };
    both.write("create", Create, body).await;
    both.write("create again", Create, first.clone()).await;
    both.write("dry run again", DryRunCreate, first.clone())
        .await;
    both.write("patch nothing", Patch, first.clone()).await;
    both.write(
        "patch",
        Patch,
        json!({field: {"a": "2", "b": null, "c": "1"}}),
    )
    .await;
    let labelled = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "a"}}});
    both.write("patch the metadata", Patch, labelled).await;
    let version = &["resourceVersion"];
    both.write_if("replace", Replace, first.clone(), version)
        .await;
    both.write_if("replace nothing", Replace, first, version)
        .await;
    both.get("get").await;
}

async fn preconditions(both: &mut Both, kind: &Kind, field: &str) {
    use Action::{Apply, Patch, Replace};
    both.turn_to(kind, "default", "guarded");
    let with = |meta: Value| json!({"metadata": meta, field: {"a": "wrong"}});
    let (stale, stranger) = (json!({"resourceVersion": "1"}), json!({"uid": "other"}));
    both.write("replace what is missing", Replace, with(stale.clone()))
        .await;
    both.write("apply to a UID that is gone", Apply, with(stranger.clone()))
        .await;
    both.write(
        "create by an apply at a version",
        Apply,
        with(stale.clone()),
    )
    .await;
    for (index, action) in [Patch as fn(Value) -> Action, Apply, Replace]
        .into_iter()
        .enumerate()
    {
        both.write("write at an old version", action, with(stale.clone()))
            .await;
        both.write_if(
            "write to another UID",
            action,
            with(stranger.clone()),
            &["resourceVersion"],
        )
        .await;
        let change = json!({field: {"a": index.to_string()}});
        both.write_if(
            "write as it was read",
            action,
            change,
            &["uid", "resourceVersion"],
        )
        .await;
    }
    for (uid, version) in [(Some("other"), None), (None, Some("1"))] {
        let delete = |meta: &Value| Action::Delete {
            uid: uid.or(meta["uid"].as_str()).unwrap_or_default().into(),
            resource_version: version.map(str::to_owned),
            propagation: Propagation::Background,
        };
        both.send("delete what has changed", delete).await;
    }
}

async fn applying(both: &mut Both, kind: &Kind, field: &str) {
    use Action::{Apply, DryRun, Patch};
    use Conflicts::{Force, Refuse};
    both.turn_to(kind, "default", "applied");
    let with = |content: Value| json!({field: content});
    let mut first = with(json!({"own": "1", "shared": "1", "taken": "1", "edited": "1"}));
    first["metadata"] = json!({"labels": {"team": "a"}, "finalizers": [HOLD]});
    both.write("create by an apply", Apply, first.clone()).await;
    both.write("apply nothing", Apply, first.clone()).await;
    both.apply_as(
        "share a field",
        "other",
        Refuse,
        with(json!({"shared": "1"})),
    )
    .await;
    let taking = with(json!({"shared": "1", "taken": "2", "theirs": "1"}));
    both.apply_as("conflict", "other", Refuse, taking.clone())
        .await;
    both.apply_as("force", "other", Force, taking).await;
    both.write(
        "take a field by a patch",
        Patch,
        with(json!({"edited": "2"})),
    )
    .await;
    both.write("dry run", DryRun, with(json!({"new": "1"})))
        .await;
    both.get("after a dry run").await;
    both.write("drop fields", Apply, with(json!({"new": "1"})))
        .await;
    both.write("take fields back", Apply, first).await;
    both.apply_as("let go of all", "other", Refuse, json!({}))
        .await;
}

async fn statuses(both: &mut Both, kind: &Kind) {
    use Action::{Apply, Create, Patch, PatchStatus, Replace};
    both.turn_to(kind, "default", "reported");
    let with = |count: u8| json!({"spec": {"size": count}, "status": {"ready": count}});
    both.write("create with a status", Create, with(1)).await;
    both.write("patch the status", PatchStatus, with(2)).await;
    both.write("patch the same status", PatchStatus, with(2))
        .await;
    let stale = json!({"metadata": {"resourceVersion": "1"}, "status": {"ready": 9}});
    both.write("patch an old status", PatchStatus, stale).await;
    both.write(
        "patch only a status",
        Patch,
        json!({"status": {"ready": 3}}),
    )
    .await;
    both.write("apply with a status", Apply, with(4)).await;
    both.write_if(
        "replace with a status",
        Replace,
        with(5),
        &["resourceVersion"],
    )
    .await;
}

async fn deleting(both: &mut Both, kind: &Kind) {
    use Action::{Create, Patch};
    use Propagation::{Background, Foreground};
    let holding = |names: &[&str]| {
        let mut object = json!({"metadata": {"finalizers": []}});
        names.iter().for_each(|it| add_finalizer(&mut object, it));
        object
    };
    both.turn_to(kind, "default", "deleted");
    both.write("create", Create, json!({})).await;
    both.delete("delete", Background).await;
    both.delete("delete again", Background).await;
    both.write("create again, held", Create, holding(&[HOLD]))
        .await;
    both.delete("delete what is held", Background).await;
    both.delete("delete what is terminating", Background).await;
    both.write(
        "add a finalizer",
        Patch,
        holding(&[HOLD, "example.com/late"]),
    )
    .await;
    both.write("remove the last finalizer", Patch, holding(&[]))
        .await;
    both.get("after the last finalizer").await;

    // The garbage collector goes on from here, so only the first answer can be compared.
    both.turn_to(kind, "default", "foreground");
    both.write("create", Create, json!({})).await;
    both.delete("a foreground deletion", Foreground).await;
    both.turn_to(kind, "default", "orphaning");
    both.write("create", Create, holding(&[HOLD])).await;
    both.orphan().await;
}

async fn lists_of_a_workload(both: &mut Both) {
    use Action::{Apply, Patch, PatchStatus};
    both.turn_to(&deployments(), "default", "web");
    let app = |image: &str, variables: &[&str]| {
        let env: Value = variables
            .iter()
            .map(|it| json!({"name": it, "value": "1"}))
            .collect();
        let ports = json!([{"containerPort": 80}]);
        json!({"name": "app", "image": image, "args": variables, "env": env, "ports": ports})
    };
    let with_app = |image, variables| deployment(json!([app(image, variables)]));
    let injected =
        |containers: Value| json!({"spec": {"template": {"spec": {"containers": containers}}}});
    both.write("create by an apply", Apply, with_app("a", &["A", "B"]))
        .await;
    let sidecar =
        json!([{"name": "app", "env": [{"name": "THEIRS"}]}, {"name": "proxy", "image": "p"}]);
    both.apply_as("add items", "mesh", Conflicts::Refuse, injected(sidecar))
        .await;
    both.write("drop an item", Apply, with_app("b", &["A"]))
        .await;
    let image = injected(json!([{"name": "app", "image": "c"}]));
    both.apply_as("conflict in an item", "mesh", Conflicts::Refuse, image)
        .await;
    both.apply_as("let go of the items", "mesh", Conflicts::Refuse, json!({}))
        .await;
    both.write("scale", Patch, json!({"spec": {"replicas": 3}}))
        .await;
    both.write("report", PatchStatus, json!({"status": {"replicas": 3}}))
        .await;
    both.write(
        "label",
        Patch,
        json!({"metadata": {"labels": {"team": "a"}}}),
    )
    .await;
    both.write(
        "annotate",
        Patch,
        json!({"metadata": {"annotations": {"note": "a"}}}),
    )
    .await;
    both.write("apply nothing", Apply, with_app("b", &["A"]))
        .await;
}

/// Which kinds have a generation, and what raises it.
async fn generations(both: &mut Both) {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "a"}]});
    let workload = deployment(pod["containers"].clone());
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = |spec: Value| json!({"spec": spec});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let unchanged = json!({});
    for (api_version, name, object, change) in [
        (
            "apps/v1",
            "StatefulSet",
            workload.clone(),
            spec(json!({"replicas": 2})),
        ),
        (
            "apps/v1",
            "DaemonSet",
            workload,
            spec(json!({"minReadySeconds": 2})),
        ),
        (
            "apps/v1",
            "ControllerRevision",
            json!({"revision": 1, "data": {"a": 1}}),
            json!({"revision": 2}),
        ),
        (
            "batch/v1",
            "Job",
            spec(json!({"template": {"spec": pod}})),
            spec(json!({"suspend": true})),
        ),
        (
            "v1",
            "Pod",
            spec(pod),
            spec(json!({"activeDeadlineSeconds": 9})),
        ),
        (
            "v1",
            "Secret",
            unchanged.clone(),
            json!({"data": {"a": "YQ=="}}),
        ),
        (
            "v1",
            "Service",
            spec(json!({"ports": [{"port": 80}]})),
            spec(json!({"selector": {"a": "b"}})),
        ),
        (
            "v1",
            "PersistentVolumeClaim",
            spec(claim),
            spec(json!({"volumeName": "a"})),
        ),
        (
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            spec(json!({"scaleTargetRef": target, "maxReplicas": 2})),
            spec(json!({"maxReplicas": 3})),
        ),
        (
            "coordination.k8s.io/v1",
            "Lease",
            unchanged.clone(),
            spec(json!({"holderIdentity": "a"})),
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            spec(json!({"minAvailable": 1})),
            spec(json!({"minAvailable": 2})),
        ),
        (
            "rbac.authorization.k8s.io/v1",
            "Role",
            unchanged.clone(),
            unchanged,
        ),
    ] {
        let kind = both.model.serve(api_version, name, true);
        both.turn_to(&kind, "default", "counted");
        both.write("create", Action::Create, object).await;
        both.write("change", Action::Patch, change).await;
        let annotated = json!({"metadata": {"annotations": {"note": "a"}}});
        both.write("annotate", Action::Patch, annotated).await;
    }
}

async fn namespaces(both: &mut Both) {
    let namespaces = Kind::new("v1", "Namespace", "namespaces", false);
    let create_there = async |both: &mut Both, name: &str| {
        for action in [Action::Create as fn(Value) -> Action, Action::Apply] {
            both.turn_to(
                &config_maps(),
                "shop",
                &format!("{name}-{}", action(json!({})).verb()),
            );
            both.write("create", action, json!({"data": {"a": "1"}}))
                .await;
        }
    };
    create_there(both, "early").await;
    both.turn_to(&namespaces, "", "shop");
    both.write(
        "create",
        Action::Create,
        json!({"metadata": {"finalizers": [HOLD]}}),
    )
    .await;
    create_there(both, "timely").await;
}

async fn listing(both: &mut Both) {
    let all = Query::new(&config_maps(), "default");
    let by = |labels: &str, fields: &str| {
        let query = Query {
            fields: fields.to_owned(),
            ..all.clone().labelled(labels)
        };
        Read::Select(Site::Hub, query, Some(10))
    };
    let metadata = Read::list(&Site::Hub, &config_maps(), "shop");
    for read in [by("team=a", ""), by("", "metadata.name=updated"), metadata] {
        let [real, model] = [both.real.read(&read).await, both.model.read(&read)].map(|answer| {
            let found = answer.expect("it can be listed").into_iter();
            let found = found.map(|it| {
                (
                    it.name().to_owned(),
                    it.value().expect("JSON")["data"].take(),
                )
            });
            found
                .filter(|(name, _)| name != "kube-root-ca.crt")
                .collect::<Vec<_>>()
        });
        assert!(!real.is_empty(), "{read:?}");
        assert_eq!(model, real, "{read:?}");
    }
}
