//! Writes objects. What has the name of a kubectl command sends the request that kubectl would.

use anyhow::{Context, Result, ensure};
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};

use crate::{Kubectl, eventually};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Kubectl<'_> {
    /// `kubectl apply`. Objects in JSON are created from this process, up to the first that takes
    /// more than that. The real kubectl gets the rest, and all YAML.
    pub fn apply(&self, manifests: &str) -> Result<()> {
        let objects = match serde_json::from_str::<Value>(manifests) {
            Ok(mut list) if list["kind"] == "List" => serde_json::from_value(list["items"].take())?,
            Ok(object) => vec![object],
            Err(_) => return self.try_apply(manifests)?.success().map(drop),
        };
        let rest = objects
            .iter()
            .skip_while(|it| self.create_as_apply_does(it).is_ok());
        match Vec::from_iter(rest) {
            rest if rest.is_empty() => Ok(()),
            rest => self.feed(
                &["apply"],
                &json!({"apiVersion": "v1", "kind": "List", "items": rest}),
            ),
        }
    }

    fn create_as_apply_does(&self, object: &Value) -> Result<()> {
        ensure!(!has_null(object), "kubectl has rules of its own for a null");
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .context(pointer)
        };
        let (version, name) = (text("/apiVersion")?, text("/metadata/name")?);
        let kind = self.resolve_manifest(version, text("/kind")?)?;
        let namespace = text("/metadata/namespace").unwrap_or(self.namespace());
        let collection = Request::new(kind.path(Some(namespace)));
        ensure!(
            self.send(collection.get(name, &GetParams::default())?)?
                .is_none(),
            "it takes a three-way merge"
        );

        let mut object = object.clone();
        if kind.namespaced {
            object["metadata"]["namespace"] = namespace.into();
        }
        if object["metadata"]["annotations"].is_null() {
            object["metadata"]["annotations"] = json!({});
        }
        object["metadata"]["annotations"][LAST_APPLIED] = format!("{object}\n").into();
        let query = "fieldManager=kubectl-client-side-apply&fieldValidation=Strict";
        let request = http::Request::post(format!("{}?{query}", collection.url_path))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(object.to_string().into_bytes())?;
        self.send(request)?
            .map(drop)
            .context("its kind or its namespace is missing")
    }

    /// `kubectl patch --type=merge`.
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<()> {
        self.patch_as("kubectl-patch", kind, name, &Patch::Merge(patch))
    }

    /// `kubectl set image`, for one container of a workload.
    pub(crate) fn set_image(
        &self,
        kind: &str,
        name: &str,
        container: &str,
        image: &str,
    ) -> Result<()> {
        let pod = json!({"spec": {"containers": [{"name": container, "image": image}]}});
        let patch = json!({"spec": {"template": pod}});
        self.patch_as("kubectl-set", kind, name, &Patch::Strategic(&patch))
    }

    /// `kubectl scale`.
    pub(crate) fn scale(&self, kind: &str, name: &str, replicas: i64) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        let params = PatchParams::apply("kubectl");
        self.change(
            self.collection(kind)?
                .patch_subresource("scale", name, &params, &patch)?,
        )
    }

    /// `kubectl delete --wait=false`.
    pub fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.change(
            self.collection(kind)?
                .delete(name, &DeleteParams::background())?,
        )
    }

    fn patch_as(&self, manager: &str, kind: &str, name: &str, patch: &Patch<&Value>) -> Result<()> {
        self.change(
            self.collection(kind)?
                .patch(name, &PatchParams::apply(manager), patch)?,
        )
    }

    fn change(&self, request: http::Request<Vec<u8>>) -> Result<()> {
        let missing = format!("{} has no {}", self.name(), request.uri().path());
        self.send(request)?.map(drop).context(missing)
    }

    /// Gives an object to `kubectl ARGS --filename=-`, which must succeed.
    pub fn feed(&self, args: &[&str], object: &Value) -> Result<()> {
        let args = [args, &["--filename=-"]].concat();
        self.output(&args, &object.to_string())?.success().map(drop)
    }

    /// Changes a namespaced object by an update, as a controller named `manager` would.
    #[track_caller]
    pub fn update(&self, plural: &str, name: &str, manager: &str, change: impl Fn(&mut Value)) {
        eventually(&format!("{plural} {name} is updated"), || {
            let mut object = self.object(plural, name)?;
            change(&mut object);
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
            let version = text("/apiVersion").context("no apiVersion")?;
            let namespace = text("/metadata/namespace").context("no namespace")?;
            let root = if version == "v1" { "api" } else { "apis" };
            let path = format!("/{root}/{version}/namespaces/{namespace}/{plural}");
            let params = PostParams {
                field_manager: Some(manager.to_owned()),
                dry_run: false,
            };
            let request = Request::new(path).replace(name, &params, object.to_string().into())?;
            self.send(request)?.context("it is gone")
        });
    }

    /// Creates a CustomResourceDefinition, and waits until its kind is served.
    pub fn define(&self, definition: &Value) -> Result<()> {
        self.feed(&["create"], definition)?;
        let name = definition["metadata"]["name"].as_str().context("no name")?;
        self.await_served(name);
        Ok(())
    }

    /// Waits until a CRD is established, and both forms of discovery list each of its versions.
    #[track_caller]
    pub fn await_served(&self, name: &str) {
        let definition = self.await_condition("crd", name, "Established", &["True"]);
        let spec = &definition["spec"];
        let groups = |accept: &str| -> Result<Value> {
            let request = http::Request::get("/apis").header(http::header::ACCEPT, accept);
            let text = self.send(request.body(Vec::new())?)?;
            Ok(serde_json::from_str(&text.context("no discovery")?)?)
        };
        eventually(&format!("discovery lists {name}"), || {
            let (plain, aggregated) = (groups("application/json")?, groups(AGGREGATED)?);
            let named = entry(&plain["groups"], "/name", &spec["group"])?;
            let group = entry(&aggregated["items"], "/metadata/name", &spec["group"])?;
            let versions = spec["versions"].as_array().into_iter().flatten();
            for version in versions.filter(|it| it["served"] == true) {
                entry(&named["versions"], "/version", &version["name"])?;
                let listed = entry(&group["versions"], "/version", &version["name"])?;
                entry(&listed["resources"], "/resource", &spec["names"]["plural"])?;
            }
            Ok(())
        });
    }
}

/// The item of a list that has this value at a JSON pointer.
fn entry<'v>(list: &'v Value, pointer: &str, value: &Value) -> Result<&'v Value> {
    let mut items = list.as_array().into_iter().flatten();
    let found = items.find(|it| it.pointer(pointer) == Some(value));
    found.with_context(|| format!("{value} is not listed"))
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        scalar => scalar.is_null(),
    }
}
