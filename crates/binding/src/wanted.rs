//! Which clusters are to have a copy of a template, and with what share.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    Cluster, OnNoFit, ResourceBinding, Revision, Role, SkippedNamespaces, keys, names,
};
use flotilla_runtime::{Kind, Object, Unknown};
use serde_json::Value;

use crate::scene::{Scene, member};

/// What never leaves the hub.
pub(crate) struct Skipped {
    pub(crate) namespaces: SkippedNamespaces,
    pub(crate) kinds: SkippedKinds,
}

/// Says whether the detector passes over a kind.
pub type SkippedKinds = Arc<dyn Fn(&Kind) -> bool + Send + Sync>;

impl Default for Skipped {
    fn default() -> Self {
        Self {
            namespaces: SkippedNamespaces::default(),
            kinds: Arc::new(|_| false),
        }
    }
}

/// A template whose placement is known for its present revision.
pub(crate) struct Wanted<'a> {
    pub(crate) template: &'a Object,
    pub(crate) content: Value,
    pub(crate) revision: Revision,
    /// `None` for a Namespace, which is sent everywhere without one.
    pub(crate) binding: Option<&'a ResourceBinding>,
    pub(crate) targets: BTreeMap<String, Target>,
    /// No policy claims it any more. What runs stays as it is, and only a lost Work is rebuilt.
    pub(crate) is_released: bool,
}

pub(crate) struct Target {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) role: Role,
    /// `None` for an object without replicas.
    pub(crate) replicas: Option<i32>,
}

impl<'a> Wanted<'a> {
    /// `None` while the detector or the scheduler has yet to catch up, or the template is going.
    pub(crate) fn of(
        scene: &'a Scene<'_>,
        skipped: &SkippedNamespaces,
    ) -> Result<Option<Self>, Unknown> {
        let Some(template) = scene
            .template
            .as_deref()
            .filter(|template| !template.is_terminating())
        else {
            return Ok(None);
        };
        let is_a_namespace = scene.id.is("", "Namespace");
        let is_sent = is_a_namespace && skipped.sends(template.name(), &template.labels());
        let binding = scene.binding().filter(|_| !is_sent);
        // A Namespace that was sent and no longer is has no target left.
        let was_sent = is_a_namespace
            && scene
                .copies
                .iter()
                .all(|copy| copy.origin.role == Role::Namespace);
        if binding.map_or(!is_sent && !was_sent, |binding| !is_decided(binding)) {
            return Ok(None);
        }
        let revision = template.revision()?.clone();
        if binding
            .and_then(ResourceBinding::revision)
            .is_some_and(|bound| bound != revision)
        {
            return Ok(None);
        }
        let targets = match binding {
            Some(binding) => of_binding(binding, scene)?,
            None if is_sent => everywhere(template, scene)?,
            None => BTreeMap::new(),
        };
        Ok(Some(Self {
            template,
            content: template.value()?,
            revision,
            binding,
            targets,
            is_released: binding.is_some_and(is_released),
        }))
    }

    pub(crate) fn has_replicas(&self) -> bool {
        self.binding.is_some_and(|it| it.spec.has_replicas())
    }

    /// The template's replicas.
    pub(crate) fn total(&self) -> i32 {
        self.binding.map_or(0, |binding| binding.spec.replicas)
    }
}

fn is_decided(binding: &ResourceBinding) -> bool {
    !is_ours_to_schedule(binding) || binding.is_decided() || !is_claimed(binding)
}

pub(crate) fn is_ours_to_schedule(binding: &ResourceBinding) -> bool {
    let spec = &binding.spec;
    let is_suspended = spec
        .suspension
        .as_ref()
        .is_some_and(|suspension| suspension.scheduling);
    spec.placement.is_some() && spec.scheduler() == names::DEFAULT_SCHEDULER && !is_suspended
}

/// Whether it names no cluster because none fits, and so keeps what runs.
pub(crate) fn holds_without_a_fit(binding: &ResourceBinding) -> bool {
    let spec = &binding.spec;
    spec.clusters.is_empty()
        && spec.extensions().on_no_fit == OnNoFit::Hold
        && binding.decision().is_some_and(|it| it.failure.is_some())
}

fn is_claimed(binding: &ResourceBinding) -> bool {
    let labels = binding.metadata.labels.as_ref();
    binding.claim().is_some()
        || labels.is_some_and(|labels| labels.contains_key(keys::BINDING_MANAGED_BY))
}

pub(crate) fn is_released(binding: &ResourceBinding) -> bool {
    binding.spec.placement.is_some() && !is_claimed(binding) && binding.spec.required_by.is_empty()
}

fn of_binding(
    binding: &ResourceBinding,
    scene: &Scene<'_>,
) -> Result<BTreeMap<String, Target>, Unknown> {
    let spec = &binding.spec;
    let has_replicas = spec.has_replicas();
    let required = spec
        .required_by
        .iter()
        .flat_map(|parent| &parent.clusters)
        .map(|it| (it, Role::Required, None));
    let placed = spec
        .clusters
        .iter()
        .map(|it| (it, Role::Placed, has_replicas.then_some(it.replicas)));
    let mut targets = BTreeMap::new();
    for (target, role, replicas) in required.chain(placed) {
        if let Some(cluster) = member(&target.name, scene.view)? {
            targets.insert(
                target.name.clone(),
                Target {
                    cluster,
                    role,
                    replicas,
                },
            );
        }
    }
    Ok(targets)
}

fn everywhere(namespace: &Object, scene: &Scene<'_>) -> Result<BTreeMap<String, Target>, Unknown> {
    let labels = namespace.labels();
    let mut clusters = scene.view.spec().list::<Cluster>("")?;
    clusters.retain(|cluster| {
        // A malformed limit admits nothing new, and takes nothing away.
        let admits = cluster
            .admits_namespace(&labels)
            .unwrap_or_else(|_| scene.copy_in(cluster.name()).is_some());
        admits && cluster.metadata.deletion_timestamp.is_none()
    });
    let target = |cluster: Arc<Cluster>| {
        (
            cluster.name().to_owned(),
            Target {
                cluster,
                role: Role::Namespace,
                replicas: None,
            },
        )
    };
    Ok(clusters.into_iter().map(target).collect())
}
