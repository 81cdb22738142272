//! Reads an object and its dependencies in a member, and makes templates of them.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Dependency, KindRules, ResourceInterpreterCustomization, group_of, keys};
use flotilla_client::{Catalog, Connection, Kind, Object, Query, Site, Target};
use flotilla_interpreter::{Interpreter, Json, prune, unmark};
use serde_json::Value;

use crate::hub::Fleet;
use crate::kinds::{self, ObjectName};
use crate::notice::{Notice, Notify};
use crate::objects;

const TTL: &str = "ttlSecondsAfterFinished";

/// An object of the member, and the template that is made of it.
pub(super) struct Item {
    pub(super) live: Arc<Object>,
    /// On the hub.
    pub(super) target: Target,
    pub(super) template: Value,
    pub(super) is_on_hub: bool,
    /// It carries this hub's ID.
    pub(super) is_managed: bool,
}

/// The member that is promoted from.
pub(super) struct Source<'a> {
    fleet: &'a Fleet,
    member: &'a Connection,
    hub_kinds: Catalog,
    member_kinds: Catalog,
    notify: Notify<'a>,
}

impl<'a> Source<'a> {
    pub(super) async fn new(
        fleet: &'a Fleet,
        member: &'a Connection,
        notify: Notify<'a>,
    ) -> Result<Self> {
        Ok(Self {
            fleet,
            member,
            hub_kinds: kinds::served(&fleet.hub).await?,
            member_kinds: kinds::served(member).await?,
            notify,
        })
    }

    pub(super) async fn object(&self, named: &ObjectName, namespace: &str) -> Result<Item> {
        let site = self.member.site();
        let kind = named.type_.among(&self.member_kinds, site)?;
        let kind = self.common(kind.group(), kind.name())?;
        let at = Target::new(site.clone(), &kind, namespace, &named.name);
        let live = objects::find(self.member, &at).await?;
        let live = live.with_context(|| format!("there is no {at}: check the name and -n"))?;
        if let Some(owner) = controller_of(&live) {
            bail!("{at} belongs to {owner}: promote that instead");
        }
        let (mut item, _) = self.item(live).await?;
        if self.is_autoscaled(&at).await? {
            (self.notify)(Notice::Info(format!(
                "An autoscaler sets the replicas of {at}, and will go on doing so."
            )));
            item.template["metadata"]["labels"][keys::RETAIN_REPLICAS] = "true".into();
        }
        Ok(item)
    }

    pub(super) async fn dependencies(&self, parent: &Item) -> Result<Vec<Item>> {
        let kind = &parent.target.kind;
        let is_for_it = |script: &ResourceInterpreterCustomization| {
            script.spec.target.api_version == kind.api_version()
                && script.spec.target.kind == kind.name()
        };
        let scripts = objects::all(&self.fleet.hub, is_for_it).await?;
        let rules = KindRules {
            api_version: kind.api_version().to_owned(),
            kind: kind.name().to_owned(),
            scripts: scripts.into_iter().map(Arc::new).collect(),
            definition: None,
        };
        let mut needs = Interpreter::new(rules).dependencies(&parent.template)?;
        needs.retain(|need| need.namespace == parent.target.namespace);

        let mut items: Vec<Item> = Vec::new();
        for need in needs {
            for live in self.matching(&need).await? {
                let (item, on_hub) = self.item(live).await?;
                let (id, site) = (item.target.id(), self.member.site());
                let differs =
                    on_hub.is_some_and(|theirs| content(theirs) != content(item.template.clone()));
                ensure!(
                    item.is_managed || !differs,
                    "the hub's {id} differs from the one in {site}, and would overwrite it: make them the same, or pass --dependencies=false"
                );
                if let Some(owner) = controller_of(&item.live) {
                    (self.notify)(Notice::Info(format!(
                        "{id} is left to {owner}, which owns it."
                    )));
                } else if items.iter().all(|other| other.target != item.target) {
                    items.push(item);
                }
            }
        }
        Ok(items)
    }

