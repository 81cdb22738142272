//! What the caches hold about one template: the template, its bindings and its copies.

use std::sync::Arc;

use flotilla_api::{Cluster, ObjectId, ResourceBinding};
use flotilla_lookup as lookup;
use flotilla_runtime::{Object, Unknown, View};

use crate::copy::Copy;

pub struct Observed {
    pub id: ObjectId,
    pub hub: lookup::Hub,
    pub template: Option<Arc<Object>>,
    /// The oldest first, which is the one that counts.
    pub bindings: Vec<Arc<ResourceBinding>>,
    /// In the order of their clusters. Some may be of an earlier template of this name.
    pub copies: Vec<Copy>,
}

impl Observed {
    pub fn read(id: &ObjectId, view: View<'_>) -> Result<Self, Unknown> {
        let mut copies = Vec::<Copy>::new();
        for work in lookup::works(view, id)? {
            let (Some(origin), Some(cluster)) = (work.origin(), work.cluster()) else {
                continue;
            };
            copies.push(Copy {
                is_duplicate: copies.last().is_some_and(|it| it.cluster_name == cluster),
                origin: origin.clone(),
                mark: work.removal(),
                cluster_name: cluster.to_owned(),
                cluster: member(cluster, view)?,
                work: Arc::clone(&work),
            });
        }
        let template = lookup::template(view.spec(), id)?.present();
        let hub = lookup::hub(view)?;
        // A binding's status matters only where there is a rollout, so only there is it watched.
        let mut bindings = lookup::bindings(view.spec(), id)?;
        if bindings.iter().any(|it| it.has_a_rollout()) {
            bindings = lookup::bindings(view, id)?;
        }
        Ok(Self {
            id: id.clone(),
            hub,
            template,
            bindings,
            copies,
        })
    }

    /// The template, unless it is being deleted.
    pub fn living_template(&self) -> Option<&Object> {
        self.template.as_deref().filter(|it| !it.is_terminating())
    }

    /// The template that has taken the name of the one that a copy was made from.
    pub fn successor_of(&self, copy: &Copy) -> Option<&Object> {
        self.template.as_deref().filter(|it| !copy.is_of(it))
    }

    /// The binding that counts, if it is alive and is for the template as it now exists.
    pub fn binding(&self) -> Option<&ResourceBinding> {
        let (binding, template) = (self.bindings.first()?, self.template.as_ref()?);
        binding.is_alive_for(template.uid()).then_some(binding)
    }

    pub fn copy_in(&self, cluster: &str) -> Option<&Copy> {
        self.copies.iter().find(|copy| copy.cluster_name == cluster)
    }
}

/// A Cluster that is not being deleted.
pub(crate) fn member(name: &str, view: View<'_>) -> Result<Option<Arc<Cluster>>, Unknown> {
    let cluster = view.spec().get::<Cluster>("", name)?;
    Ok(cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none()))
}
