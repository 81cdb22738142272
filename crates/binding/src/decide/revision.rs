//! Which revision each cluster's Work is rendered from: the one that a rollout says it is due.

use std::collections::BTreeMap;

use flotilla_api::{Cluster, NO_REVISION, ObjectId, Reason, Staged, keys};
use flotilla_copies::revisions::{Followers, Inputs, Leader, Revisions, Source, Staging, Store};
use flotilla_copies::{Copy, Desired, Manifests, staged_dependents};
use flotilla_runtime::{Unknown, View};

use crate::notes::Notes;

pub(crate) struct Sources {
    /// For the clusters that a rollout governs.
    governed: BTreeMap<String, Option<Source>>,
    /// For the rest. `None` holds them all.
    otherwise: Option<Source>,
}

impl Sources {
    pub(crate) fn read(
        manifests: &Manifests<'_>,
        view: View<'_>,
        notes: &mut Notes,
    ) -> Result<Self, Unknown> {
        let mut sources = Self {
            governed: BTreeMap::new(),
            otherwise: Some(Source::default()),
        };
        let read = (sources.follow_workloads(manifests.desired, view, notes))
            .and_then(|()| sources.follow_own_rollout(manifests, view, notes));
        match read {
            Err(Unknown::Failed(failure)) => {
                let why = format!("its revision cannot be told: {failure}");
                notes.fail(Reason::RolloutFailed, "every cluster", why);
                sources.otherwise = None;
            }
            read => read?,
        }
        Ok(sources)
    }

    /// `None` while the cluster's revision is not known. Its copy then only scales, and none is made.
    pub(crate) fn of(&self, cluster: &str) -> Option<&Source> {
        let source = self.governed.get(cluster);
        source.unwrap_or(&self.otherwise).as_ref()
    }

    /// For the clusters in which the template is a dependency of workloads that have rollouts.
    fn follow_workloads(
        &mut self,
        desired: &Desired<'_>,
        view: View<'_>,
        notes: &mut Notes,
    ) -> Result<(), Unknown> {
        let mut leaders = Vec::new();
        if let Some(binding) = desired.binding {
            for leader in Leader::all_of(binding, view)? {
                leaders.push((Store::open(&leader.id(), view)?, leader));
            }
        }
        let latest = (!leaders.is_empty()).then(|| Inputs::of_dependency(desired.template, view));
        let latest = latest.transpose()?.unwrap_or_default();
        for (name, target) in &desired.targets {
            let copy = desired.copy_in(name);
            let here = Vec::from_iter(leaders.iter().filter(|(_, it)| it.clusters.contains(name)));
            let Some((_, first)) = here.first() else {
                // A workload that is leaving, or whose binding is being rebuilt, still runs on it.
                if let Some(copy) = copy
                    && !staged_dependents(copy, desired.seen, view)?.is_empty()
                {
                    self.governed.insert(name.clone(), None);
                }
                continue;
            };
            let source = of_dependency(&desired.seen.id, &target.cluster, copy, &here, &latest)?;
            let is_behind = match &source {
                Some(source) => source.earlier.is_some() || source.as_read.is_some(),
                None => copy.is_some_and(|copy| copy.origin.template.revision != desired.revision),
            };
            if is_behind {
                let wait = format!("it follows the rollout of {}", first.id());
                notes.add(Reason::AwaitsRollout, name, wait);
            }
            self.governed.insert(name.clone(), source);
        }
        Ok(())
    }

    /// For the other clusters.
    fn follow_own_rollout(
        &mut self,
        manifests: &Manifests<'_>,
        view: View<'_>,
        notes: &mut Notes,
    ) -> Result<(), Unknown> {
        let desired = manifests.desired;
        let revisions = match Staging::read(manifests, view)? {
            Staging::Off => return Ok(()),
            // No rollout begins for a template that no policy claims, and a lost Work must be rebuilt.
            Staging::On(it) if desired.is_released() && it.status().is_none() => return Ok(()),
            Staging::On(revisions) => revisions,
            Staging::Interrupted | Staging::Ending => {
                self.otherwise = None;
                return Ok(());
            }
        };
        let mut followers = Followers::of(&desired.seen.id, view);
        for (name, target) in &desired.targets {
            if !self.governed.contains_key(name) {
                let copy = desired.copy_in(name);
                let source = of_workload(&target.cluster, copy, &revisions, &mut followers, notes)?;
                self.governed.insert(name.clone(), source);
            }
        }
        Ok(())
    }
}

