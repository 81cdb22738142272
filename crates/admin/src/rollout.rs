//! Follows a staged rollout, and steers it.

mod follow;
mod requests;
mod workload;

use anyhow::Result;
use flotilla_api::RolloutRecord;
use flotilla_client::{Connection, Target};

pub use self::follow::{State, Step, follow};
pub use self::requests::Request;
use self::workload::Workload;

/// The latest rollouts of a template.
pub async fn history(hub: &Connection, template: &Target) -> Result<Vec<RolloutRecord>> {
    let workload = Workload::staged(hub, template).await?;
    let rollout = workload.binding.rollout();
    Ok(rollout.map(|it| it.history.clone()).unwrap_or_default())
}
