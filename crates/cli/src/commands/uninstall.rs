//! `flotilla uninstall`: removes Flotilla from a hub.

use anyhow::Result;
use flotilla_admin::uninstall::uninstall;

use crate::flags::HubFlags;
use crate::output;

pub(super) async fn run(hub: &HubFlags) -> Result<()> {
    uninstall(&hub.connect().await?, &output::notice).await?;
    output::result("Flotilla is uninstalled.")
}
