use std::sync::Arc;

use flotilla_api::ObjectId;
use serde_json::json;

use super::Load::{Burst, Calm, Crowded};
use super::News::{Awaited, Partial, Pending, Routine, Urgent};
use super::*;
use crate::conventions::PLAIN;
use crate::{
    Action, Controller, Feed, Kind, Memo, Outcome, Plan, Queue, Round, Site, Step, Store, Target,
    Unknown, View, Write,
};

const START: i64 = 1_800_000_000;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(START + second).unwrap()
}

/// Looks at a key at each of these seconds, and returns when the last look's status is due.
fn due(looks: &[(i64, News, Load)]) -> i64 {
    let (mut pacing, mut due) = (Pacing::default(), at(0));
    for &(second, news, load) in looks {
        let hold = pacing.hold(news, load, at(second));
        due = hold.map_or(at(second), |hold| hold.until);
        pacing.rest(hold);
    }
    due.as_second() - START
}

#[test]
fn each_kind_of_news_waits_as_the_table_says() {
    for (news, expected) in [
        (Urgent, [0, 0, 0]),
        (Awaited, [0, 0, 0]),
        (Routine, [0, 0, 30]),
        (Partial, [2, 60, 60]),
        (Pending, [30, 900, 900]),
    ] {
        let found = [Calm, Burst, Crowded].map(|load| due(&[(0, news, load)]));
        assert_eq!(found, expected, "{news:?}");
    }
}

#[test]
fn a_status_is_not_starved_however_often_its_news_and_the_load_change() {
    let looks = |news: [News; 2], loads: [Load; 2], seconds: i64| {
        let look = |it: i64| (it, news[it as usize % 2], loads[it as usize / 2 % 2]);
        due(&Vec::from_iter((0..=seconds).map(look)))
    };
    assert_eq!(looks([Routine, Partial], [Crowded; 2], 30), 30);
    assert_eq!(looks([Partial; 2], [Burst, Calm], 60), 60);
    assert_eq!(looks([Pending; 2], [Burst, Calm], 900), 900);
}

#[test]
fn the_last_report_ends_the_wait_for_the_others() {
    let looks = [(0, Pending, Calm), (1, Partial, Calm), (1, Routine, Calm)];
    assert_eq!(due(&looks), 1);
}

#[test]
fn the_other_reports_get_as_long_as_the_first_took() {
    for (first, expected) in [(0, 2), (1, 3), (10, 20), (29, 58)] {
        let looks = [
            (0, Pending, Calm),
            (first, Partial, Calm),
            (first + 1, Partial, Calm),
        ];
        assert_eq!(due(&looks), expected);
    }
}

#[test]
fn the_delay_starts_when_a_burst_ends() {
    assert_eq!(due(&[(0, Partial, Burst), (20, Partial, Calm)]), 22);
    assert_eq!(due(&[(0, Pending, Burst), (100, Pending, Calm)]), 130);
    assert_eq!(due(&[(0, Routine, Crowded), (5, Routine, Burst)]), 5);
}

#[test]
fn a_status_that_never_rests_is_written_the_less_often_the_larger_it_is() {
    for (bytes, in_120_seconds) in [(1 << 10, 120), (64 << 10, 30), (1 << 20, 4)] {
        let mut pacing = Pacing::default();
        let mut written_in = |seconds: std::ops::Range<i64>| {
            let mut writes = 0;
            for now in seconds.flat_map(|second| [at(second); 5]) {
                assert!(pacing.hold(Urgent, Crowded, now).is_none());
                match pacing.hold(Awaited, Calm, now) {
                    None => {
                        pacing.wrote(bytes, now);
                        writes += 1;
                    }
                    hold => pacing.rest(hold),
                }
            }
            writes
        };
        assert_eq!(written_in(0..1), 3);
        assert_eq!(written_in(1..121), in_120_seconds);
    }
}

/// Always has another status to write, with all this news.
struct Restless(&'static [News]);

impl Controller for Restless {
    fn name(&self) -> &'static str {
        "restless"
    }

    fn sources(&self) -> Vec<Feed> {
        Vec::new()
    }

    fn plan(&self, _: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let kind = Kind::new("v1", "Thing", "things", false);
        let status = Action::PatchStatus(json!({"status": view.outcomes().len()}));
        let write = Write::new(Target::new(Site::Hub, &kind, "", "one"), status);
        if !view.may_report_at_all() {
            return Ok(Plan::idle());
        }
        let is_due = (self.0.iter()).fold(false, |_, news| view.may_report(*news));
        Ok(Plan::of(is_due.then_some(write)))
    }
}

/// The seconds at which a round and the queue let the first five statuses with this news be written.
fn written_at(news: &'static [News]) -> Vec<i64> {
    let store = Store::new(&PLAIN, vec![Arc::new(Restless(news))], at(0));
    let (mut queue, mut now, mut written) = (Queue::default(), at(0), Vec::new());
    store.seed(0, ObjectId::default());
    queue.take_woken(&store, now);
    while written.len() < 5 {
        let task = queue.pop(now).unwrap().task;
        let mut round = Round::start(&store, task).unwrap();
        let rest = loop {
            match round.step(&store, now) {
                Step::Write(mut writes) => {
                    written.push(now.as_second() - START);
                    let (write, result) = (writes.remove(0), Ok(None));
                    round.record(&store, Outcome { write, result });
                }
                Step::Rest(rest) => break rest,
                Step::Read(reads) => panic!("{reads:?}"),
            }
        };
        queue.finish(&store, task, rest, now);
        now = queue.next_due().unwrap();
    }
    written
}

#[test]
fn a_round_and_the_queue_bring_a_held_status_back_when_it_is_due() {
    assert_eq!(written_at(&[Routine]), [0, 0, 0, 1, 2]);
    assert_eq!(written_at(&[Partial]), [2, 4, 6, 8, 10]);
}

#[test]
fn the_most_pressing_news_of_a_pass_counts_in_whatever_order_it_comes() {
    assert_eq!(written_at(&[Pending, Pending]), [30, 60, 90, 120, 150]);
    assert_eq!(written_at(&[Partial, Pending]), [2, 4, 6, 8, 10]);
    assert_eq!(written_at(&[Pending, Partial]), [2, 4, 6, 8, 10]);
}

#[test]
fn a_clock_that_is_set_back_holds_no_status_for_longer() {
    assert_eq!(due(&[(3600, Partial, Calm), (0, Partial, Calm)]), 2);
    let mut pacing = Pacing::default();
    pacing.wrote(1, at(3600));
    assert!(pacing.hold(Awaited, Calm, at(0)).is_none());
}
