//! Which containers of a member have the logs that are asked for.

use std::fmt;

use anyhow::{Context, Result};
use flotilla_api::{Cluster, LabelSelector};
use flotilla_runtime::{Connection, Kind, Query, Site, Target};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kinds::{self, Named};
use crate::members;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub(super) enum Pods {
    Of(Named),
    Labelled(String),
}

pub(super) enum Containers {
    Default,
    Named(String),
    All,
}

pub(super) struct Container {
    pub(super) member: Connection,
    pub(super) pod: Target,
    pub(super) name: String,
    /// Whether the pod's name is enough to tell its lines from the others.
    is_alone: bool,
}

impl Pods {
    pub(super) async fn find(
        &self,
        hub: &Connection,
        cluster: &Cluster,
        namespace: &str,
        containers: &Containers,
    ) -> Result<Vec<Container>> {
        let member = members::connect(hub, cluster).await?;
        let Some(query) = self.query(&member, namespace).await? else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for pod in member.select(&query).await? {
            let names = containers.of(&pod.decode()?);
            found.extend(names.into_iter().map(|name| Container {
                member: member.clone(),
                pod: pod.target(member.site()),
                name,
                is_alone: !matches!(containers, Containers::All),
            }));
        }
        Ok(found)
    }

    /// `None` if the member lacks the workload.
    async fn query(&self, member: &Connection, namespace: &str) -> Result<Option<Query>> {
        let pods = Query::new(&Kind::new("v1", "Pod", "pods", true), namespace);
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
            let is_plain = fields.values().all(Value::is_string);
            let full = if is_plain {
                json!({"matchLabels": spec})
            } else {
                spec.clone()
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
        let init = pod
            .spec
            .iter()
            .flat_map(|spec| &spec.init_containers)
            .flatten();
        let name = |container: &k8s_openapi::api::core::v1::Container| container.name.clone();
        let all: Vec<String> = init.chain(main.clone()).map(name).collect();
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

impl fmt::Display for Pods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(named) => write!(f, "{named}"),
            Self::Labelled(labels) => write!(f, "the labels {labels}"),
        }
    }
}

/// What each of its lines starts with.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cluster = match &self.pod.site {
            Site::Member(name) => &**name,
            Site::Hub => "hub",
        };
        match self.is_alone {
            true => write!(f, "[{cluster}/{}]", self.pod.name),
            false => write!(f, "[{cluster}/{}/{}]", self.pod.name, self.name),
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
