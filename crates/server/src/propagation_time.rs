//! Times each change of a template until each member has it. It reads the Works' reports, so it
//! also covers members that another process or an agent writes to.

use std::collections::BTreeMap;

use flotilla_api::conditions::{self, APPLIED};
use flotilla_api::{ObjectId, ResourceBinding, Revision, Uid, Work, names};
use flotilla_lookup as lookup;
use flotilla_lookup::Template;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Typed, Unknown, View};
use jiff::Timestamp;
use prometheus_client::metrics::histogram::Histogram;

/// In seconds, from a change on a quiet hub to one that waits in a long queue.
const BUCKETS: [f64; 13] = [
    0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
];

/// A controller only for its wake-ups: it writes to its histogram, and to no server.
#[derive(Clone)]
pub(crate) struct PropagationTime(pub(crate) Histogram);

impl Default for PropagationTime {
    fn default() -> Self {
        Self(Histogram::new(BUCKETS))
    }
}

/// The latest change of one template.
#[derive(PartialEq)]
struct Change {
    uid: Uid,
    content: String,
    /// `None` once every cluster has it, so that a later move is not taken for a slow arrival.
    seen: Option<Timestamp>,
    clusters: BTreeMap<String, Arrival>,
}

#[derive(PartialEq)]
enum Arrival {
    /// The Work did not report the change at this resource version.
    Awaited(String),
    Timed,
}

impl Controller for PropagationTime {
    fn name(&self) -> &'static str {
        "stopwatch"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        lookup::key_of_binding(feed, object)
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let bindings = lookup::bindings(view.spec(), key)?;
        let Some(binding) = bindings.first() else {
            return Ok(Plan::gone());
        };
        // A template that cannot be read is for the controllers that act on it to report.
        let Ok(Template::Present(template)) = lookup::template(view.spec(), key) else {
            return Ok(Plan::idle());
        };
        let Ok(Revision { content, .. }) = template.revision().cloned() else {
            return Ok(Plan::idle());
        };
        memo.with(|latest: &mut Option<Change>| {
            let created = binding.metadata.creation_timestamp.as_ref();
            let is_witnessed = latest.is_some()
                || created.is_some_and(|time| time.0.as_second() >= view.started().as_second());
            latest.take_if(|change| change.uid != *template.uid() || change.content != content);
            let change = latest.get_or_insert_with(|| Change {
                uid: template.uid().clone(),
                content,
                seen: is_witnessed.then(|| view.now()),
                clusters: BTreeMap::new(),
            });
            self.time(change, binding, view)
        })?;
        Ok(Plan::idle())
    }
}

impl PropagationTime {
    fn time(
        &self,
        change: &mut Change,
        binding: &ResourceBinding,
        view: View<'_>,
    ) -> Result<(), Unknown> {
        let spec = &binding.spec;
        let waits_on_purpose = spec.suspension.as_ref().is_some_and(|suspension| {
            let mut clusters = spec.clusters.iter();
            suspension.scheduling || clusters.any(|target| suspension.covers(&target.name))
        });
        if waits_on_purpose || spec.extensions().rollout.is_some() {
            change.seen = None;
        }
        let Some(seen) = change.seen else {
            return Ok(());
        };
        let works = Feed::hub(Work::kind_in(names::SYSTEM_NAMESPACE));
        for work in view.objects_by_index(&works, lookup::OfTemplate(&spec.resource.id()))? {
            if change.has_just_reached(&work) {
                self.0
                    .observe(view.now().duration_since(seen).as_secs_f64().max(0.0));
            }
        }
        let targets = spec.targets();
        let has_it = |name: &str| change.clusters.get(name) == Some(&Arrival::Timed);
        if !targets.is_empty() && targets.into_iter().all(has_it) {
            (change.seen, change.clusters) = (None, BTreeMap::new());
        }
        Ok(())
    }
}

impl Change {
    fn has_just_reached(&mut self, object: &Object) -> bool {
        let Some(cluster) = names::cluster_of(object.namespace()) else {
            return false;
        };
        match self.clusters.get(cluster) {
            Some(Arrival::Timed) => return false,
            Some(Arrival::Awaited(version)) if version == object.resource_version() => {
                return false;
            }
            _ => {}
        }
        let has_arrived = object.typed::<Work>().is_ok_and(|work| {
            let report = work.report().filter(|it| it.template_uid == self.uid);
            let revision = report.and_then(|report| report.revision.as_ref());
            revision.is_some_and(|revision| revision.content == self.content)
                && conditions::is_true(work.conditions(), APPLIED)
        });
        let arrival = match has_arrived {
            true => Arrival::Timed,
            false => Arrival::Awaited(object.resource_version().to_owned()),
        };
        self.clusters.insert(cluster.to_owned(), arrival);
        has_arrived
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_is_timed_once_and_only_when_it_has_applied_this_change() {
        let mut change = Change {
            uid: "1".into(),
            content: "new".into(),
            seen: Some(Timestamp::UNIX_EPOCH),
            clusters: BTreeMap::new(),
        };
        let reports = [
            ("1", "old", "True"),
            ("0", "new", "True"),
            ("1", "new", "False"),
            ("1", "new", "True"),
            ("1", "new", "True"),
        ];
        let mut version = 0;
        let timed = reports.map(|(uid, content, applied)| {
            version += 1;
            let work = json!({
                "metadata": {"namespace": "karmada-es-a", "name": "web", "resourceVersion": version.to_string()},
                "spec": {},
                "status": {
                    "flotilla": {"templateUid": uid, "revision": {"content": content}},
                    "conditions": [{"type": APPLIED, "status": applied, "reason": "x", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"}],
                },
            });
            change.has_just_reached(&Object::whole(Work::kind_in("a"), &work.to_string()).unwrap())
        });
        assert_eq!(timed, [false, false, false, true, false]);
    }
}
