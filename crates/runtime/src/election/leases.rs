//! Which of the roles that a process wants are run by nobody else, going by the Leases.

use std::collections::HashMap;

use flotilla_api::names;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use tokio::time::Instant;

/// How long others wait for a Lease that has stopped changing. Each measures on its own clock.
pub(super) const LEASE_SECONDS: i32 = 15;

/// What a process competes for.
pub(super) enum Wanted {
    /// Any of these roles. Its Lease is named for those that it gets.
    Roles(Vec<&'static str>),
    /// The Lease of this name.
    Lease(String),
}

/// Each Lease's version when it was last seen to change, and when that was.
#[derive(Default)]
pub(super) struct SeenLeases(HashMap<String, (Option<String>, Instant)>);

/// A Lease that nobody else holds, and the roles that go with it.
#[derive(Debug, PartialEq)]
pub(super) struct FreeLease {
    pub(super) name: String,
    pub(super) roles: Vec<&'static str>,
}

impl Wanted {
    /// What is left beside the Leases that others hold, or else one of those holders.
    pub(super) fn free_lease<'a>(&self, held: &[&'a Lease]) -> Result<FreeLease, &'a str> {
        let whole = match self {
            Self::Roles(roles) => FreeLease::of(roles.clone()),
            Self::Lease(name) => FreeLease {
                name: name.clone(),
                roles: Vec::new(),
            },
        };
        let Some(rival) = held.iter().find(|lease| whole.overlaps(lease)) else {
            return Ok(whole);
        };
        let mut free = whole.roles;
        for lease in held {
            let taken = names::roles_of_lease(&lease.name_any());
            free.retain(|role| !taken.contains(role));
        }
        match free.is_empty() {
            true => Err(holder(rival)),
            false => Ok(FreeLease::of(free)),
        }
    }
}

impl FreeLease {
    fn of(roles: Vec<&'static str>) -> Self {
        let name = names::lease(&roles);
        Self { name, roles }
    }

    pub(super) fn overlaps(&self, lease: &Lease) -> bool {
        let name = lease.name_any();
        name == self.name || (names::roles_of_lease(&name).iter()).any(|it| self.roles.contains(it))
    }
}

impl SeenLeases {
    /// The Leases that another process than `identity` holds, and that have not run out.
    pub(super) fn held<'a>(&mut self, leases: &'a [Lease], identity: &str) -> Vec<&'a Lease> {
        let earlier = std::mem::take(&mut self.0);
        let mut held = Vec::new();
        for lease in leases
            .iter()
            .filter(|it| !["", identity].contains(&holder(it)))
        {
            let (name, version) = (lease.name_any(), lease.resource_version());
            let unchanged = earlier.get(&name).filter(|(seen, _)| *seen == version);
            let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
            self.0.insert(name, (version, since));
            let seconds = lease.spec.as_ref().and_then(|it| it.lease_duration_seconds);
            let seconds = u64::try_from(seconds.unwrap_or(LEASE_SECONDS)).unwrap_or_default();
            held.extend((since.elapsed().as_secs() < seconds).then_some(lease));
        }
        held
    }
}

pub(super) fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn lease(name: &str, holder: &str, version: &str) -> Lease {
        let metadata = json!({"name": name, "resourceVersion": version});
        let lease = json!({"metadata": metadata, "spec": {"holderIdentity": holder}});
        serde_json::from_value(lease).unwrap()
    }

    #[test]
    fn a_process_gets_the_roles_that_no_other_lease_names() {
        let wanted = Wanted::Roles(vec!["binding", "execution"]);
        for (other, expected) in [
            ("flotilla-controller", Err("other")),
            ("flotilla-binding-execution", Err("other")),
            ("flotilla-detector-binding", Ok("flotilla-execution")),
            ("flotilla-status", Ok("flotilla-binding-execution")),
            ("flotilla-my-binding", Ok("flotilla-binding-execution")),
        ] {
            let other = lease(other, "other", "1");
            let found = wanted.free_lease(&[&other]).map(|it| it.name);
            assert_eq!(found, expected.map(String::from));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_runs_out_when_it_has_not_changed_for_its_duration() {
        let mut leases_seen = SeenLeases::default();
        let mut held = |version| {
            let leases = [
                ("a", "dead", "1"),
                ("b", "alive", version),
                ("c", "me", "1"),
            ];
            let leases = leases.map(|(name, holder, version)| lease(name, holder, version));
            let held = leases_seen.held(&leases, "me");
            Vec::from_iter(held.into_iter().map(ResourceExt::name_any))
        };
        assert_eq!(held("1"), ["a", "b"]);
        tokio::time::advance(Duration::from_secs(14)).await;
        assert_eq!(held("2"), ["a", "b"]);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(held("2"), ["b"]);
    }
}
