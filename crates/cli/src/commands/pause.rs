//! `flotilla pause`: stops all writes to members.

use anyhow::Result;

use crate::hub::{self, Access, Dispatch};
use crate::output;

pub(super) async fn run(access: &Access) -> Result<()> {
    let (hub, _) = access.connect_installed().await?;
    hub::set_dispatch(&hub, Dispatch::Paused).await?;
    output::result("Paused: nothing is written to any member until `flotilla resume`.")
}
