//! What the caches hold about one template: the template, its bindings and its Works.

use std::sync::Arc;

use flotilla_api::{
    Cluster, Health, ObjectId, Origin, Removal, ResourceBinding, Uid, Work, conditions,
};
use flotilla_lookup as lookup;
use flotilla_lookup::Hub;
use flotilla_runtime::{Object, Unknown, View};
use jiff::{SignedDuration, Timestamp};

/// Long enough for everything in one `kubectl apply` to arrive.
const FIRST_PLACEMENT: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct Scene<'a> {
    pub(crate) id: &'a ObjectId,
    pub(crate) view: View<'a>,
    pub(crate) hub: Hub,
    pub(crate) template: Option<Arc<Object>>,
    pub(crate) bindings: Vec<Arc<ResourceBinding>>,
    pub(crate) copies: Vec<Copy>,
}

/// A Work that Flotilla built, and so a copy in one cluster.
pub(crate) struct Copy {
    pub(crate) work: Arc<Work>,
    pub(crate) origin: Origin,
    pub(crate) mark: Option<Removal>,
    pub(crate) cluster_name: String,
    /// `None` when the Cluster is gone or going.
    pub(crate) cluster: Option<Arc<Cluster>>,
}

impl<'a> Scene<'a> {
    pub(crate) fn observe(id: &'a ObjectId, view: View<'a>) -> Result<Self, Unknown> {
        let mut copies = Vec::new();
        for work in lookup::works(view, id)? {
            let (Some(origin), Some(name)) = (work.origin().cloned(), work.cluster()) else {
                continue;
            };
            let (cluster_name, cluster) = (name.to_owned(), member(name, view)?);
            copies.push(Copy {
                mark: work.removal(),
                work,
                origin,
                cluster_name,
                cluster,
            });
        }
        let template = lookup::template(view.spec(), id)?.present();
        Ok(Self {
            id,
            view,
            hub: lookup::hub(view)?,
            template,
            bindings: lookup::bindings(view.spec(), id)?,
            copies,
        })
    }

    /// The binding that counts, if it is alive and is for the template as it now exists.
    pub(crate) fn binding(&self) -> Option<&ResourceBinding> {
        let (binding, template) = (self.bindings.first()?, self.template.as_ref()?);
        (binding.metadata.deletion_timestamp.is_none() && is_for(binding, template.uid()))
            .then_some(binding)
    }

    pub(crate) fn copy_in(&self, cluster: &str) -> Option<&Copy> {
        self.copies.iter().find(|copy| copy.cluster_name == cluster)
    }
}

/// A binding that a person wrote may leave the UID out.
pub(crate) fn is_for(binding: &ResourceBinding, template: &Uid) -> bool {
    let named = &binding.spec.resource.uid;
    named.is_empty() || named == template
}

/// A Cluster that is not being deleted.
pub(crate) fn member(name: &str, view: View<'_>) -> Result<Option<Arc<Cluster>>, Unknown> {
    let cluster = view.spec().get::<Cluster>("", name)?;
    Ok(cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none()))
}

impl Copy {
    pub(crate) fn is_ready(&self) -> bool {
        self.cluster
            .as_ref()
            .is_some_and(|cluster| cluster.is_ready())
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.mark
            .as_ref()
            .is_some_and(|mark| mark.approved.is_some())
    }

    /// The share that the Work carries; 0 for an object without replicas.
    pub(crate) fn replicas(&self) -> i32 {
        self.origin.share.map_or(0, |share| share.replicas)
    }

    /// The reason of the `Applied` condition, if the status answers the spec as it is now.
    pub(crate) fn applied_reason(&self) -> Option<&str> {
        self.work.current_report()?;
        conditions::find(self.work.conditions(), conditions::APPLIED)
            .map(|applied| applied.reason.as_str())
    }

    pub(crate) fn is_applied(&self) -> bool {
        self.work.current_report().is_some()
            && !self.work.is_terminating()
            && conditions::is_true(self.work.conditions(), conditions::APPLIED)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.is_applied() && self.is_ready() && self.reported_health() == Some(Health::Healthy)
    }

    /// Whether any of it may be doing its job, as far as anyone knows.
    pub(crate) fn may_be_serving(&self) -> bool {
        self.work.current_report().is_none()
            || self.reported_health() == Some(Health::Healthy)
            || self.counts_any(&["readyReplicas", "availableReplicas", "numberReady"])
    }

    /// As far as anyone knows: a share that has not been reported on may have started some.
    pub(crate) fn has_pods(&self) -> bool {
        self.replicas() > 0
            || self.work.current_report().is_none()
            || self.counts_any(&["replicas", "active"])
    }

    /// Whether it is past its first placement. Not every kind ever reports itself healthy.
    pub(crate) fn has_run(&self, now: Timestamp) -> bool {
        self.work
            .report()
            .is_some_and(|it| it.proven_replicas.is_some())
            || self.counts_any(&["readyReplicas", "availableReplicas", "numberReady"])
            || self.end_of_first_placement().is_none_or(|end| now >= end)
    }

    pub(crate) fn end_of_first_placement(&self) -> Option<Timestamp> {
        let created = self.work.metadata.creation_timestamp.as_ref()?;
        created.0.checked_add(FIRST_PLACEMENT).ok()
    }

    /// The revision that the template's own rollout has given it.
    pub(crate) fn own_revision(&self) -> Option<&str> {
        let staged = self.origin.staged.as_ref().filter(|it| !it.follows)?;
        Some(&staged.revision)
    }

    /// A count that moves when the Work is changed, or the object is in its member.
    pub(crate) fn changes(&self) -> i64 {
        let in_member = self.reflected().and_then(|it| it["generation"].as_i64());
        let on_hub = self.work.metadata.generation.unwrap_or_default();
        on_hub.saturating_add(in_member.unwrap_or_default())
    }

    fn counts_any(&self, fields: &[&str]) -> bool {
        self.reflected()
            .is_some_and(|status| fields.iter().any(|field| status[field].as_i64() > Some(0)))
    }

    fn reflected(&self) -> Option<&serde_json::Value> {
        let status = self.work.status.as_ref()?;
        status.manifest_statuses.first()?.status.as_ref()
    }

    fn reported_health(&self) -> Option<Health> {
        Some(self.work.status.as_ref()?.manifest_statuses.first()?.health)
    }
}
