//! Finds the containers of built-in workloads, and changes their command lines.

use flotilla_api::{CommandArgsOperator, CommandArgsOverrider};
use serde_json::Value;

use crate::apply::identity;
use crate::error::Problem;

/// Visits each container and init container, with its JSON pointer. Other kinds have none.
pub(crate) fn for_each(
    manifest: &mut Value,
    mut visit: impl FnMut(&str, &mut Value) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let id = identity(manifest);
    let pod = match (id.group.as_str(), id.kind.as_str()) {
        ("", "Pod") => "/spec",
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") | ("batch", "Job") => {
            "/spec/template/spec"
        }
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => return Ok(()),
    };
    for list in [format!("{pod}/initContainers"), format!("{pod}/containers")] {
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
) -> Result<(), Problem> {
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
                words.extend(change.value.iter().map(|word| word.as_str().into()))
            }
            CommandArgsOperator::Remove => {
                words.retain(|word| change.value.iter().all(|unwanted| word != unwanted))
            }
        }
        if !words.is_empty() {
            container.insert(field.into(), words.into());
        }
        Ok(())
    })
}
