//! The gauges of the fleet's state. They are counted from the caches at each scrape, so no series
//! outlives its cluster, and no request is made for them.

use std::collections::HashMap;
use std::sync::Arc;

use flotilla_api::conditions::{self, DELIVERING, FLAPPING};
use flotilla_api::{Cluster, ResourceBinding, State, Work};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Object, Store, Typed};
use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::roles::Role;

/// Each gauge belongs to one role, so that split processes count it once. It is left out until its
/// cache has loaded: unknown is not zero.
pub fn take_census(roles: &[Role], store: &Store, now: Timestamp, registry: &mut Registry) {
    if roles.contains(&Role::Cluster) {
        readiness(store, registry);
    }
    if roles.contains(&Role::Status) {
        bindings(store, now, registry);
    }
    if roles.contains(&Role::Binding) {
        deletions(store, registry);
    }
}

fn readiness(store: &Store, registry: &mut Registry) -> Option<()> {
    let clusters = cached::<Cluster>(store)?;
    let ready = clusters.map(|cluster| (cluster.name().to_owned(), cluster.is_ready().into()));
    let help = "Whether a cluster is Ready";
    registry.register("cluster_ready", help, gauges("cluster", ready));
    let delivering = cached::<Cluster>(store)?.filter_map(|cluster| {
        let holds = conditions::find(cluster.conditions(), DELIVERING)?.status == "True";
        Some((cluster.name().to_owned(), holds.into()))
    });
    let help = "Whether changes reach a cluster";
    registry.register("cluster_delivering", help, gauges("cluster", delivering));
    let strays = cached::<Cluster>(store)?.map(|cluster| {
        let count = cluster.record().map_or(0, |record| record.strays);
        (cluster.name().to_owned(), count.into())
    });
    let help = "This hub's copies in a cluster that have no Work";
    registry.register("stray_copies", help, gauges("cluster", strays));
    Some(())
}

fn bindings(store: &Store, now: Timestamp, registry: &mut Registry) -> Option<()> {
    let feeds: Option<Vec<_>> =
        (Feed::of::<ResourceBinding>().map(|it| store.caches.peek_all(&it))).collect();
    let all = feeds?.concat();
    let by_name: HashMap<_, _> = (all.iter().map(|it| ((it.namespace(), it.name()), it))).collect();
    let other = |namespace: &str, name: &str| {
        let found = by_name.get(&(namespace, name))?;
        found.decode::<ResourceBinding>().ok().map(Box::new)
    };
    let flapping: Gauge = Gauge::default();
    let mut stalled = Vec::from(State::STALL_CATEGORIES.map(|it| (it.to_string(), 0)));
    let decode = |it: &Arc<Object>| it.decode::<ResourceBinding>().ok();
    for binding in all.iter().filter_map(decode) {
        let state = State::of_binding(&binding, now, other);
        stalled.extend(state.stall().map(|it| (it.to_string(), 1)));
        flapping.inc_by(conditions::is_true(binding.conditions(), FLAPPING).into());
    }
    let help = "Bindings that have failed, or have waited for longer than their cause may last";
    registry.register("stalled_bindings", help, gauges("reason", stalled));
    let help = "Bindings whose template keeps being deleted and created again";
    registry.register("flapping_bindings", help, flapping);
    Some(())
}

fn deletions(store: &Store, registry: &mut Registry) -> Option<()> {
    let mut held = Vec::new();
    for cluster in cached::<Cluster>(store)? {
        held.push((cluster.name().to_owned(), 0));
        let leaving = |feed| {
            store
                .caches
                .peek_by_index(&feed, lookup::Leaving(cluster.name()))
        };
        for work in decoded::<Work>(Feed::of::<Work>().map(leaving).collect())? {
            let is_held = work.mark().is_some_and(|it| it.awaits_confirmation());
            held.push((cluster.name().to_owned(), is_held.into()));
        }
    }
    let help = "Deletions that await confirmation";
    registry.register("held_deletions", help, gauges("cluster", held));
    Some(())
}

