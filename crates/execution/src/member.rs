//! The member that a Work is for, and whether it may be written to.

use std::sync::Arc;

use flotilla_api::{Cluster, Work};
use flotilla_lookup as lookup;
use flotilla_lookup::Hub;
use flotilla_runtime::{Feed, Site, Typed, Unknown, View};

use crate::epoch::{self, shown_epoch};
use crate::reach::is_reached;
use crate::wait::Wait;

/// A member that is Ready.
pub(crate) struct Member {
    pub(crate) site: Site,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) hub: Hub,
}

impl Member {
    pub(crate) fn of(work: &Work, view: View<'_>) -> Result<Result<Self, Wait>, Unknown> {
        match cluster_of(work, view)? {
            Some(cluster) if cluster.metadata.deletion_timestamp.is_none() => {
                Self::new(cluster, view)
            }
            _ => Ok(Err(Wait::NoCluster)),
        }
    }

    pub(crate) fn new(
        cluster: Arc<Cluster>,
        view: View<'_>,
    ) -> Result<Result<Self, Wait>, Unknown> {
        if !cluster.is_ready() || !is_reached(&cluster, view) {
            return Ok(Err(Wait::ClusterNotReady(cluster.name().to_owned())));
        }
        Ok(Ok(Self {
            site: Site::member(cluster.name()),
            cluster,
            hub: lookup::hub(view)?,
        }))
    }

    /// What stops every write to this member. Asked only before a write, since the member's epoch
    /// changes often and would wake every Work that read it.
    pub(crate) fn why_not_writable(&self, view: View<'_>) -> Result<Option<Wait>, Unknown> {
        if self.hub.paused {
            return Ok(Some(Wait::Paused));
        }
        let may_be_outdated = view.may_be_outdated(&Feed::hub(Cluster::kind_in("")));
        if !may_be_outdated && epoch::lead_of_member(&self.cluster, &self.hub, view)?.is_none() {
            return Ok(None);
        }
        // The Cluster's status ends these waits, so it is now read whole.
        let name = self.cluster.name();
        let cluster = view.get::<Cluster>("", name)?.ok_or(Unknown::Pending)?;
        let has_gone_back = |live: Arc<Cluster>| shown_epoch(&live) < shown_epoch(&cluster);
        if may_be_outdated && view.live_get("", name)?.is_none_or(has_gone_back) {
            return Err(Unknown::Pending);
        }
        let lead = epoch::lead_of_member(&cluster, &self.hub, view)?;
        Ok(lead.map(|_| Wait::HubBehind(None)))
    }
}

pub(crate) fn cluster_of(work: &Work, view: View<'_>) -> Result<Option<Arc<Cluster>>, Unknown> {
    work.cluster()
        .map_or(Ok(None), |name| view.spec().get("", name))
}
