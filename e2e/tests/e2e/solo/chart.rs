//! The life of a hub that the chart installs: upgraded, run, backed up, restored and removed.

mod agent;
mod hub;
mod release;

use anyhow::Result;
use flotilla_e2e::{Fleet, FleetOptions};

use self::hub::Hub;
use self::release::Release;

/// The member that the chart is installed in, and that its hub then manages.
const HOST: &str = "cluster1";

#[test]
fn the_chart_s_hub_propagates_and_survives_upgrades_a_restore_and_removal() -> Result<()> {
    // A second hub would leave its traces in a member that other tests use.
    let _alone = Fleet::alone();
    let fleet = Fleet::bare(&FleetOptions::members(1))?;
    let release = Release::prepare(&fleet)?;
    release.accepts_every_option()?;

    release.install()?;
    let first = release.secrets()?;
    release.keeps_its_secrets_through_an_upgrade()?;
    release.renews_certificates()?;
    release.refuses_what_would_lose_data()?;

    let hub = Hub::start(&release, &first)?;
    hub.serves_its_names()?;
    let copy = hub.propagates()?;
    let snapshot = hub.takes_a_snapshot()?;
    hub.encrypts_secrets_and_works(&snapshot)?;
    hub.change_after_the_snapshot()?;
    agent::takes_over(&release, &hub)?;
    drop(hub);

    release.restore(&snapshot)?;
    Hub::start_restored(&release)?.holds_the_snapshot()?;

    release.keeps_its_data_through_removal(&first)?;
    assert_eq!(hub::copy(&fleet)?, copy);
    Ok(())
}
