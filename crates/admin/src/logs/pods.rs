//! Which containers of a member have the logs that are asked for.

use std::fmt;

use anyhow::{Context, Result};
use displaydoc::Display;
use flotilla_api::{Cluster, LabelSelector};
use flotilla_client::{Connection, Kind, Query, Target};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kinds::{self, ObjectName};
use crate::members;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Display)]
pub enum Pods {
    /// A pod, or the pods that a workload or a Service selects.
    #[displaydoc("{0}")]
    Of(ObjectName),
    #[displaydoc("the labels {0}")]
    Labelled(String),
}

pub enum Containers {
    Default,
    Named(String),
    All,
}

/// Which log a line is from.
#[derive(Clone)]
pub struct Origin {
    pub cluster: String,
    pub pod: Target,
    pub container: String,
    /// One pod may have several of the logs.
    shows_container: bool,
}

pub(super) struct Log {
    pub(super) member: Connection,
    pub(super) origin: Origin,
}

impl Pods {
    pub(super) async fn logs(
        &self,
        hub: &Connection,
        cluster: &Cluster,
        namespace: &str,
        containers: &Containers,
    ) -> Result<Vec<Log>> {
        let member = members::connect(hub, cluster).await?;
        let Some(query) = self.query(&member, namespace).await? else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for pod in member.list(&query).await? {
            for container in containers.of(&pod.decode()?) {
                let origin = Origin {
                    cluster: cluster.name().to_owned(),
                    pod: pod.target(member.site()),
                    container,
                    shows_container: matches!(containers, Containers::All),
                };
                let member = member.clone();
                found.push(Log { member, origin });
            }
        }
        Ok(found)
    }

    /// `None` if the member lacks the workload.
    async fn query(&self, member: &Connection, namespace: &str) -> Result<Option<Query>> {
        let pods = Query::new(&Kind::of::<Pod>(), namespace);
        let named = match self {
            Self::Labelled(labels) => return Ok(Some(pods.labelled(labels))),
            Self::Of(named) => named,
        };
        let Some(kind) = named.type_.find(&kinds::served(member).await?) else {
            return Ok(None);
        };
        if kind == pods.kind {
            return Ok(Some(pods.with_field("metadata.name", &named.name)));
        }
        let target = Target::new(member.site().clone(), &kind, namespace, &named.name);
        let Some(workload) = member.find(&target).await? else {
            return Ok(None);
        };
        let labels = selector_of(&workload.value()?)
            .with_context(|| format!("{named} selects no pods: name their labels with -l"))?;
        Ok(Some(pods.labelled(&labels)))
    }
}

/// A workload's selector, a Service's, or the one that a custom resource offers to autoscalers.
fn selector_of(workload: &Value) -> Option<String> {
    let spec = &workload["spec"]["selector"];
    let text = match spec.as_object() {
        None => workload["status"]["selector"].as_str()?.to_owned(),
        Some(fields) => {
            let full = match fields.values().all(Value::is_string) {
                true => json!({"matchLabels": spec}),
                false => spec.clone(),
            };
            let selector = LabelSelector::deserialize(full).ok()?;
            Selector::try_from(selector).ok()?.to_string()
        }
    };
    Some(text).filter(|text| !text.is_empty())
}

impl Containers {
    fn of(&self, pod: &Pod) -> Vec<String> {
        let main = pod.spec.iter().flat_map(|spec| &spec.containers);
        let init = pod.spec.iter().flat_map(|it| &it.init_containers);
        let name = |container: &Container| container.name.clone();
        let all: Vec<String> = init.flatten().chain(main.clone()).map(name).collect();
        match self {
            Self::All => all,
            Self::Named(name) => vec![name.clone()],
            Self::Default => {
                let marked = pod.annotations().get(DEFAULT_CONTAINER);
                let marked = marked.filter(|name| all.contains(name)).cloned();
                marked.into_iter().chain(main.map(name)).take(1).collect()
            }
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cluster, pod) = (&self.cluster, &self.pod.name);
        match self.shows_container {
            false => write!(f, "[{cluster}/{pod}]"),
            true => write!(f, "[{cluster}/{pod}/{}]", self.container),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_read_in_each_form_and_an_empty_one_selects_nothing() {
        let of = |selector: Value| selector_of(&json!({"spec": {"selector": selector}}));
        let exists = json!({"key": "tier", "operator": "Exists"});
        assert_eq!(of(json!({"app": "web"})).unwrap(), "app=web");
        assert_eq!(
            of(json!({"matchLabels": {"app": "web"}, "matchExpressions": [exists]})).unwrap(),
            "app=web,tier"
        );
        assert_eq!(
            selector_of(&json!({"status": {"selector": "a=b"}})).unwrap(),
            "a=b"
        );
        assert_eq!((of(json!({})), of(Value::Null)), (None, None));
    }

    #[test]
    fn the_default_container_is_the_marked_one_or_else_the_first() {
        let pod = |marked: &str| {
            let spec = json!({"initContainers": [{"name": "init"}], "containers": [{"name": "a"}, {"name": "b"}]});
            let pod =
                json!({"metadata": {"annotations": {DEFAULT_CONTAINER: marked}}, "spec": spec});
            Pod::deserialize(pod).unwrap()
        };
        assert_eq!(Containers::Default.of(&pod("b")), ["b"]);
        assert_eq!(Containers::Default.of(&pod("gone")), ["a"]);
        assert_eq!(Containers::All.of(&pod("b")), ["init", "a", "b"]);
    }
}
