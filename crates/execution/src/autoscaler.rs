//! Leaves a copy's replica count to an autoscaler in its member, whoever put that there.
//!
//! The member is asked which autoscalers it has. The name of the count's last writer would not tell:
//! it differs between distributions, and an autoscaler that agrees with the count never writes it.

use flotilla_api::{Autoscaled, Work, conditions, group_of, keys};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Feed, Object, Site, Unknown, View};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

const HPA: (&str, &str) = ("autoscaling/v2", "HorizontalPodAutoscaler");
/// KEDA's. It works through an HPA, but scales to and from 0 itself, and has none while paused.
const SCALED_OBJECT: (&str, &str) = ("keda.sh/v1alpha1", "ScaledObject");
/// How long a count outlives its autoscaler, which a tool may be deleting only to create it again.
const GRACE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Deserialize)]
struct Autoscaler {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: ScaleTarget,
    min_replicas: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaleTarget {
    api_version: Option<String>,
    kind: Option<String>,
    name: String,
}

impl ScaleTarget {
    fn is(&self, copy: &Object) -> bool {
        let mut version = self.api_version.iter().filter(|it| !it.is_empty());
        self.name == copy.name()
            && self.kind.as_deref().unwrap_or("Deployment") == copy.kind().name()
            && version.all(|it| group_of(it) == copy.kind().group())
    }
}

/// The replica count of one copy.
pub(crate) struct Count<'a> {
    work: &'a Work,
    copy: &'a Object,
    view: View<'a>,
    wanted: i32,
    running: i32,
}

impl<'a> Count<'a> {
    /// `None` unless the copy has a count that can be written. `current` is the copy, decoded.
    pub(crate) fn of(
        work: &'a Work,
        copy: &'a Object,
        [manifest, current]: [&Value; 2],
        interpreter: &Interpreter,
        view: View<'a>,
    ) -> Option<Self> {
        let read = |object| interpreter.read_replicas(object).ok().flatten();
        interpreter.can_idle().then_some(())?;
        Some(Self {
            work,
            copy,
            view,
            wanted: read(manifest)?,
            running: read(current)?,
        })
    }

    /// The count to write in place of the manifest's. `is_current` if the copy has that manifest.
    pub(crate) fn to_write(&self, is_current: bool) -> Result<Option<i32>, Unknown> {
        let is_left = self.wanted != self.running
            && (self.is_autoscaled()? || (is_current && self.in_grace().is_some()));
        let carried = carried(self.work).filter(|it| !is_current || *it == self.running);
        let own = if is_left { self.running } else { self.wanted };
        let count = own.max(carried.unwrap_or_default());
        Ok((count != self.wanted).then_some(count))
    }

    /// What the Work is to say of a count that is the member's.
    fn to_report(&self, manifest: &Value) -> Result<Option<Autoscaled>, Unknown> {
        if self.wanted == self.running {
            return Ok(None);
        }
        let mut ignored = self
            .work
            .origin()
            .into_iter()
            .flat_map(|it| &it.ignore_fields);
        let is_the_members = manifest["metadata"]["labels"][keys::RETAIN_REPLICAS] == "true"
            || ignored.any(|pointer| pointer == "/spec/replicas")
            || self.is_autoscaled()?;
        Ok(match is_the_members {
            true => Some(Autoscaled {
                replicas: self.running,
                abandoned_at: None,
            }),
            false => self.in_grace(),
        })
    }

    /// The last report, if it is of this count and its autoscaler has only just gone.
    fn in_grace(&self) -> Option<Autoscaled> {
        let (mut reported, now) = (self.work.report()?.autoscaled.clone()?, self.view.now());
        (reported.abandoned_at).get_or_insert(conditions::whole_seconds(now));
        let lasts = end_of_grace(&reported).is_some_and(|end| now < end);
        (lasts && reported.replicas == self.running).then_some(reported)
    }

