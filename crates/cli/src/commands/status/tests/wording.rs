//! `status` and `explain` tell serving from up to date, and waiting for a person from under way.

use flotilla_api::{Reason, Severity};
use serde_json::json;

use super::super::screen::{ONE_SCREEN, render};
use super::fleet::{Asker, Fleet, SLOW, UNPULLABLE, deployment, policy, settings, stages};

fn screen(fleet: &Fleet) -> String {
    render(&fleet.status(), ONE_SCREEN, fleet.servers.model.now)
}

/// Whether the text has these words, however its lines break and its columns are padded.
#[track_caller]
fn assert_says(text: &str, words: &str) {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains(words), "{words:?} is not in {text}");
}

#[test]
fn after_a_rollback_every_cluster_shows_as_serving_the_previous_version() {
    let mut fleet = Fleet::running(Some(stages("Automatic", "Rollback")));
    fleet.set_image("web", UNPULLABLE);
    fleet.pass(300);
    let row = "deployment/web RolloutFailed 3/3 old 3/3 old 3/3 old";
    assert_says(&screen(&fleet), row);
    assert_says(&screen(&fleet), "Serving: 3 of 3");
    for asker in [Asker::Administrator, Asker::Tenant] {
        let text = fleet.explain(&deployment("web"), asker).to_string();
        assert_says(&text, "running the previous version, 3 of 3 ready");
    }
}

#[test]
fn a_member_that_has_just_gone_down_is_named_and_its_workloads_serve_on() {
    let mut fleet = Fleet::running(None);
    fleet.set_ready("north", false);
    fleet.pass(3);
    let text = screen(&fleet);
    assert_says(&text, "2 of 3 Ready; north is unreachable");
    assert_says(&text, "0 stalled, 3 degraded, 0 underway");
    assert_says(&text, "Serving: 3 of 3");

    for cluster in ["east", "west"] {
        fleet.set_ready(cluster, false);
    }
    fleet.pass(3);
    assert_says(
        &screen(&fleet),
        "3 stalled, 0 underway, 0 healthy Serving: 0 of 3",
    );
}

#[test]
fn a_rollout_that_awaits_approval_is_not_under_way_and_gives_the_command() {
    let mut fleet = Fleet::running(Some(stages("Manual", "Halt")));
    fleet.set_image("web", "app:1");
    fleet.pass(3600);
    let text = screen(&fleet);
    assert_says(&text, "0 stalled, 1 waiting for a decision, 0 underway");
    assert_says(&text, "deployment/web AwaitingApproval 3/3 3/3 old 3/3 old");
    let next = "Next: Run `flotilla rollout approve deployment.apps/web -n shop`";
    assert_says(&text, next);
    assert_eq!(json!(fleet.workload("web"))["state"], "Waiting");
    assert_eq!(
        fleet
            .explain(&deployment("web"), Asker::Administrator)
            .findings
            .len(),
        1
    );
}

#[test]
fn what_waits_behind_a_rollout_is_told_of_that_rollout() {
    let mut fleet = Fleet::running(Some(stages("Manual", "Halt")));
    fleet.edit(&settings(), |it| it["data"]["mode"] = "1".into());
    fleet.pass(60);
    let text = fleet.explain(&settings(), Asker::Tenant).to_string();
    assert_says(
        &text,
        "held because the rollout of Deployment shop/web awaits approval",
    );
    assert_says(
        &text,
        "`flotilla rollout approve deployment.apps/web -n shop`",
    );

    fleet.set_image("web", UNPULLABLE);
    fleet.set_image("cart", "app:1");
    fleet.pass(200);
    let text = fleet.explain(&settings(), Asker::Administrator).to_string();
    let held =
        "Why: held because the rollout of Deployment shop/web failed Next: Fix or revert that.";
    assert_says(&text, held);
    // What only shares the ConfigMap runs on with the version that is there.
    let cart = fleet.explain(&deployment("cart"), Asker::Administrator);
    assert_eq!(cart.verdict, Severity::Healthy, "{cart}");
    assert_says(&cart.to_string(), "at its previous version in north, west");
}

#[test]
fn a_slow_start_is_under_way_for_status_as_long_as_it_is_for_explain() {
    let mut fleet = Fleet::running(None);
    fleet.create(&policy("late", None));
    fleet.create(&deployment("late"));
    fleet.set_image("late", SLOW);
    for (seconds, severity) in [(90, Severity::Underway), (240, Severity::Stalled)] {
        fleet.pass(seconds);
        let explanation = fleet.explain(&deployment("late"), Asker::Administrator);
        let said = [fleet.workload("late").severity(), explanation.verdict];
        assert_eq!(said, [severity; 2], "{explanation}");
    }
}

#[test]
fn a_corrected_image_gets_its_own_time_to_start() {
    let mut fleet = Fleet::running(None);
    fleet.set_image("web", UNPULLABLE);
    fleet.pass(3600);
    assert_eq!(
        fleet.workload("web").worst.unwrap().reason,
        Reason::ImagePullFailed
    );
    fleet.set_image("web", SLOW);
    fleet.pass(30);
    assert_eq!(fleet.workload("web").severity(), Severity::Underway);
}

#[test]
fn a_quota_that_refuses_the_manifest_is_named_by_its_reason_even_to_a_tenant() {
    let mut fleet = Fleet::running(None);
    fleet.servers.full.insert("west");
    fleet.set_image("web", "app:1");
    fleet.pass(5);
    for asker in [Asker::Administrator, Asker::Tenant] {
        let explanation = fleet.explain(&deployment("web"), asker);
        assert_eq!(explanation.findings[0].reason, Reason::QuotaExceeded);
    }
}
