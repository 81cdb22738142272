//! What a cache knows while it loads, what waits after that, and which events it need not read.

use super::*;
use crate::{Memo, Plan, Unknown, Unwind, View};

fn feed() -> Feed {
    Feed::hub(&Kind::new("v1", "Thing", "things", true))
}

fn thing(name: &str, version: u64) -> Object {
    let metadata = format!(r#""namespace":"shop","name":"{name}","resourceVersion":"{version}""#);
    Object::for_cache(&feed(), &format!(r#"{{"metadata":{{{metadata}}}}}"#)).unwrap()
}

fn count(store: &Store, query: Query<'_>) -> Result<usize, Unknown> {
    let task = store.seed(0, ObjectId::default());
    let found = store.query(task, &feed(), (query, Facet::Whole), &mut Vec::new())?;
    Ok(found.len())
}

/// In the middle of its first list, which has shown `shop/a`.
fn loading() -> Store {
    let store = Store::new(vec![Arc::new(Unwind)], Timestamp::UNIX_EPOCH);
    assert_eq!(count(&store, Query::One("shop/a")), Err(Unknown::Pending));
    store.apply(&feed(), Change::ListStarted);
    store.apply(&feed(), Change::Listed(thing("a", 5)));
    store
}

#[test]
fn a_list_that_goes_on_shows_what_is_there_and_never_what_is_not() {
    let store = loading();
    assert_eq!(count(&store, Query::One("shop/a")), Ok(1));
    for query in [Query::One("shop/b"), Query::Namespace("shop"), Query::All] {
        assert_eq!(count(&store, query), Err(Unknown::Pending));
    }
    store.apply(&feed(), Change::ListEnded { version: 6 });
    assert_eq!(count(&store, Query::One("shop/b")), Ok(0));
}

#[test]
fn only_the_echo_of_a_known_version_is_skipped_and_it_counts_as_the_watchs_progress() {
    let store = loading();
    store.apply(&feed(), Change::ListEnded { version: 6 });
    store.written(&Site::Hub, &thing("a", 9));
    assert!(!store.skips_echo(&feed(), "shop/a", "10"));
    assert!(!store.skips_echo(&feed(), "shop/b", "9"));
    assert!(store.skips_echo(&feed(), "shop/a", "9"));
    store.written(&Site::Hub, &thing("deleted-since", 8));
    assert_eq!(count(&store, Query::All), Ok(1));
}

struct Watcher(Feed);

impl Controller for Watcher {
    fn name(&self) -> &'static str {
        "things"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![self.0.clone()]
    }

    fn key_for(&self, _: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        Some((object.id(), Lane::default()))
    }

    fn plan(&self, _: &ObjectId, _: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        Ok(Plan::idle())
    }
}

#[test]
fn an_edit_takes_a_key_out_of_those_that_wait_for_their_first_plan() {
    let store = Store::new(vec![Arc::new(Watcher(feed()))], Timestamp::UNIX_EPOCH);
    store.apply(&feed(), Change::ListStarted);
    store.apply(&feed(), Change::Listed(thing("a", 5)));
    store.apply(&feed(), Change::ListEnded { version: 6 });
    let task = store.take_woken()[0];
    let found_at = || store.with_tasks(|tasks| tasks.get(task).unwrap().found_at);
    store.apply(&feed(), Change::Watched(thing("a", 7)));
    assert_eq!((found_at(), store.take_woken()), (Some(5), vec![]));

    let edited = r#"{"metadata":{"namespace":"shop","name":"a","resourceVersion":"8","generation":2},"spec":1}"#;
    let edited = Object::for_cache(&feed(), edited).unwrap();
    store.apply(&feed(), Change::Watched(edited));
    assert_eq!((found_at(), store.take_woken()), (None, vec![task]));
}

#[test]
fn a_work_that_goes_is_counted_whether_a_watch_or_a_list_tells_of_it() {
    let works = Feed::of::<flotilla_api::Work>().next().unwrap();
    let work = |name: &str, version: u64| {
        let metadata = format!(r#""namespace":"a","name":"{name}","resourceVersion":"{version}""#);
        Object::for_cache(&works, &format!(r#"{{"metadata":{{{metadata}}}}}"#)).unwrap()
    };
    let store = Store::new(
        vec![Arc::new(Watcher(works.clone()))],
        Timestamp::UNIX_EPOCH,
    );
    let after = |changes: Vec<Change>| {
        changes.into_iter().for_each(|it| store.apply(&works, it));
        ["a", "b"].map(|namespace| store.departures(&works, namespace))
    };
    let list = |version| vec![Change::ListStarted, Change::ListEnded { version }];
    let interrupted = vec![
        Change::ListStarted,
        Change::Listed(work("x", 1)),
        Change::Failed(crate::Failure::new(Cause::Expired, "too old")),
    ];
    assert_eq!(after(interrupted), [0, 0]);
    assert_eq!(after(list(1)), [0, 0]);
    let come = [("x", 2), ("y", 3), ("x", 4)].map(|(name, at)| Change::Watched(work(name, at)));
    assert_eq!(after(come.into()), [0, 0]);
    assert_eq!(after(vec![Change::Deleted(work("x", 5))]), [1, 0]);
    assert_eq!(after(list(6)), [2, 0]);
}
