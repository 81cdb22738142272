//! Keeping a list of conditions.

use flotilla_api::Reason::{ClusterStatusUnknown, Invalid, Pending, Valid};
use flotilla_api::conditions::{self, READY, Writer};
use jiff::Timestamp;

fn at(millisecond: i64) -> Timestamp {
    Timestamp::from_millisecond(millisecond).expect("in range")
}

#[test]
fn transition_time_moves_only_with_the_status() {
    let mut list = Vec::new();
    Writer::new(&mut list, Some(1), at(1500)).set(READY, false, Pending, "");
    Writer::new(&mut list, Some(2), at(5000)).set(READY, false, Invalid, "");
    assert_eq!(
        (list[0].reason.as_str(), list[0].observed_generation),
        ("Invalid", Some(2))
    );
    assert_eq!(list[0].last_transition_time.0, at(1000));

    Writer::new(&mut list, None, at(9000)).set(READY, true, Valid, "");
    assert_eq!((list.len(), list[0].last_transition_time.0), (1, at(9000)));
    assert!(conditions::is_true(&list, READY));

    Writer::new(&mut list, None, at(9000)).set_or_remove(READY, true, None);
    assert_eq!(list, []);
}

#[test]
fn unknown_is_neither_true_nor_false() {
    let mut list = Vec::new();
    Writer::new(&mut list, None, at(0)).set(READY, None, ClusterStatusUnknown, "");
    assert_eq!(conditions::find(&list, READY).unwrap().status, "Unknown");
    assert!(!conditions::is_true(&list, READY) && !conditions::is_false(&list, READY));
}

#[test]
fn long_message_is_cut_between_characters() {
    let mut list = Vec::new();
    Writer::new(&mut list, None, at(0)).set(READY, false, Invalid, &"€".repeat(1000));
    assert_eq!(list[0].message, "€".repeat(682));
}
