//! Finds the containers of built-in workloads, and changes their command lines.

use std::collections::HashSet;

use flotilla_api::{CommandArgsOperator, CommandArgsOverrider, ObjectId};
use serde_json::Value;

use crate::budget::Budget;
use crate::error::Problem;

/// The pointer to the pod of a built-in workload, which has its `metadata` and its `spec`.
pub(crate) fn pod(manifest: &Value) -> Option<&'static str> {
    let id = ObjectId::of_manifest(manifest);
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Pod") => Some(""),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => {
            Some("/spec/template")
        }
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// Visits each container and init container, with its JSON pointer. Other kinds have none.
pub(crate) fn for_each(
    manifest: &mut Value,
    mut visit: impl FnMut(&str, &mut Value) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some(pod) = pod(manifest) else {
        return Ok(());
    };
    for field in ["initContainers", "containers"] {
        let list = format!("{pod}/spec/{field}");
        let containers = manifest.pointer_mut(&list).and_then(Value::as_array_mut);
        for (index, container) in containers.into_iter().flatten().enumerate() {
            visit(&format!("{list}/{index}"), container)?;
        }
    }
    Ok(())
}

pub(crate) fn change_words(
    manifest: &mut Value,
    field: &str,
    change: &CommandArgsOverrider,
    budget: &mut Budget,
) -> Result<(), Problem> {
    let given: HashSet<&str> = change.value.iter().map(String::as_str).collect();
    for_each(manifest, |path, container| {
        let is_named = container["name"] == change.container_name;
        let Some(container) = container.as_object_mut().filter(|_| is_named) else {
            return Ok(());
        };
        let mut words = match container.remove(field) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(words)) => words,
            Some(_) => return Err(Problem::expected("a list", &format!("{path}/{field}"))),
        };
        match change.operator {
            CommandArgsOperator::Add => {
                budget.spend(change.value.iter().map(|word| word.len() + 3).sum())?;
                words.extend(change.value.iter().map(|word| word.as_str().into()))
            }
            CommandArgsOperator::Remove => {
                words.retain(|word| word.as_str().is_none_or(|word| !given.contains(word)))
            }
        }
        if !words.is_empty() {
            container.insert(field.into(), words.into());
        }
        Ok(())
    })
}
