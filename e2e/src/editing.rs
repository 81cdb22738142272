//! Writes objects in the ways that `kubectl apply` cannot.

use anyhow::{Context, Result};
use kube::api::PostParams;
use kube::core::Request;
use serde_json::Value;

use crate::{Kubectl, eventually};

impl Kubectl<'_> {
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
        self.await_condition("crd", name, "Established", &["True"]);
        Ok(())
    }
}
