//! Checks the hub, the controllers and every member. It changes nothing.

mod check;
mod credentials;
mod installation;
mod leadership;
mod member;

use std::time::Duration;

use flotilla_client::Connection;

pub use self::check::{Check, Outcome};
use crate::{members, wait};

/// The hub's checks, and then each cluster's. Given no names, it checks all clusters. A member
/// that takes longer than `timeout` is unknown.
pub async fn doctor(hub: &Connection, names: &[String], timeout: Duration) -> Vec<Check> {
    let (mut checks, leader, clusters) = tokio::join!(
        installation::check(hub),
        leadership::check(hub),
        members::chosen(hub, names)
    );
    checks.push(Check::new(None, "leader", leader));
    match clusters {
        Ok(clusters) => {
            let each = clusters.iter().map(|it| member::check(hub, it, timeout));
            let each: Vec<_> = each.collect();
            checks.extend(wait::for_members(each).await.into_iter().flatten());
        }
        Err(error) => checks.push(Check::new(None, "clusters", Err(error))),
    }
    checks
}