/// The revision that the template's own rollout has given a cluster, once the record agrees and its
/// dependencies are there.
fn of_workload(
    cluster: &Cluster,
    copy: Option<&Copy>,
    revisions: &Revisions<'_>,
    followers: &mut Followers<'_>,
    notes: &mut Notes,
) -> Result<Option<Source>, Unknown> {
    let name = cluster.name();
    let Some((status, entry)) = (revisions.status()).and_then(|it| Some((it, it.cluster(name)?)))
    else {
        return Ok(None);
    };
    let revision = entry.revision.as_str();
    let is_recorded = (revisions.store.record.as_ref()).is_some_and(|it| it.has(entry));
    let Some(due) = revisions.due(entry, copy)? else {
        if copy.is_none() {
            let wait = "it has no earlier revision to run, and gets a copy when its stage comes";
            notes.add(Reason::AwaitsRollout, name, wait);
        } else if is_recorded && revision != NO_REVISION {
            let why = format!(
                "revision {revision} is no longer in karmada-system, so the copy only scales until it is due another"
            );
            notes.fail(Reason::RevisionMissing, name, why);
        }
        return Ok(None);
    };
    let is_behind = revision != revisions.latest.revision;
    match copy {
        Some(copy) if copy.own_revision() != Some(revision) => {
            let last_good = revisions.get(status.last_good(entry))?;
            if let Some(dependency) = followers.awaited(name, &due, last_good.as_deref())? {
                notes.add(Reason::AwaitsRollout, name, dependency);
                return Ok(None);
            }
        }
        // It can be replaced over an immutable field only while it has the earlier template's UID.
        Some(copy) if is_behind && is_from_a_predecessor(copy) => return Ok(None),
        _ => {}
    }
    let first_seen = &revisions.first_seen;
    Ok(is_recorded.then(|| Source {
        staged: Some(Staged {
            revision: revision.to_owned(),
            follows: false,
        }),
        as_read: first_seen.as_read(&due.changed, &due.overrides, cluster),
        scripts: first_seen.scripts(&due.changed, &due.manifest),
        earlier: is_behind.then_some(due),
    }))
}

/// Whether its manifest is still that of a template which has been deleted and created again.
fn is_from_a_predecessor(copy: &Copy) -> bool {
    let annotations = copy
        .work
        .manifest()
        .map(|it| &it["metadata"]["annotations"]);
    let uid = annotations.and_then(|all| all[keys::TEMPLATE_UID].as_str());
    copy.origin.adopted && uid.is_some_and(|uid| uid != copy.origin.template.uid.as_str())
}

/// A dependency's `latest` content once every workload there is due it, and until then an earlier one.
fn of_dependency(
    id: &ObjectId,
    cluster: &Cluster,
    copy: Option<&Copy>,
    leaders: &[&(Store<'_>, Leader)],
    latest: &Inputs,
) -> Result<Option<Source>, Unknown> {
    let (mut pins, mut dues) = (Vec::new(), Vec::new());
    for (store, leader) in leaders {
        let entry = (leader.binding.rollout()).and_then(|it| it.cluster(cluster.name()));
        let recorded = entry.zip(store.record.as_ref());
        let Some((entry, record)) = recorded.filter(|(entry, record)| record.has(entry)) else {
            return Ok(None);
        };
        let Some(due) = store.get(&entry.revision)? else {
            return Ok(None);
        };
        pins.extend(due.pin(id).map(|pin| (pin.to_owned(), store)));
        dues.push((&record.first_seen, due));
    }
    // No revision there knows of it. It may be made, as that can only mend a workload which lacks
    // it, but it may not be changed.
    if pins.is_empty() && copy.is_some() {
        return Ok(None);
    }
    pins.retain(|(pin, _)| *pin != latest.revision);
    let running = copy.and_then(|copy| copy.work.staged());
    let unchanged = (pins.iter()).find(|(pin, _)| running.is_some_and(|it| it.revision == *pin));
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
    for (first_seen, due) in dues {
        let as_read = || first_seen.as_read(&due.changed, &inputs.overrides, cluster);
        source.as_read = source.as_read.or_else(as_read);
        let scripts = first_seen.scripts(&due.changed, &inputs.manifest);
        if source.scripts.is_none() || scripts == copy.and_then(|it| it.work.pinned_scripts()) {
            source.scripts = scripts;
        }
    }
    Ok(Some(source))
}
