//! Whether each role is run by exactly one process, as far as the Leases tell.

use anyhow::{Context, Result};
use flotilla_api::names::ROLES;
use flotilla_client::Connection;

use super::check::{Finding, Outcome, failed, warning};
use crate::leases::{self, RoleLease};

pub(super) async fn check(hub: &Connection) -> Result<Finding> {
    let leases = leases::of_controllers(hub).await;
    Ok(assess(&leases.context("cannot list the Leases")?))
}

fn assess(leases: &[RoleLease]) -> Finding {
    if leases.is_empty() {
        return warning(
            "there is no Lease: either no controller has ever run, or it runs with --leader-elect=false",
        );
    }
    let held: Vec<(&str, &[&str])> = (leases.iter())
        .filter_map(|lease| Some((lease.holder.as_deref()?, lease.roles.as_slice())))
        .collect();
    if held.is_empty() {
        return failed(
            "no controller renews a Lease: start `flotilla controller`, or if it runs, check its log and this machine's clock",
        );
    }
    let runners = |role| held.iter().filter(|it| it.1.contains(&role)).count();
    let idle: Vec<_> = ROLES.into_iter().filter(|it| runners(*it) == 0).collect();
    let doubled: Vec<_> = ROLES.into_iter().filter(|it| runners(*it) > 1).collect();
    let mut parts = Vec::new();
    if !idle.is_empty() {
        parts.push(format!("no process runs {}", idle.join(", ")));
    }
    if !doubled.is_empty() {
        parts.push(format!("several processes run {}", doubled.join(", ")));
    }
    let outcome = if parts.is_empty() {
        Outcome::Ok
    } else {
        parts.push("put each role in exactly one --controllers set".to_owned());
        Outcome::Failed
    };
    for (holder, roles) in &held {
        parts.push(match (held.len(), outcome) {
            (1, Outcome::Ok) => format!("{holder} leads"),
            _ => format!("{holder} has {}", roles.join(", ")),
        });
    }
    (outcome, parts.join("; "))
}

#[cfg(test)]
mod tests {
    use flotilla_api::names::roles_of_lease;

    use super::*;

    const ALL_ROLES_LEASE: &str = "flotilla-controller";

    #[test]
    fn each_role_needs_exactly_one_process() {
        let rest = "flotilla-scheduler-binding-execution-cluster";
        let cases: [&[(&str, Option<&str>)]; 6] = [
            &[],
            &[(ALL_ROLES_LEASE, None)],
            &[(ALL_ROLES_LEASE, Some("a")), (rest, None)],
            &[("flotilla-detector-status", Some("a")), (rest, Some("b"))],
            &[("flotilla-detector-status", None), (rest, Some("b"))],
            &[("flotilla-status", Some("a")), (ALL_ROLES_LEASE, Some("b"))],
        ];
        let findings = cases.map(|leases| {
            let lease = |(name, holder): &(&str, Option<&str>)| RoleLease {
                roles: roles_of_lease(name),
                holder: holder.map(String::from),
            };
            let (outcome, message) = assess(&leases.iter().map(lease).collect::<Vec<_>>());
            format!("{outcome:?}: {message}")
        });
        insta::assert_snapshot!(findings.join("\n"));
    }
}