    /// A count of 0 switches an HPA off, so the hub can stop a copy, and must start one again.
    fn is_autoscaled(&self) -> Result<bool, Unknown> {
        let site = Site::member(self.work.cluster().unwrap_or_default());
        for (api_version, kind) in [HPA, SCALED_OBJECT] {
            let Some(served) = self.view.served(&site, api_version, kind)? else {
                continue;
            };
            let feed = Feed::all(&site, &served);
            let found = match self.view.spec().objects_in(&feed, self.copy.namespace()) {
                Err(Unknown::Failed(failure))
                    if matches!(failure.cause, Cause::Forbidden | Cause::KindMissing) =>
                {
                    continue;
                }
                found => found?,
            };
            let acts = |Autoscaler { spec }: Autoscaler| {
                let acts_at_zero = kind == SCALED_OBJECT.1 || spec.min_replicas == Some(0);
                spec.scale_target_ref.is(self.copy)
                    && (acts_at_zero || self.wanted.min(self.running) > 0)
            };
            if found.iter().filter_map(|it| it.decode().ok()).any(acts) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// What the Work of a workload is to say of the count of a copy that has its manifest.
pub(crate) fn report(
    work: &Work,
    copy: &Object,
    view: View<'_>,
) -> Result<Option<Autoscaled>, Unknown> {
    let has_replicas = work.origin().is_some_and(|it| it.share.is_some());
    let Some(manifest) = work.manifest().filter(|_| has_replicas) else {
        return Ok(None);
    };
    let (kind, current) = (copy.kind(), copy.value()?);
    let rules = lookup::rules(view, kind.api_version(), kind.name())?;
    let interpreter = Interpreter::new(rules.pinned(work.pinned_scripts()));
    let count = Count::of(work, copy, [manifest, &current], &interpreter, view);
    count.map_or(Ok(None), |count| count.to_report(manifest))
}

/// The count that a new copy takes over, or had when it was deleted, if that is more than its share.
pub(crate) fn first_count(work: &Work) -> Option<i32> {
    let share = work.origin()?.share?.replicas;
    let before = work.report().and_then(|it| it.autoscaled.as_ref());
    (carried(work).max(before.map(|it| it.replicas))).filter(|count| 0 < share && share < *count)
}

/// When a count that has lost its autoscaler is the hub's again.
pub(crate) fn end_of_grace(reported: &Autoscaled) -> Option<Timestamp> {
    reported.abandoned_at.as_ref()?.0.checked_add(GRACE).ok()
}

/// Whether the count is to be repaired, though nobody has touched the copy.
pub(crate) fn is_overdue(work: &Work, now: Timestamp) -> bool {
    let end = || end_of_grace(work.report()?.autoscaled.as_ref()?);
    end().is_some_and(|end| end <= now)
}

fn carried(work: &Work) -> Option<i32> {
    work.origin()?.carried_replicas
}

#[cfg(test)]
mod tests {
    use flotilla_model::Model;
    use serde_json::json;

    use super::*;

    fn hpa(target: Value) -> Value {
        json!({"apiVersion": HPA.0, "kind": HPA.1, "spec": {"scaleTargetRef": target, "minReplicas": 1}})
    }

    fn web() -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
    }

    /// The count that is written to a copy, for a Work that has these parts.
    fn written(
        autoscaler: Option<Value>,
        counts: [i32; 2],
        mut work: Value,
        is_current: bool,
    ) -> i32 {
        let mut model = Model::default();
        if let Some(mut autoscaler) = autoscaler {
            autoscaler["metadata"] = json!({"namespace": "shop", "name": "any"});
            model.put_in(&Site::member("a"), autoscaler);
        }
        let kind = model.serve("apps/v1", "Deployment", true);
        let [manifest, current] = counts.map(|count| json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": {"replicas": count}}));
        let copy = Object::whole(&kind, &current.to_string()).unwrap();
        work["metadata"] = json!({"namespace": "karmada-es-a"});
        let work: Work = serde_json::from_value(work).unwrap();
        let found = model.look(|view| {
            let interpreter = Interpreter::new(lookup::rules(view, "apps/v1", "Deployment")?);
            let count = Count::of(&work, &copy, [&manifest, &current], &interpreter, view);
            count.unwrap().to_write(is_current)
        });
        found.unwrap().unwrap_or(counts[0])
    }

    #[test]
    fn the_count_is_left_to_an_autoscaler_that_targets_the_copy_and_would_act() {
        let keda = json!({"apiVersion": SCALED_OBJECT.0, "kind": SCALED_OBJECT.1, "spec": {"scaleTargetRef": {"name": "web"}}});
        let other = |field: &str, value: &str| {
            let mut target = web();
            target[field] = value.into();
            Some(hpa(target))
        };
        for (autoscaler, counts, expected) in [
            (None, [1, 9], 1),
            (Some(hpa(web())), [1, 9], 9),
            (Some(hpa(web())), [9, 2], 2),
            (Some(hpa(web())), [2, 0], 2),
            (Some(hpa(web())), [0, 9], 0),
            (other("name", "api"), [1, 9], 1),
            (other("kind", "StatefulSet"), [1, 9], 1),
            (other("apiVersion", "example.com/v1"), [1, 9], 1),
            (Some(keda.clone()), [2, 0], 0),
            (Some(keda), [0, 4], 4),
        ] {
            let found = written(autoscaler.clone(), counts, json!({"spec": {}}), false);
            assert_eq!(found, expected, "{counts:?} under {autoscaler:?}");
        }
    }

    #[test]
    fn a_carried_count_is_written_once_and_then_the_autoscaler_may_lower_it() {
        let origin = flotilla_api::Origin {
            carried_replicas: Some(12),
            ..Default::default()
        };
        let work = json!({"spec": {"flotilla": origin}});
        assert_eq!(written(Some(hpa(web())), [2, 4], work.clone(), false), 12);
        assert_eq!(written(Some(hpa(web())), [2, 7], work, true), 7);
    }

    #[test]
    fn a_count_outlives_its_autoscaler_by_fifteen_seconds() {
        for (seconds, expected) in [(None, 9), (Some(14), 9), (Some(15), 1)] {
            let at = seconds.map(|ago| Model::default().now - SignedDuration::from_secs(ago));
            let report = json!({"autoscaled": {"replicas": 9, "abandonedAt": at}});
            let work = json!({"spec": {}, "status": {"flotilla": report}});
            assert_eq!(written(None, [1, 9], work.clone(), true), expected);
            assert_eq!(
                written(None, [1, 5], work, true),
                1,
                "a person has scaled it"
            );
        }
    }
}