    /// The version in which the hub would write the kind to the member.
    fn common(&self, group: &str, name: &str) -> Result<Kind> {
        let kind = self.hub_kinds.versions(group, name).first();
        let kind = kind.with_context(|| {
            format!("the hub does not serve {name}: apply its CustomResourceDefinition there first")
        })?;
        ensure!(
            self.member_kinds.versions(group, name).contains(kind),
            "{} does not serve {name} as {}, which the hub prefers",
            self.member.site(),
            kind.api_version()
        );
        Ok(kind.clone())
    }

    /// With the hub's template of that name, if there is one.
    async fn item(&self, live: Arc<Object>) -> Result<(Item, Option<Value>)> {
        let (at, owner) = (live.target(self.member.site()), objects::hub_id_of(&live));
        ensure!(!live.is_terminating(), "{at} is being deleted");
        if let Some(other) = owner.as_ref().filter(|id| **id != self.fleet.hub_id) {
            bail!("{at} is managed by another hub, {other}: release it there first");
        }
        let target = live.target(&Site::Hub);
        let on_hub = objects::find(&self.fleet.hub, &target).await?;
        let on_hub = on_hub.map(|it| it.value().map(template_of)).transpose()?;
        let item = Item {
            template: template_of(live.value()?),
            live,
            target,
            is_on_hub: on_hub.is_some(),
            is_managed: owner.is_some(),
        };
        Ok((item, on_hub))
    }

    async fn matching(&self, need: &Dependency) -> Result<Vec<Arc<Object>>> {
        let kind = self.common(group_of(&need.api_version), &need.kind)?;
        if need.name.is_empty() {
            let mut found = self.all(&kind, &need.namespace).await?;
            found.retain(|object| need.selects(&object.id(), &object.labels()));
            return Ok(found);
        }
        let site = self.member.site().clone();
        let at = Target::new(site, &kind, &need.namespace, &need.name);
        let found = objects::find(self.member, &at).await?;
        if found.is_none() {
            (self.notify)(Notice::Warning(format!(
                "there is no {at}, which it refers to."
            )));
        }
        Ok(Vec::from_iter(found))
    }

    async fn is_autoscaled(&self, at: &Target) -> Result<bool> {
        let kinds = (self.member_kinds).versions("autoscaling", "HorizontalPodAutoscaler");
        let Some(kind) = kinds.first().filter(|_| !at.namespace.is_empty()) else {
            return Ok(false);
        };
        for autoscaler in self.all(kind, &at.namespace).await? {
            let scaled = &autoscaler.value()?["spec"]["scaleTargetRef"];
            if scaled["kind"] == at.kind.name() && scaled["name"] == at.name.as_str() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn all(&self, kind: &Kind, namespace: &str) -> Result<Vec<Arc<Object>>> {
        let found = self.member.list(&Query::new(kind, namespace)).await;
        let (plural, site) = (kind.plural(), self.member.site());
        found.with_context(|| format!("cannot list {plural} in {site}"))
    }
}

fn controller_of(object: &Object) -> Option<String> {
    let mut owners = object.meta().owner_references?.into_iter();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    Some(format!("{} {}", owner.kind, owner.name))
}

/// An object without its metadata and status.
pub(super) fn content(mut object: Value) -> Value {
    object.drop_keys("", &["metadata", "status"]);
    object
}

fn template_of(mut object: Value) -> Value {
    // A Job's TTL belongs to its template, though no copy may have one.
    let ttl = object["spec"].get(TTL).cloned();
    prune(&mut object);
    if let Some(ttl) = ttl {
        object["spec"][TTL] = ttl;
    }
    unmark(&mut object);
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_template_keeps_a_jobs_ttl_and_loses_what_a_server_or_a_hub_added() {
        let labels = json!({"app": "a", keys::MANAGED: "true"});
        let job = json!({
            "apiVersion": "batch/v1", "kind": "Job", "status": {"active": 1},
            "metadata": {"name": "a", "uid": "u", "labels": labels, "annotations": {keys::CONFLICT_RESOLUTION: "abort"}},
            "spec": {TTL: 60, "selector": {"matchLabels": {"controller-uid": "u"}}},
        });
        let metadata = json!({"name": "a", "labels": {"app": "a"}, "annotations": {}});
        let expected = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {TTL: 60}});
        assert_eq!(template_of(job), expected);
    }
}
