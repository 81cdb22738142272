//! Builds each Push member's connection from its Cluster and Secret, and again when they change.

use flotilla_api::{Cluster, ClusterSpec, ObjectId};
use flotilla_client::{MemberAccess, fingerprint};
use flotilla_runtime::{Controller, Feed, Memo, Plan, Site, Sites, Unknown, View};
use k8s_openapi::api::core::v1::Secret;

/// A controller only for its wake-ups: it writes to [`Sites`], and to no server.
pub(crate) struct Credentials(pub(crate) Sites);

impl Controller for Credentials {
    fn name(&self) -> &'static str {
        "credentials"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let site = Site::member(&key.name);
        let Some(cluster) = view.spec().get::<Cluster>("", &key.name)? else {
            self.0.leave(&site);
            return Ok(Plan::gone());
        };
        let access = match access(&cluster.spec, view) {
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            Err(Unknown::Failed(failure)) => Err(failure),
            Ok(access) => Ok(access),
        };
        let print = fingerprint(&access);
        if memo.with(|built: &mut u64| std::mem::replace(built, print)) != print {
            self.0
                .set(&site, access.and_then(|access| access.connect(&site)));
        }
        Ok(Plan::idle())
    }

    fn needs_installation(&self) -> bool {
        false
    }
}

fn access(spec: &ClusterSpec, view: View<'_>) -> Result<MemberAccess, Unknown> {
    let at = MemberAccess::secret(spec)?;
    let secret = view.get_within::<Secret>(&at.namespace, &at.name)?;
    Ok(MemberAccess::new(spec, secret.as_deref())?)
}
