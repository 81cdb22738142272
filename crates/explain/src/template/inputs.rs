//! The objects on the hub that bear on one template, read by name wherever they have one.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_api::{
    Cluster, CustomResourceDefinition, ObjectId, OverridePolicy, PropagationPolicy,
    ResourceBinding, ResourceInterpreterCustomization, State, Work, names,
};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_lookup::Hub;
use flotilla_model::Model;
use flotilla_runtime::{Object, Query, Target, Typed};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

use crate::builder::Builder;
use crate::error::Error;
use crate::liveness;
use crate::observed::{Reader, Visible, typed};

type Objects = Vec<Arc<Object>>;

/// The most clusters whose Works are read one by one.
const WORKS_BY_NAME: usize = 32;

pub(super) struct Inputs<'a> {
    pub(super) reader: &'a Reader<'a>,
    pub(super) id: ObjectId,
    /// `None` if it is deleted, or may not be read.
    pub(super) template: Option<Arc<Object>>,
    pub(super) is_deleted: bool,
    pub(super) binding: Option<Arc<ResourceBinding>>,
    pub(super) policies: Vec<Arc<PropagationPolicy>>,
    pub(super) are_all_policies_seen: bool,
    pub(super) overrides: Vec<Arc<OverridePolicy>>,
    pub(super) clusters: Visible<Vec<Arc<Cluster>>>,
    pub(super) works: Visible<Vec<Arc<Work>>>,
    pub(super) interpreter: Visible<Interpreter>,
    pub(super) is_paused: bool,
    /// What was read, for the planners to look at.
    pub(super) hub: Model,
}

/// A custom resource in the version that its binding names. Another may take a conversion that
/// the hub cannot make.
fn as_bound(subject: &Target, reader: &Reader<'_>) -> Result<Target, Error> {
    let (mut bound, kind) = (subject.clone(), &subject.kind);
    if kind.group().contains('.') {
        let binding = binding_of(&subject.id(), reader);
        reader.wait()?;
        if let Some(binding) = binding.flatten() {
            bound.kind = kind.in_version(&binding.spec.resource.api_version);
        }
    }
    Ok(bound)
}

impl<'a> Inputs<'a> {
    pub(super) fn read(subject: &Target, reader: &'a Reader<'a>) -> Result<Self, Error> {
        let (id, subject) = (subject.id(), &as_bound(subject, reader)?);
        let template = reader.get(subject);
        let binding = binding_of(&id, reader);
        let (policies, are_all_policies_seen) = in_reach::<PropagationPolicy>(&id, reader);
        let (overrides, _) = in_reach::<OverridePolicy>(&id, reader);
        let clusters = reader.list::<Cluster>("");
        let rules = rules(subject, reader);
        let settings = reader.get(&Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME));
        let namespace = (!id.namespace.is_empty())
            .then(|| reader.get(&Target::hub::<Namespace>("", &id.namespace)));
        liveness::leases(reader);
        reader.wait()?;

        let Some(binding) = binding else {
            let usual = Target::hub::<ResourceBinding>(&id.namespace, &names::binding(&id));
            return Err(reader.refusal(&usual));
        };
        if template.is_none() && binding.is_none() {
            return Err(reader.refusal(subject));
        }
        let mut inputs = Self {
            reader,
            is_deleted: matches!(template, Some(None)),
            template: template.flatten(),
            binding,
            policies: typed(&policies),
            are_all_policies_seen,
            overrides: typed(&overrides),
            clusters: clusters.as_deref().map(typed),
            works: None,
            interpreter: None,
            is_paused: is_paused(settings.flatten()),
            hub: Model::default(),
            id,
        };
        let works = inputs.read_works();
        let peers = inputs.read_peers();
        for needed in inputs.binding.iter().flat_map(|it| it.dependencies()) {
            if !needed.name.is_empty() {
                binding_of(&needed.id(), reader);
            }
        }
        reader.wait()?;
        if inputs.is_deleted && inputs.binding.is_none() && works.iter().all(Vec::is_empty) {
            return Err(Error::NotFound(inputs.id));
        }

