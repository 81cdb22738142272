//! The policy that keeps a promoted object where it is, whatever other policies match it.

use anyhow::{Result, ensure};
use flotilla_api::{
    Cluster, ClusterAffinity, ConflictResolution, PropagationPolicy, PropagationSpec,
    ResourceSelector, names,
};
use flotilla_client::{Connection, Target};

use super::options::Options;
use super::source::Item;
use crate::{objects, wait};

pub(super) struct Policy {
    pub(super) object: PropagationPolicy,
    /// An earlier run created it.
    pub(super) exists: bool,
}

impl Policy {
    pub(super) async fn new(
        hub: &Connection,
        cluster: &Cluster,
        object: &Item,
        dependencies: &[Item],
        options: &Options,
    ) -> Result<Self> {
        let id = object.target.id();
        let api_version = object.target.kind.api_version();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let default = || names::promoted_policy(&id, version);
        let name = options.policy_name.clone().unwrap_or_else(default);
        ensure!(
            names::is_subdomain(&name),
            "{name:?} cannot be a policy's name: use lower-case letters, digits, '-' and '.'"
        );
        let mut others = objects::all(hub, |_: &PropagationPolicy| true).await?;
        let is_named = |it: &PropagationPolicy| {
            let it = it.policy_ref();
            it.namespace == id.namespace && it.name == name
        };
        let earlier = others.iter().position(is_named).map(|at| others.remove(at));

        let mut spec = PropagationSpec {
            resource_selectors: vec![selector(object)],
            propagate_deps: options.dependencies,
            conflict_resolution: ConflictResolution::Overwrite,
            preserve_resources_on_deletion: true,
            flotilla: Some(flotilla_api::Extensions {
                preserve_on_move: Some(false),
                ..Default::default()
            }),
            priority: priority_over(&others, object).unwrap_or_default(),
            ..PropagationSpec::default()
        };
        spec.placement.cluster_affinity = Some(ClusterAffinity {
            cluster_names: vec![cluster.name().to_owned()],
            ..ClusterAffinity::default()
        });
        // A dependency that another policy claimed would be sent to that policy's clusters.
        for item in dependencies.iter().filter(|item| !item.is_on_hub) {
            if let Some(priority) = priority_over(&others, item) {
                spec.resource_selectors.push(selector(item));
                spec.priority = spec.priority.max(priority);
            }
        }
        let mut policy = PropagationPolicy::new(&name, spec);
        policy.metadata.namespace = Some(id.namespace.clone()).filter(|it| !it.is_empty());
        let is_the_same = |theirs: &PropagationSpec| {
            theirs.resource_selectors.first() == policy.spec.resource_selectors.first()
                && (object.is_managed || theirs.placement == policy.spec.placement)
        };
        ensure!(
            earlier.as_ref().is_none_or(|it| is_the_same(&it.spec)),
            "{} exists, for another object or cluster: add cluster {} to it, or pass --policy-name",
            policy.policy_ref(),
            cluster.name()
        );
        Ok(Self {
            object: policy,
            exists: earlier.is_some(),
        })
    }

    /// A policy has a status once the controller knows of it.
    pub(super) async fn await_controller(&self, hub: &Connection) -> Result<()> {
        let target = Target::of(&self.object);
        let what = format!(
            "the controller to see {target}: `flotilla doctor` shows whether it runs. Then run this again"
        );
        wait::until(&what, || async {
            let found =
                objects::get::<PropagationPolicy>(hub, &target.namespace, &target.name).await?;
            Ok(found.and_then(|it| it.status).map(drop))
        })
        .await
    }
}

fn selector(item: &Item) -> ResourceSelector {
    let Target { kind, name, .. } = &item.target;
    ResourceSelector {
        api_version: kind.api_version().to_owned(),
        kind: kind.name().to_owned(),
        name: name.clone(),
        ..ResourceSelector::default()
    }
}

/// A priority above that of every policy that matches the item. `None` if none does.
fn priority_over(policies: &[PropagationPolicy], item: &Item) -> Option<i32> {
    let (id, labels) = (item.target.id(), item.live.labels());
    let matches = |policy: &&PropagationPolicy| {
        let namespace = policy.policy_ref().namespace;
        let mut selectors = policy.spec.resource_selectors.iter();
        selectors.any(|it| it.rank(&namespace, &id, &labels).is_some())
    };
    let matching = policies.iter().filter(matches);
    let highest = matching.map(|it| it.spec.priority).max()?;
    Some(highest.saturating_add(1).max(0))
}
