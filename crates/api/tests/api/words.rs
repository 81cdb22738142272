//! Reasons, lists, and the reading of a Work's status.

use flotilla_api::{CopyState, Delivery, ObjectId, Problem, Reason, Severity, Work, text};
use jiff::Timestamp;
use serde_json::{Value, json};

#[test]
fn a_reason_reads_back_as_it_was_spelled_even_if_it_is_unknown() {
    for reason in Reason::ALL {
        assert_eq!(&Reason::from(reason.as_str()), reason);
    }
    let newer = Reason::from("FromANewerAgent");
    assert_eq!(json!(newer), "FromANewerAgent");
    assert_eq!(newer.severity(), Severity::Stalled);
}

#[test]
fn every_trouble_has_a_remedy_with_no_blank_left() {
    let web = ObjectId::new("apps", "Deployment", "shop", "web");
    for reason in (Reason::ALL.iter()).filter(|it| it.severity() != Severity::Healthy) {
        let remedy = reason.remedy(&web, Some("east"));
        assert!(remedy.ends_with('.') && !remedy.contains('{'), "{remedy}");
    }
    let remedy = Reason::CrashLoop.remedy(&web, Some("east"));
    let command = "`flotilla logs deployment.apps/web -n shop --cluster east --previous`";
    assert!(remedy.contains(command), "{remedy}");
}

#[test]
fn only_what_is_under_way_turns_into_a_stall_with_time() {
    let after = |reason: Reason, seconds| {
        let now = Timestamp::from_second(seconds).unwrap();
        let problem = Problem::new(reason, "").lasting(Timestamp::UNIX_EPOCH, now);
        problem.severity
    };
    assert_eq!(after(Reason::NoStatus, 9), Severity::Underway);
    assert_eq!(after(Reason::NoStatus, 10), Severity::Stalled);
    assert_eq!(after(Reason::Soaking, 1 << 30), Severity::Underway);
    assert_eq!(after(Reason::AwaitingApproval, 1 << 30), Severity::Waiting);
    assert_eq!(after(Reason::CrashLoop, 0), Severity::Stalled);
}

#[test]
fn long_lists_are_counted_and_nouns_agree_with_their_number() {
    assert_eq!(text::list(["a", "b"], 2), "a, b");
    assert_eq!(text::list(["a", "b", "c", "d"], 2), "a, b and 2 more");
    let counted = [(1, "copy"), (2, "copy"), (0, "key"), (3, "process")];
    assert_eq!(
        counted.map(|(number, noun)| text::count(number, noun)),
        ["1 copy", "2 copies", "0 keys", "3 processes"]
    );
}

fn work(report: &Value, said: &[[&str; 4]]) -> Work {
    let condition = |[type_, status, reason, message]: &[&str; 4]| json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let conditions: Vec<_> = said.iter().map(condition).collect();
    let status = json!({"conditions": conditions, "flotilla": report});
    serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": {}, "status": status}))
        .expect("it is a Work")
}

#[test]
fn a_refusal_is_told_from_a_conflict_a_wait_and_an_old_answer() {
    let check = |report: Value, said: &[[&str; 4]]| {
        let work = work(&report, said);
        match CopyState::of(&work).delivery {
            Delivery::Refused(cause) => format!("refused {}", cause.reason),
            Delivery::Occupied(cause) => format!("occupied {}", cause.reason),
            Delivery::Withheld(cause) => format!("withheld {}", cause.reason),
            other => format!("{other:?}"),
        }
    };
    let now = || json!({"observedGeneration": 2});
    let failed = ["Applied", "False", "AppliedFailed", "no"];
    assert_eq!(check(now(), &[failed]), "refused AppliedFailed");
    let exact = ["Blocked", "True", "QuotaExceeded", "no"];
    assert_eq!(check(now(), &[failed, exact]), "refused QuotaExceeded");
    let left_over = ["Blocked", "True", "QuotaExceeded", "earlier"];
    assert_eq!(check(now(), &[failed, left_over]), "refused AppliedFailed");
    let occupied = json!({"observedGeneration": 2, "occupied": true});
    assert_eq!(check(occupied, &[failed]), "occupied Conflict");
    let unknown = ["Applied", "False", "Novel", "no"];
    assert_eq!(check(now(), &[unknown]), "withheld Novel");
    let earlier = json!({"observedGeneration": 1});
    assert_eq!(check(earlier, &[failed]), "Unanswered");
}