        inputs.works = works.as_deref().map(typed);
        inputs.hub.now = reader.now();
        let lists = [&clusters, &works, &peers, &rules];
        let singles = [inputs.template.clone(), namespace.flatten().flatten()];
        let objects = lists.into_iter().flatten().flatten();
        for object in objects.chain(singles.iter().flatten()) {
            if let Ok(value) = object.value() {
                inputs.hub.put(value);
            }
        }
        let (api_version, kind) = (subject.kind.api_version(), subject.kind.name());
        let read = inputs
            .hub
            .look(|view| lookup::rules(view, api_version, kind));
        inputs.interpreter = rules.and(read.ok()).map(Interpreter::new);
        Ok(inputs)
    }

    /// The binding, if it is alive and is for the template as it now exists.
    pub(super) fn own_binding(&self) -> Option<&ResourceBinding> {
        self.binding.as_deref().filter(|binding| {
            let uid = &binding.spec.resource.uid;
            let is_for_it = |template: &Arc<Object>| uid.is_empty() || uid == template.uid();
            !binding.is_terminating() && !self.is_deleted && self.template.iter().all(is_for_it)
        })
    }

    pub(super) fn cluster(&self, name: &str) -> Option<&Arc<Cluster>> {
        let mut all = self.clusters.iter().flatten();
        all.find(|cluster| cluster.name() == name)
    }

    /// As it was read. The one that a planner sees lacks the times of its writes.
    pub(super) fn work(&self, cluster: &str) -> Option<&Arc<Work>> {
        let mut all = self.works.iter().flatten();
        all.find(|work| work.cluster() == Some(cluster))
    }

    pub(super) fn state_of(&self, binding: &ResourceBinding) -> State {
        let other = |namespace: &str, name: &str| self.reader.binding(namespace, name);
        State::of_binding(binding, self.reader.now(), other)
    }

    pub(super) fn record_times(&self, builder: &mut Builder) {
        if let Some(template) = &self.template {
            builder.record_times(&template.meta());
        }
        if let Some(binding) = &self.binding {
            builder.record_times(&binding.metadata);
        }
        // An agent writes to a Work under the same name as the hub's controller does.
        let works = self.works.iter().flatten();
        let built_at = works.filter_map(|work| crate::observed::edited_at(&work.metadata));
        builder.changed_at = builder.changed_at.max(built_at.max());
    }

    /// A live binding names every cluster that has a Work. Without one, any may.
    fn read_works(&self) -> Visible<Objects> {
        let mut clusters: BTreeSet<&str> = BTreeSet::new();
        match self.own_binding() {
            Some(own) => {
                clusters.extend(own.spec.targets());
                clusters.extend(own.reports().iter().map(|it| it.cluster_name.as_str()));
            }
            None => clusters.extend(self.clusters.as_ref()?.iter().map(|it| it.name())),
        }
        let is_its_own = |object: &Arc<Object>| {
            let work = object.typed::<Work>();
            work.is_ok_and(|work| work.origin().is_some_and(|it| it.template.id() == self.id))
        };
        let both = || [names::work(&self.id), names::work_fallback(&self.id)];
        if clusters.len() > WORKS_BY_NAME {
            let [usual, fallback] = both().map(|name| {
                (self.reader).select(Query::of::<Work>("").with_field("metadata.name", &name))
            });
            let mut found = usual?;
            found.extend(fallback?);
            found.retain(is_its_own);
            return Some(found);
        }
        let read = |cluster: &str| -> Visible<Option<Arc<Object>>> {
            let home = names::execution_namespace(cluster);
            let [usual, fallback] =
                both().map(|name| self.reader.get(&Target::hub::<Work>(&home, &name)));
            Some(usual?.into_iter().chain(fallback?).find(is_its_own))
        };
        let found: Vec<_> = clusters.into_iter().map(read).collect();
        let found: Visible<Vec<_>> = found.into_iter().collect();
        Some(found?.into_iter().flatten().collect())
    }

    /// No label names a workload affinity group, so only a member of one pays for this list.
    fn read_peers(&self) -> Visible<Objects> {
        self.own_binding()?.spec.workload_affinity_groups.as_ref()?;
        self.reader.list::<ResourceBinding>(&self.id.namespace)
    }
}

pub(super) fn binding_of(
    id: &ObjectId,
    reader: &Reader<'_>,
) -> Visible<Option<Arc<ResourceBinding>>> {
    let [usual, fallback] = [names::binding(id), names::binding_fallback(id)]
        .map(|name| reader.get(&Target::hub::<ResourceBinding>(&id.namespace, &name)));
    let found: Objects = usual?.into_iter().chain(fallback.flatten()).collect();
    let mut bindings = typed::<ResourceBinding>(&found).into_iter();
    Some(bindings.find(|binding| binding.spec.resource.id() == *id))
}

/// The policies of both scopes that can select a template, and whether the user may see all.
fn in_reach<T: Typed>(id: &ObjectId, reader: &Reader<'_>) -> (Objects, bool) {
    let mut scopes = vec![id.namespace.as_str(), ""];
    scopes.dedup();
    let lists: Vec<_> = scopes.into_iter().map(|it| reader.list::<T>(it)).collect();
    let are_all_seen = lists.iter().all(Option::is_some);
    let found = lists.into_iter().flatten().flatten();
    (found.collect(), are_all_seen)
}

/// The scripts, and the definition of the template's kind if it has one.
fn rules(subject: &Target, reader: &Reader<'_>) -> Visible<Objects> {
    let kind = &subject.kind;
    let scripts = reader.list::<ResourceInterpreterCustomization>("");
    let name = format!("{}.{}", kind.plural(), kind.group());
    let definition = match kind.group().contains('.') {
        true => reader.get(&Target::hub::<CustomResourceDefinition>("", &name)),
        false => Some(None),
    };
    Some(scripts?.into_iter().chain(definition?).collect())
}

fn is_paused(settings: Option<Arc<Object>>) -> bool {
    let data = settings.and_then(|it| it.decode::<ConfigMap>().ok()?.data);
    data.is_some_and(|data| data.get(Hub::PAUSED_KEY).is_some_and(|it| it == "true"))
}
