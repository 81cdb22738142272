//! What a cache knows while it loads, what waits after that, and which events it need not read.

use serde_json::{Value, json};

use super::*;
use crate::conventions::PLAIN;
use crate::{
    Cause, Failure, Index, Keys, Kind, Memo, Outcome, Plan, Round, Step, Unknown, View, Write,
};

fn feed() -> Feed {
    Feed::hub(&Kind::new("v1", "Thing", "things", true))
}

fn thing(name: &str, version: u64) -> Arc<Object> {
    let metadata = format!(r#""namespace":"shop","name":"{name}","resourceVersion":"{version}""#);
    feed()
        .decode(&format!(r#"{{"metadata":{{{metadata}}}}}"#))
        .unwrap()
}

/// Each object is a key, in the pool that its label names.
struct Watcher;

impl Controller for Watcher {
    fn name(&self) -> &'static str {
        "things"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![feed()]
    }

    fn key_for(&self, _: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let pool = object.labels().remove("pool").unwrap_or_default();
        (pool != "none").then(|| (object.id(), Lane::pool(&pool)))
    }

    fn plan(&self, _: &ObjectId, _: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        Ok(Plan::idle())
    }
}

fn store() -> Store {
    Store::new(&PLAIN, vec![Arc::new(Watcher)], Timestamp::UNIX_EPOCH)
}

fn look<T>(store: &Store, look: impl FnOnce(View<'_>) -> T) -> T {
    let mut round = Round::start(store, store.seed(0, ObjectId::default())).unwrap();
    round.look(store, Timestamp::UNIX_EPOCH, look).0
}

fn has(store: &Store, name: &str) -> Result<bool, Unknown> {
    look(store, |view| {
        Ok(view.object(&feed(), "shop", name)?.is_some())
    })
}

fn count(store: &Store) -> Result<usize, Unknown> {
    look(store, |view| Ok(view.objects(&feed())?.len()))
}

/// In the middle of its first list, which has shown `shop/a`.
fn loading() -> Store {
    let store = store();
    assert_eq!(has(&store, "a"), Err(Unknown::Pending));
    store.apply(&feed(), Change::ListStarted);
    store.apply(&feed(), Change::Listed(thing("a", 5)));
    store
}

#[test]
fn a_list_that_goes_on_shows_what_is_there_and_never_what_is_not() {
    let store = loading();
    assert_eq!(has(&store, "a"), Ok(true));
    assert_eq!(has(&store, "b"), Err(Unknown::Pending));
    assert_eq!(count(&store), Err(Unknown::Pending));
    assert!(look(&store, |view| view.objects_in(&feed(), "shop")).is_err());
    store.apply(&feed(), Change::ListEnded { version: 6 });
    assert_eq!(has(&store, "b"), Ok(false));
}

#[test]
fn only_the_echo_of_a_known_version_is_skipped_and_it_counts_as_the_watchs_progress() {
    let store = loading();
    store.apply(&feed(), Change::ListEnded { version: 6 });
    store.written(&Site::Hub, &thing("a", 9));
    assert!(!store.caches.skips_echo(&feed(), "shop/a", "10"));
    assert!(!store.caches.skips_echo(&feed(), "shop/b", "9"));
    assert!(store.caches.skips_echo(&feed(), "shop/a", "9"));
    store.written(&Site::Hub, &thing("deleted-since", 8));
    assert_eq!(count(&store), Ok(1));
}

#[test]
fn an_edit_takes_a_key_out_of_those_that_wait_for_their_first_plan() {
    let store = store();
    store.apply(&feed(), Change::ListStarted);
    store.apply(&feed(), Change::Listed(thing("a", 5)));
    store.apply(&feed(), Change::ListEnded { version: 6 });
    let task = store.caches.take_woken()[0];
    let found_at = || {
        store
            .caches
            .with_tasks(|tasks| tasks.get(task).unwrap().found_at)
    };
    store.apply(&feed(), Change::Watched(thing("a", 7)));
    assert_eq!((found_at(), store.caches.take_woken()), (Some(5), vec![]));

    let edited = r#"{"metadata":{"namespace":"shop","name":"a","resourceVersion":"8","generation":2},"spec":1}"#;
    let edited = feed().decode(edited).unwrap();
    store.apply(&feed(), Change::Watched(edited));
    assert_eq!((found_at(), store.caches.take_woken()), (None, vec![task]));
}

#[test]
fn an_object_that_goes_is_counted_whether_a_watch_or_a_list_tells_of_it() {
    let store = store();
    let after = |changes: Vec<Change>| {
        changes.into_iter().for_each(|it| store.apply(&feed(), it));
        ["shop", "other"].map(|namespace| store.caches.deletions(&feed(), namespace))
    };
    let list = |version| vec![Change::ListStarted, Change::ListEnded { version }];
    let interrupted = vec![
        Change::ListStarted,
        Change::Listed(thing("x", 1)),
        Change::Failed(Failure::new(Cause::Expired, "too old")),
    ];
    assert_eq!(after(interrupted), [0, 0]);
    assert_eq!(after(list(1)), [0, 0]);
    let come = [("x", 2), ("y", 3), ("x", 4)].map(|(name, at)| Change::Watched(thing(name, at)));
    assert_eq!(after(come.into()), [0, 0]);
    assert_eq!(after(vec![Change::Deleted(thing("x", 5))]), [1, 0]);
    assert_eq!(after(list(6)), [2, 0]);
}

fn in_pool(pool: &str, version: u64) -> Change {
    let metadata = json!({
        "namespace": "shop", "name": "a", "resourceVersion": version.to_string(),
        "generation": version, "labels": {"pool": pool},
    });
    let json = format!(r#"{{"metadata":{metadata}}}"#);
    Change::Watched(feed().decode(&json).unwrap())
}

#[test]
fn an_edit_wakes_a_key_that_read_nothing_only_if_it_is_new_or_changes_its_lane() {
    let store = store();
    store.apply(&feed(), Change::ListEnded { version: 0 });
    let wakes = |pool, version| {
        store.apply(&feed(), in_pool(pool, version));
        let woken = store.caches.take_woken();
        for task in &woken {
            let step = (Round::start(&store, *task).unwrap()).step(&store, Timestamp::UNIX_EPOCH);
            assert!(matches!(step, Step::Rest(_)));
        }
        woken.len()
    };
    let edits = [("none", 1), ("a", 2), ("a", 3), ("b", 4)];
    assert_eq!(edits.map(|(pool, at)| wakes(pool, at)), [0, 1, 0, 1]);
}

#[derive(Clone, Copy, Hash)]
struct InPool<'a>(&'a str);

impl Index for InPool<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(pool) = object.labels().get("pool") {
            keys.add(InPool(pool));
        }
    }
}

#[test]
fn an_index_that_nobody_registered_finds_the_same_and_wakes_its_reader() {
    let store = store();
    store.apply(&feed(), Change::ListEnded { version: 0 });
    store.apply(&feed(), in_pool("a", 1));
    let found = |pool| {
        look(&store, |view| view.objects_by_index(&feed(), InPool(pool))).map(|all| all.len())
    };
    assert_eq!((found("b"), found("a")), (Ok(0), Ok(1)));
    let reader = store.seed(0, ObjectId::default());
    store
        .caches
        .with_tasks(|tasks| tasks.get(reader).unwrap().stale = false);
    store.apply(&feed(), in_pool("b", 2));
    assert!(store.caches.is_stale(reader));
    assert_eq!((found("b"), found("a")), (Ok(1), Ok(0)));

    let copies = Feed::copies(&Site::member("a"), &feed().kind);
    let in_a_member = || look(&store, |view| view.objects_by_index(&copies, InPool("a")));
    assert!(matches!(in_a_member(), Err(Unknown::Pending)));
    store.apply(&copies, Change::ListEnded { version: 0 });
    store.apply(&copies, in_pool("a", 1));
    assert_eq!(in_a_member().map(|all| all.len()), Ok(1));
}

/// Labels `shop/a` at the version that the cache has, and is not woken by its status.
struct Labeller;

impl Controller for Labeller {
    fn name(&self) -> &'static str {
        "labeller"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![feed()]
    }

    fn plan(&self, _: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let thing = view.spec().object(&feed(), "shop", "a")?.unwrap();
        Ok(Plan::of(Write::metadata(
            &Site::Hub,
            &thing,
            &Value::Null,
            &json!({"labels": {"a": "b"}}),
        )))
    }
}

#[test]
fn a_write_that_lost_to_a_change_of_status_is_woken_when_the_cache_has_that() {
    for (cause, is_woken) in [(Cause::Conflict, true), (Cause::Forbidden, false)] {
        let now = Timestamp::UNIX_EPOCH;
        let store = Store::new(&PLAIN, vec![Arc::new(Labeller)], now);
        store.apply(&feed(), Change::ListEnded { version: 4 });
        store.apply(&feed(), Change::Watched(thing("a", 5)));
        let task = store.caches.take_woken()[0];
        let mut round = Round::start(&store, task).unwrap();
        let Step::Write(mut writes) = round.step(&store, now) else {
            panic!("no write")
        };
        let (write, result) = (writes.remove(0), Err(Failure::new(cause, "no")));
        round.record(&store, Outcome { write, result });
        assert!(matches!(round.step(&store, now), Step::Rest(_)));
        assert!(!store.caches.is_stale(task));
        store.apply(&feed(), Change::Watched(thing("a", 6)));
        assert_eq!(store.caches.is_stale(task), is_woken, "{cause:?}");
    }
}
