//! `flotilla init` and `uninstall`: install or upgrade Flotilla's API on a hub, and remove it.

use anyhow::Result;
use flotilla_admin::{init, uninstall};
use flotilla_api::selector;

use crate::flags::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla init --kubeconfig hub.yaml
  flotilla init --hub-id production")]
pub(crate) struct Args {
    /// Take this ID, to manage the copies that an earlier hub left [default: keep the present one, or make one]
    #[arg(long, value_name = "ID", value_parser = hub_id)]
    hub_id: Option<String>,
}

fn hub_id(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && selector::is_label_value(text);
    is_valid.then(|| text.to_owned()).ok_or(
        "use 1 to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit",
    )
}

pub(super) async fn init(hub: &HubFlags, args: Args) -> Result<()> {
    let id = init::init(&hub.connect().await?, args.hub_id, &output::notice).await?;
    output::result(format_args!("Flotilla is installed. The hub's ID is {id}"))
}

pub(super) async fn uninstall(hub: &HubFlags) -> Result<()> {
    uninstall::uninstall(&hub.connect().await?, &output::notice).await?;
    output::result("Flotilla is uninstalled.")
}
