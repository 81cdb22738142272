//! Keeping a list of conditions.

use flotilla_api::conditions::{self, READY};
use jiff::Timestamp;

fn at(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).expect("in range")
}

#[test]
fn transition_time_moves_only_with_the_status() {
    let mut list = Vec::new();
    conditions::set(&mut list, READY, false, "First", "", Some(1), at(1500));
    conditions::set(&mut list, READY, false, "Second", "", Some(2), at(5000));
    assert_eq!(
        (list[0].reason.as_str(), list[0].observed_generation),
        ("Second", Some(2))
    );
    assert_eq!(list[0].last_transition_time.0, at(1000));

    conditions::set(&mut list, READY, true, "Third", "", None, at(9000));
    assert_eq!((list.len(), list[0].last_transition_time.0), (1, at(9000)));
    assert!(conditions::is_true(&list, READY));

    conditions::remove(&mut list, READY);
    assert_eq!(list, []);
}

#[test]
fn unknown_is_neither_true_nor_false() {
    let mut list = Vec::new();
    conditions::set_unknown(&mut list, READY, "ClusterStatusUnknown", "", None, at(0));
    assert_eq!(conditions::find(&list, READY).unwrap().status, "Unknown");
    assert!(!conditions::is_true(&list, READY) && !conditions::is_false(&list, READY));
}

#[test]
fn long_message_is_cut_between_characters() {
    let mut list = Vec::new();
    conditions::set(
        &mut list,
        READY,
        false,
        "Long",
        "€".repeat(1000),
        None,
        at(0),
    );
    assert_eq!(list[0].message, "€".repeat(682));
}
