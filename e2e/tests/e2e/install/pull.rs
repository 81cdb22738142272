//! A Pull member beside a Push member, from its join to its leaving, with secrets planted.

mod delivery;
mod membership;
mod outages;
mod secrets;
mod setup;

use std::cell::RefCell;

use anyhow::Result;
use flotilla_e2e::{App, Fleet};
use flotilla_sandbox::Port;

use self::setup::Setup;

/// One test, since each step needs the fleet as the last one left it.
#[test]
fn a_pull_member_works_like_a_push_member_with_few_rights_and_no_secret_is_told() -> Result<()> {
    let fleet = Fleet::empty(2);
    fleet.hub().init(&[])?.success()?;
    fleet.join("cluster1")?;
    fleet.controller().restart(&["--log-level=trace"])?;
    let setup = Setup {
        fleet: &fleet,
        app: App::new(&fleet, "pulled")?,
        port: Port::reserve()?,
        tokens: RefCell::default(),
        printed: RefCell::default(),
    };

    membership::joining_installs_the_agent(&setup)?;
    let mut agent = setup.start_agent(&[])?;
    delivery::one_policy_spans_both(&setup)?;
    delivery::a_drain_empties_it_through_the_agent(&setup)?;
    secrets::the_agent_is_refused_all_but_its_own(&setup)?;
    secrets::failures_and_commands_have_their_say_about_a_secret(&setup)?;
    membership::joining_again_rotates_the_token(&setup)?;
    agent.kill()?;
    let mut agent = outages::a_silent_agent_is_noticed_and_a_pause_waits_for_it(&setup)?;
    agent.kill()?;
    let mut agent = outages::an_outage_and_a_restore_of_the_hub_change_nothing(&setup)?;
    agent.kill()?;
    let _agent = membership::a_change_of_mode_keeps_the_copies_and_revokes_the_other_token(&setup)?;
    secrets::nothing_planted_was_told(&setup)?;
    membership::leaving_releases_the_copies_and_revokes_the_agent(&setup)
}
