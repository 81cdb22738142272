//! A controller that starts in the middle of a rollout, with reports from before it did.

use flotilla_api::RolloutPhase::{Progressing, Soaking};
use flotilla_api::{Rollout, RolloutRequests};
use jiff::SignedDuration;

use super::hub::{Hub, canary_first, template};
use crate::rollout::stages::{Facts, Member, advance};

#[test]
fn a_soak_that_ran_out_with_no_controller_gives_the_members_time_to_report() {
    let mut rollout = canary_first("Halt");
    rollout["stages"][0]["soakSeconds"] = 60.into();
    let mut hub = Hub::running(rollout.clone());
    hub.set_image("v2");
    hub.report("a", true);
    let (before, mut status) = (hub.status(), hub.status());
    assert_eq!(before.phase, Soaking);

    let policy: Rollout = serde_json::from_value(rollout).unwrap();
    let members = [("a", 0), ("b", 1), ("c", 1)].map(|(name, stage)| Member {
        name,
        stage,
        is_ready: true,
        is_suspended: false,
        ailment: None,
        idle: None,
        changes: before.clusters[0].healthy_at.unwrap(),
    });
    let started = hub.fixture.now + SignedDuration::from_secs(100);
    let id = template().id();
    let facts = |now| Facts {
        template: &id,
        is_lifted: false,
        repeats_a_failure: false,
        can_go_back: true,
        is_led: false,
        vacant_stages: 0,
        policy: &policy,
        latest: Some(before.revision.as_str()),
        change: String::new(),
        members: &members,
        has_run: true,
        requests: RolloutRequests::default(),
        now,
        started,
    };
    let later = started + SignedDuration::from_secs(5);
    assert_eq!(advance(&mut status, &facts(started)), Some(later));
    assert_eq!(status, before);
    advance(&mut status, &facts(later));
    assert_eq!(status.phase, Progressing);
}
