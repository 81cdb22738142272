//! A dependency follows the stages of the workloads that need it, and gets to a cluster first.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{Cluster, ObjectId, ResourceBinding, Staged, Work, conditions};
use flotilla_interpreter::holds_data;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};

use super::inputs::Inputs;
use super::stages::last_good;
use super::store::Store;
use super::{Source, Sources, Subject};
use crate::placement::needed_by;
use crate::scene::{Copy, Scene};
use crate::works::Draft;

/// A workload that has a rollout and needs a dependency.
struct Leader {
    binding: Arc<ResourceBinding>,
    clusters: BTreeSet<String>,
}

fn leaders(dependency: &ResourceBinding, view: View<'_>) -> Result<Vec<Leader>, Unknown> {
    let namespace = &dependency.spec.resource.namespace;
    let mut leaders = Vec::new();
    for parent in &dependency.spec.required_by {
        let leads = |binding: &Arc<ResourceBinding>| {
            binding.is_staged() && binding.spec.resource.namespace == *namespace
        };
        // Only a workload that has a rollout is watched for its status.
        if view
            .spec()
            .get::<ResourceBinding>(namespace, &parent.name)?
            .as_ref()
            .is_some_and(leads)
            && let Some(binding) = view.get::<ResourceBinding>(namespace, &parent.name)?
        {
            let clusters = parent.clusters.iter().map(|it| it.name.clone()).collect();
            leaders.push(Leader { binding, clusters });
        }
    }
    Ok(leaders)
}

/// Gives a source to each cluster in which the subject follows a workload.
pub(super) fn plan(
    subject: Subject<'_>,
    binding: &ResourceBinding,
    sources: &mut Sources,
    draft: &mut Draft,
) -> Result<(), Unknown> {
    let Subject { scene, wanted, .. } = subject;
    if holds_data(scene.id) {
        return Ok(());
    }
    let leaders = leaders(binding, scene.view)?;
    let open = |leader: &Leader| Store::open(&leader.binding.spec.resource.id(), scene.view);
    let stores = leaders.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let latest = (!leaders.is_empty()).then(|| Inputs::of_dependency(wanted.template, scene.view));
    let latest = latest.transpose()?.unwrap_or_default();
    for (cluster, target) in &wanted.targets {
        let copy = subject.copy_in(cluster);
        let here = leaders.iter().zip(&stores);
        let here: Vec<_> = here
            .filter(|(it, _)| it.clusters.contains(cluster))
            .collect();
        let Some((first, _)) = here.first() else {
            // A workload that is leaving, or whose binding is being rebuilt, still runs on it.
            if let Some(copy) = copy
                && !staged_parents(copy, scene)?.is_empty()
            {
                sources.governed.insert(cluster.clone(), None);
            }
            continue;
        };
        let source = source(scene.id, &target.cluster, copy, &here, &latest)?;
        let is_behind = match &source {
            Some(source) => source.earlier.is_some() || source.as_read.is_some(),
            None => copy.is_some_and(|copy| copy.origin.template.revision != wanted.revision),
        };
        if is_behind {
            let workload = first.binding.spec.resource.id();
            (draft.notes).staged(cluster, format!("it follows the rollout of {workload}"));
        }
        sources.governed.insert(cluster.clone(), source);
    }
    Ok(())
}

