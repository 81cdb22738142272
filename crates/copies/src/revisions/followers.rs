//! A dependency *follows* the stages of the workloads that need it, its *leaders*, and reaches each
//! cluster before they do.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{CopyState, Delivery, ObjectId, ResourceBinding, Work};
use flotilla_interpreter::holds_data;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};

use super::inputs::Inputs;

/// A workload that has a rollout, and needs a dependency in some clusters.
pub struct Leader {
    pub binding: Arc<ResourceBinding>,
    pub clusters: BTreeSet<String>,
}

impl Leader {
    /// A claim has none, since it cannot be rolled back.
    pub fn all_of(dependency: &ResourceBinding, view: View<'_>) -> Result<Vec<Self>, Unknown> {
        let namespace = &dependency.spec.resource.namespace;
        let leads = |it: Arc<ResourceBinding>| {
            it.is_staged()
                && it.spec.resource.namespace == *namespace
                && !holds_data(&dependency.spec.resource.id())
        };
        let mut leaders = Vec::new();
        for parent in &dependency.spec.required_by {
            let read = |view: View<'_>| view.get::<ResourceBinding>(namespace, &parent.name);
            // Only a workload that has a rollout is watched for its status.
            if read(view.spec())?.is_some_and(leads)
                && let Some(binding) = read(view)?
            {
                let clusters = parent.clusters.iter().map(|it| it.name.clone()).collect();
                leaders.push(Self { binding, clusters });
            }
        }
        Ok(leaders)
    }

    pub fn id(&self) -> ObjectId {
        self.binding.spec.resource.id()
    }
}

/// The dependencies of one workload, looked up as they are asked about.
pub struct Followers<'a> {
    workload: &'a ObjectId,
    view: View<'a>,
    /// The Works of each, by the clusters in which it follows this workload and no other.
    known: BTreeMap<ObjectId, BTreeMap<String, Arc<Work>>>,
}

impl<'a> Followers<'a> {
    pub fn of(workload: &'a ObjectId, view: View<'a>) -> Self {
        Self {
            workload,
            view,
            known: BTreeMap::new(),
        }
    }

    /// Names the first dependency that is not in a cluster as `due` has it. One that is the same in
    /// `last_good` need not be applied: its refusal is no fault of this revision.
    pub fn awaited(
        &mut self,
        cluster: &str,
        due: &Inputs,
        last_good: Option<&Inputs>,
    ) -> Result<Option<String>, Unknown> {
        for pin in &due.pins {
            let id = pin.id(&self.workload.namespace);
            let is_changed = last_good.is_some_and(|it| it.pin(&id) != Some(pin.revision.as_str()));
            let works = match self.known.entry(id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(led_only_by(self.workload, &id, self.view)?),
            };
            let Some(work) = works.get(cluster) else {
                continue;
            };
            let is_rendered = work.staged().is_some_and(|it| it.revision == pin.revision);
            let delivery = CopyState::of(work).delivery;
            if !is_rendered || (is_changed && delivery != Delivery::Applied) {
                return Ok(Some(match delivery.cause().filter(|_| is_rendered) {
                    Some(cause) => format!("{id}: {}", cause.message),
                    None => format!("{id} goes first"),
                }));
            }
        }
        Ok(None)
    }
}

/// A dependency that several workloads lead is waited for by none. It changes only once all of them
/// are due it, so each could wait for the other's stages.
fn led_only_by(
    workload: &ObjectId,
    dependency: &ObjectId,
    view: View<'_>,
) -> Result<BTreeMap<String, Arc<Work>>, Unknown> {
    let mut found = BTreeMap::new();
    let exists = lookup::template(view.spec(), dependency)?
        .present()
        .is_some();
    let bindings = lookup::bindings(view.spec(), dependency)?;
    let Some(binding) = bindings.first().filter(|_| exists) else {
        return Ok(found);
    };
    let leaders = Leader::all_of(binding, view)?;
    for work in lookup::works(view, dependency)? {
        let cluster = work.cluster().unwrap_or_default().to_owned();
        let here = leaders.iter().filter(|it| it.clusters.contains(&cluster));
        if here.map(Leader::id).eq([workload.clone()]) {
            found.insert(cluster, work);
        }
    }
    Ok(found)
}
