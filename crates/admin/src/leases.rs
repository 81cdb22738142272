//! Who holds the controllers' Leases, judged by this machine's clock.

use flotilla_api::names::roles_of_lease;
use flotilla_client::{Connection, Failure, Query};
use flotilla_lookup::Hub;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

/// The Lease of one set of roles.
pub(crate) struct RoleLease {
    pub(crate) roles: Vec<&'static str>,
    /// `None` if it was released or has run out.
    pub(crate) holder: Option<String>,
}

pub(crate) async fn of_controllers(hub: &Connection) -> Result<Vec<RoleLease>, Failure> {
    let query = Query::of::<Lease>(Hub::NAMESPACE);
    let asked = Timestamp::now();
    let mut leases = Vec::new();
    for object in hub.list(&query).await? {
        let lease: Lease = object.decode()?;
        let roles = roles_of_lease(object.name());
        if !roles.is_empty() {
            let holder = holder(&lease, asked).map(String::from);
            leases.push(RoleLease { roles, holder });
        }
    }
    Ok(leases)
}

/// Whether controllers have taken Leases, and none holds one now. False if that cannot be read.
pub(crate) async fn have_all_lapsed(hub: &Connection) -> bool {
    let all = of_controllers(hub).await.unwrap_or_default();
    !all.is_empty() && all.iter().all(|it| it.holder.is_none())
}

pub(crate) fn holder(lease: &Lease, now: Timestamp) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let idle = now.duration_since(spec.renew_time.as_ref()?.0).as_secs();
    let is_current = idle <= i64::from(spec.lease_duration_seconds?);
    (spec.holder_identity.as_deref()).filter(|holder| is_current && !holder.is_empty())
}
