//! Whether each role is run by exactly one process, as far as the Leases tell.

use anyhow::{Context, Result};
use flotilla_api::names::ROLES;
use flotilla_runtime::Connection;

use super::{Finding, Verdict};
use crate::leases::{self, Seat};

pub(super) async fn check(hub: &Connection) -> Result<Finding> {
    Ok(judge(
        &leases::seats(hub).await.context("cannot list the Leases")?,
    ))
}

fn judge(seats: &[Seat]) -> Finding {
    if seats.is_empty() {
        let message = "there is no Lease: either no controller has ever run, or it runs with --leader-elect=false";
        return (Verdict::Warning, message.to_owned());
    }
    let held: Vec<(&str, &[&str])> = (seats.iter())
        .filter_map(|seat| Some((seat.holder.as_deref()?, seat.roles.as_slice())))
        .collect();
    if held.is_empty() {
        let message = "no controller renews a Lease: start `flotilla controller`, or if it runs, check its log and this machine's clock";
        return (Verdict::Failed, message.to_owned());
    }
    let (mut idle, mut doubled) = (Vec::new(), Vec::new());
    for role in ROLES {
        match held
            .iter()
            .filter(|(_, roles)| roles.contains(&role))
            .count()
        {
            0 => idle.push(role),
            1 => {}
            _ => doubled.push(role),
        }
    }
    let mut parts = Vec::new();
    if !idle.is_empty() {
        parts.push(format!("no process runs {}", idle.join(", ")));
    }
    if !doubled.is_empty() {
        parts.push(format!("several processes run {}", doubled.join(", ")));
    }
    let verdict = if parts.is_empty() {
        Verdict::Ok
    } else {
        parts.push("put each role in exactly one --controllers set".to_owned());
        Verdict::Failed
    };
    for (holder, roles) in &held {
        parts.push(match (held.len(), verdict) {
            (1, Verdict::Ok) => format!("{holder} leads"),
            _ => format!("{holder} has {}", roles.join(", ")),
        });
    }
    (verdict, parts.join("; "))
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
            let seat = |(name, holder): &(&str, Option<&str>)| Seat {
                roles: roles_of_lease(name),
                holder: holder.map(String::from),
            };
            let (verdict, message) = judge(&leases.iter().map(seat).collect::<Vec<_>>());
            format!("{verdict:?}: {message}")
        });
        insta::assert_snapshot!(findings.join("\n"));
    }
}
