//! The life of a hub that the chart installs: upgraded, run, backed up, restored and removed.

mod agent;
mod hub;
mod release;
mod synced;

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
    let fleet = Fleet::bare(&FleetOptions::for_tests(1))?;
    let release = Release::prepare(&fleet)?;
    release.accepts_every_option()?;

    release.install()?;
    let first = release.secrets()?;
    release.keeps_its_secrets_through_an_upgrade()?;
    synced::a_sync_leaves_the_secrets_that_helm_made(&release)?;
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

    synced::no_new_key_is_made_for_data_that_exists(&release)?;
    synced::a_sync_makes_what_is_missing_and_replaces_only_what_is_due(&release)
}
