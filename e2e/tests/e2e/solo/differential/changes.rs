//! What admission and other writers do to objects in the member.

use serde_json::{Value, json};

const POD: &str = "/spec/template/spec";

/// Sends a Deployment's images through a mirror, and makes a new Job always pull its own.
pub(super) fn admit(request: &Value) -> Value {
    let containers = request["object"]["spec"]["template"]["spec"]["containers"].as_array();
    let change = |(index, container): (usize, &Value)| {
        let image = container["image"].as_str()?.trim_start_matches("mirror/");
        let (field, value) = match (
            request["kind"]["kind"].as_str()?,
            request["operation"].as_str()?,
        ) {
            ("Deployment", _) => ("image", format!("mirror/{image}")),
            ("Job", "CREATE") => ("imagePullPolicy", "Always".to_owned()),
            _ => return None,
        };
        Some(
            json!({"op": "add", "path": format!("{POD}/containers/{index}/{field}"), "value": value}),
        )
    };
    containers
        .into_iter()
        .flatten()
        .enumerate()
        .filter_map(change)
        .collect()
}

/// Adds fields that no manifest has, and that must stay.
pub(super) fn add(object: &mut Value) {
    object["metadata"]["labels"]["added"] = "here".into();
    match object["kind"].as_str().expect("it was generated so") {
        "ConfigMap" | "Secret" => object["data"]["added"] = "aGVyZQ==".into(),
        "Gadget" => object["spec"]["added"] = json!({"by": "mesh"}),
        "Deployment" | "StatefulSet" | "DaemonSet" => {
            let pod = object.pointer_mut(POD).expect("it was generated so");
            pod["priorityClassName"] = "added".into();
            let containers = pod["containers"]
                .as_array_mut()
                .expect("it was generated so");
            containers.push(json!({"name": "added", "image": "mesh"}));
        }
        _ => {}
    }
}

/// Changes and removes fields of the manifest.
pub(super) fn change(object: &mut Value) {
    object["metadata"]["labels"]
        .as_object_mut()
        .expect("it was generated so")
        .remove("tier");
    object["metadata"]["annotations"]["kept"] = "changed".into();
    match object["kind"].as_str().expect("it was generated so") {
        "ConfigMap" => object["binaryData"] = Value::Null,
        "Secret" => object["data"]["a"] = "".into(),
        "Role" => object["rules"] = json!([]),
        "Gadget" => object["spec"]["values"] = json!({"a": 1}),
        "Deployment" | "StatefulSet" | "DaemonSet" => {
            let main = &mut object.pointer_mut(POD).expect("it was generated so")["containers"][0];
            (main["image"], main["env"]) = ("changed".into(), Value::Null);
        }
        _ => {}
    }
}

/// Puts in the place of the manifest's fields others that cannot stand beside them.
pub(super) fn swap(object: &mut Value) {
    match object["kind"].as_str().expect("it was generated so") {
        "Service" => object["spec"]["ports"][0] = json!({"name": "web", "port": 8080}),
        "Deployment" | "DaemonSet" => {
            let pod = object.pointer_mut(POD).expect("it was generated so");
            pod["volumes"][0] = json!({"name": "tmp", "hostPath": {"path": "/tmp"}});
            pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 1}});
        }
        "StatefulSet" => {
            let first = object.pointer_mut(&format!("{POD}/initContainers"));
            first
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.reverse());
        }
        _ => {}
    }
}