fn cached<T: Typed>(store: &Store) -> Option<impl Iterator<Item = T> + use<T>> {
    decoded(
        Feed::of::<T>()
            .map(|feed| store.caches.peek_all(&feed))
            .collect(),
    )
}

/// Decodes one at a time, as all bindings together are large.
fn decoded<T: Typed>(feeds: Option<Vec<Vec<Arc<Object>>>>) -> Option<impl Iterator<Item = T>> {
    let objects = feeds?.into_iter().flatten();
    Some(objects.filter_map(|object| object.decode().ok()))
}

/// The counts, summed by their label's value.
fn gauges(
    label: &'static str,
    counts: impl IntoIterator<Item = (String, i64)>,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family: Family<_, Gauge> = Family::default();
    for (value, count) in counts {
        family.get_or_create(&[(label, value)]).inc_by(count);
    }
    family
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use flotilla_api::{ObjectId, keys};
    use flotilla_runtime::{Change, Controller, Lane, Memo, Metrics, Object, Plan, Unknown, View};
    use serde_json::{Value, json};

    use super::*;

    struct Watcher;

    impl Controller for Watcher {
        fn name(&self) -> &'static str {
            "watcher"
        }

        fn sources(&self) -> Vec<Feed> {
            let (clusters, works) = (Feed::of::<Cluster>(), Feed::of::<Work>());
            (clusters.chain(works).chain(Feed::of::<ResourceBinding>())).collect()
        }

        fn key_for(&self, _: &Feed, _: &Object) -> Option<(ObjectId, Lane)> {
            None
        }

        fn plan(&self, _: &ObjectId, _: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
            Ok(Plan::idle())
        }
    }

    fn load<T: Typed>(store: &Store, objects: &[Value]) {
        let mut objects = objects.iter();
        for feed in Feed::of::<T>() {
            store.apply(&feed, Change::ListStarted);
            for object in objects.by_ref() {
                let object = feed.decode(&object.to_string()).unwrap();
                store.apply(&feed, Change::Listed(object));
            }
            store.apply(&feed, Change::ListEnded { version: 1 });
        }
    }

    fn scrape(store: &Store) -> String {
        let mut registry = Registry::default();
        take_census(&Role::ALL, store, Timestamp::UNIX_EPOCH, &mut registry);
        let text = Metrics::default().render(&registry);
        let is_counted = |line: &&str| !line.starts_with('#') && !line.contains("panics");
        let mut lines: Vec<&str> = text.lines().filter(is_counted).collect();
        lines.sort_unstable();
        lines.join("\n")
    }

    #[test]
    fn nothing_is_counted_before_it_is_known_or_after_it_has_left() {
        let store = Store::new(
            &lookup::CONVENTIONS,
            vec![Arc::new(Watcher)],
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(scrape(&store), "");

        let time = "1970-01-01T00:00:00Z";
        let status = |type_: &str| json!({"conditions": [{"type": type_, "status": "True", "reason": "x", "message": "", "lastTransitionTime": time}]});
        let cluster = |name: &str, type_| json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status(type_)});
        let template = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "a", "name": "b", "uid": "1", "revision": {"content": "c"}});
        let removal =
            json!({"reason": "NoLongerPlaced", "templateUid": "1", "since": time, "brake": "Held"});
        load::<Cluster>(&store, &[cluster("up", "Ready"), cluster("down", "Other")]);
        load::<ResourceBinding>(
            &store,
            &[
                json!({"metadata": {"namespace": "a", "name": "b"}, "spec": {"resource": template}, "status": status(FLAPPING)}),
            ],
        );
        load::<Work>(
            &store,
            &[json!({
                "metadata": {"namespace": "karmada-es-down", "name": "b", "annotations": {keys::REMOVAL: removal.to_string()}},
                "spec": {"flotilla": {"template": template, "apiServerUid": "2", "role": "Placed"}},
            })],
        );
        insta::assert_snapshot!(scrape(&store));

        load::<Cluster>(&store, &[cluster("up", "Ready")]);
        assert!(!scrape(&store).contains("down"));
    }
}