/// The latest content once every workload there is due it, and until then an earlier one.
fn source(
    id: &ObjectId,
    cluster: &Cluster,
    copy: Option<&Copy>,
    leaders: &[(&Leader, &Store<'_>)],
    latest: &Inputs,
) -> Result<Option<Source>, Unknown> {
    let (mut pins, mut dues) = (Vec::new(), Vec::new());
    for (leader, store) in leaders {
        let entry = leader
            .binding
            .rollout()
            .and_then(|it| it.cluster(cluster.name()));
        let recorded = entry.zip(store.record.as_ref());
        let Some((entry, record)) = recorded.filter(|(entry, record)| record.has(entry)) else {
            return Ok(None);
        };
        let Some(due) = store.get(&entry.revision)? else {
            return Ok(None);
        };
        pins.extend(due.pin(id).map(|pin| (pin.to_owned(), *store)));
        dues.push((record, due));
    }
    // No revision there knows of it. Its arrival can only mend a workload that was missing it.
    if pins.is_empty() && copy.is_some() {
        return Ok(None);
    }
    pins.retain(|(pin, _)| *pin != latest.revision);
    let present = copy.and_then(|copy| copy.origin.staged.as_ref());
    let unchanged = pins
        .iter()
        .find(|(pin, _)| present.is_some_and(|it| it.revision == *pin));
    let earlier = match unchanged.or(pins.first()) {
        Some((pin, store)) => match store.get(pin)? {
            None => return Ok(None),
            earlier => earlier,
        },
        None => None,
    };
    let inputs = earlier.as_deref().unwrap_or(latest);
    let mut source = Source {
        staged: Some(Staged {
            revision: inputs.revision.clone(),
            follows: true,
        }),
        earlier: earlier.clone(),
        ..Source::default()
    };
    // A cluster's new facts count once every workload there is due them, and so do new scripts.
    for (record, due) in dues {
        let seen = &record.first_seen;
        source.as_read = (source.as_read).or_else(|| seen.as_read(&due.changed, inputs, cluster));
        let scripts = seen.scripts(&due.changed, inputs);
        if source.scripts.is_none() || scripts == copy.and_then(|it| it.work.pinned_scripts()) {
            source.scripts = scripts;
        }
    }
    Ok(Some(source))
}

/// The Works under a rollout of their own that need a copy which has been following one.
fn staged_parents(copy: &Copy, scene: &Scene<'_>) -> Result<Vec<Arc<Work>>, Unknown> {
    if !copy.origin.staged.as_ref().is_some_and(|it| it.follows) {
        return Ok(Vec::new());
    }
    let mut parents = needed_by(copy, scene)?;
    parents.retain(|work| stamp(work).is_some_and(|staged| !staged.follows));
    Ok(parents)
}

fn stamp(work: &Work) -> Option<&Staged> {
    work.origin()?.staged.as_ref()
}

/// Why a copy outlives its template. A replaced one stays until its cluster is due the successor,
/// and a deleted one for as long as a rollback could need it, since it could not be made again.
pub(crate) fn kept_by_a_rollout(copy: &Copy, scene: &Scene<'_>) -> Result<Option<String>, Unknown> {
    let parents = staged_parents(copy, scene)?;
    let successor = (scene.template.as_deref())
        .filter(|it| !parents.is_empty() && !it.is_terminating())
        .map(|template| Inputs::of_dependency(template, scene.view))
        .transpose()?;
    for origin in parents.iter().filter_map(|work| work.origin()) {
        let workload = origin.template.id();
        let bindings = lookup::bindings(scene.view, &workload)?;
        let rollout = bindings.first().and_then(|binding| binding.rollout());
        let entry = rollout.and_then(|it| Some((it, it.cluster(&copy.cluster_name)?)));
        let revisions = match entry {
            Some((_, entry)) if successor.is_some() => vec![entry.revision.as_str()],
            Some((rollout, entry)) => vec![entry.revision.as_str(), last_good(rollout, entry)],
            None => origin
                .staged
                .iter()
                .map(|it| it.revision.as_str())
                .collect(),
        };
        let store = Store::open(&workload, scene.view)?;
        for revision in revisions {
            let inputs = store.get(revision)?;
            let pin = inputs.as_ref().and_then(|inputs| inputs.pin(scene.id));
            if pin.is_some_and(|pin| successor.as_ref().is_none_or(|it| it.revision != pin)) {
                return Ok(Some(format!("it follows the rollout of {workload}")));
            }
        }
    }
    Ok(None)
}

/// The dependencies of one workload, looked up as they are asked about.
pub(super) struct Followers<'a> {
    scene: &'a Scene<'a>,
    /// The Works of each, by the clusters in which it follows this workload and no other.
    known: BTreeMap<ObjectId, BTreeMap<String, Arc<Work>>>,
}

impl<'a> Followers<'a> {
    pub(super) fn of(scene: &'a Scene<'a>) -> Self {
        Self {
            scene,
            known: BTreeMap::new(),
        }
    }

    /// What keeps a dependency from being in a cluster as `due` has it. One that is the same in
    /// `last_good` need not be applied: that is no fault of this revision.
    pub(super) fn awaited(
        &mut self,
        cluster: &str,
        due: &Inputs,
        last_good: Option<&Inputs>,
    ) -> Result<Option<String>, Unknown> {
        for pin in &due.pins {
            let id = pin.id(&self.scene.id.namespace);
            let is_changed = last_good.is_some_and(|it| it.pin(&id) != Some(pin.revision.as_str()));
            let works = match self.known.entry(id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(led_alone(&id, self.scene)?),
            };
            let Some(work) = works.get(cluster) else {
                continue;
            };
            let is_rendered = stamp(work).is_some_and(|it| it.revision == pin.revision);
            let applied = conditions::find(work.conditions(), conditions::APPLIED)
                .filter(|_| is_rendered && work.current_report().is_some());
            match applied {
                _ if is_rendered && !is_changed => {}
                Some(applied) if applied.status == "True" => {}
                Some(failed) => return Ok(Some(format!("{id}: {}", failed.message))),
                None => return Ok(Some(format!("{id} goes first"))),
            }
        }
        Ok(None)
    }
}

/// Two workloads that waited for what they share could each wait for the other's stages.
fn led_alone(id: &ObjectId, scene: &Scene<'_>) -> Result<BTreeMap<String, Arc<Work>>, Unknown> {
    let (view, mut found) = (scene.view, BTreeMap::new());
    let exists = lookup::template(view.spec(), id)?.present().is_some();
    let Some(binding) = lookup::bindings(view.spec(), id)?
        .into_iter()
        .next()
        .filter(|_| exists)
    else {
        return Ok(found);
    };
    let leaders = leaders(&binding, view)?;
    for work in lookup::works(view, id)? {
        let cluster = work.cluster().unwrap_or_default().to_owned();
        let here = leaders
            .iter()
            .filter(|leader| leader.clusters.contains(&cluster));
        if here
            .map(|it| it.binding.spec.resource.id())
            .eq([scene.id.clone()])
        {
            found.insert(cluster, work);
        }
    }
    Ok(found)
}
