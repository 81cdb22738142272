use std::cell::RefCell;
use std::ops::Range;

use flotilla_api::{
    Claim, Decision, DecisionFailure, PolicyRef, PropagationPolicy, ResourceBinding,
    ScheduleFailure, keys,
};
use flotilla_model::Model;
use flotilla_runtime::{Action, Target};
use flotilla_scheduler::{Queue, Scheduler};
use serde_json::{Value, json};

use super::*;
use crate::tests::{HOME, brakes, edit, placed, settle, stored, work};

#[test]
fn the_brake_holds_more_than_twenty_five_and_more_than_half_counting_recent_removals() {
    let cases = [
        (25, 25, 0, Brake::Cleared),
        (26, 26, 0, Brake::Held),
        (26, 52, 0, Brake::Cleared),
        (26, 51, 0, Brake::Held),
        (6, 10, 20, Brake::Held),
        (6, 40, 20, Brake::Cleared),
    ];
    for (leaving, copies, recent, expected) in cases {
        let (mut hub, cluster) = (placed(), Target::hub::<Cluster>("", "a"));
        let (model, now) = (hub.remove(&work()).unwrap(), hub.now);
        let mark = json!({"reason": "NoLongerPlaced", "templateUid": "first", "since": now, "brake": "Counting"});
        for index in 0..copies {
            let mut work = model.clone();
            let annotations = json!({keys::REMOVAL: if index < leaving { mark.to_string() } else { String::new() }});
            work["metadata"] =
                json!({"namespace": HOME, "name": format!("w{index}"), "annotations": annotations});
            hub.put(work);
        }
        edit(
            &mut hub,
            &cluster,
            json!({"status": {"flotilla": {"removals": [{"at": now, "count": recent}]}}}),
        );
        hub.now += SignedDuration::from_secs(5);
        let _ = settle(&mut hub, brakes, &cluster.id());
        let found = stored(&hub, &Target::hub::<Work>(HOME, "w0"))
            .removal()
            .unwrap()
            .brake;
        assert_eq!(found, expected, "{leaving} of {copies}, after {recent}");
    }
}

/// Cluster `a`, in which the policy `shop/all` has 40 ConfigMaps, and from which some have left.
struct Shop {
    hub: Model,
    memo: RefCell<Memo>,
}

const MAPS: usize = 40;
const GONE_AHEAD: usize = 10;

fn by_label(value: &str) -> Value {
    json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"env": value}}}})
}

fn policy(name: &str, spec: Value) -> Value {
    let mut policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}], "placement": by_label("prod")},
    });
    json_patch::merge(&mut policy["spec"], &spec);
    policy
}

fn typo() -> Value {
    json!({"placement": by_label("prdo")})
}

fn cluster() -> Target {
    Target::hub::<Cluster>("", "a")
}

fn binding(index: usize) -> Target {
    Target::hub::<ResourceBinding>("shop", &format!("m{index}"))
}

impl Shop {
    fn new() -> Self {
        Self::of("v1", "ConfigMap")
    }

    fn of(api_version: &str, kind: &str) -> Self {
        let mut hub = placed();
        let model = hub.remove(&work()).unwrap();
        edit(
            &mut hub,
            &cluster(),
            json!({"metadata": {"labels": {"env": "prod"}}}),
        );
        hub.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
        hub.put(policy("all", json!({})));
        let mark = json!({"reason": "NoLongerPlaced", "templateUid": "", "since": hub.now, "brake": "Counting"});
        let mut shop = Self {
            hub,
            memo: RefCell::default(),
        };
        for index in 0..MAPS {
            let (name, has_left) = (format!("m{index}"), index < GONE_AHEAD);
            let metadata = json!({"namespace": "shop", "name": name});
            let resource = json!({"apiVersion": api_version, "kind": kind, "namespace": "shop", "name": name, "uid": format!("uid-{name}")});
            let mut work = model.clone();
            let annotations =
                json!({keys::REMOVAL: if has_left { mark.to_string() } else { String::new() }});
            work["metadata"] = json!({"namespace": HOME, "name": name, "annotations": annotations});
            json_patch::merge(&mut work["spec"]["flotilla"]["template"], &resource);
            let clusters = json!([{"name": if has_left { "b" } else { "a" }}]);
            shop.hub.put(work);
            shop.hub
                .put(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
            shop.hub.put(json!({
                "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": metadata,
                "spec": {"resource": resource, "placement": by_label("prod"), "clusters": clusters},
            }));
        }
        shop.claim(0..MAPS, "all");
        shop.decide(0..MAPS, None);
        shop
    }

    fn rebind(&mut self, index: usize, change: impl Fn(&mut ResourceBinding)) {
        let stored = self.hub.get(&binding(index)).cloned().unwrap();
        let mut binding = serde_json::from_value(stored).unwrap();
        change(&mut binding);
        self.hub.put(serde_json::to_value(binding).unwrap());
    }

    fn claim(&mut self, which: Range<usize>, name: &str) {
        let claim = Claim {
            policy: PolicyRef {
                namespace: "shop".into(),
                name: name.into(),
            },
            uid: format!("uid-{name}").as_str().into(),
        };
        which.for_each(|index| self.rebind(index, |it| claim.write(&mut it.metadata)));
    }

    /// Records on bindings that they have been scheduled as they are.
    fn decide(&mut self, which: Range<usize>, failure: Option<DecisionFailure>) {
        for index in which {
            self.rebind(index, |binding| {
                binding.set_decision(Some(&Decision {
                    inputs: binding.spec.scheduling_inputs(),
                    failure: failure.clone(),
                    ..Decision::default()
                }))
            });
        }
    }

    /// Changes the spec of the bindings whose copies have not left.
    fn edit_the_rest(&mut self, spec: Value) {
        for index in GONE_AHEAD..MAPS {
            edit(&mut self.hub, &binding(index), json!({"spec": spec}));
        }
    }

    /// Has one copy need those after the first that stays, and nothing else place them.
    fn make_dependencies_of(&mut self, parent: usize) {
        let sends = json!({"propagateDeps": true});
        self.hub.put(policy("all", sends.clone()));
        self.edit_the_rest(sends);
        let needs = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "labelSelector": {}}]);
        let required = (GONE_AHEAD + 1..MAPS).map(|index| (index, json!({"role": "Required"})));
        for (index, origin) in required.chain([(parent, json!({"needs": needs}))]) {
            let work = Target::hub::<Work>(HOME, &format!("m{index}"));
            edit(&mut self.hub, &work, json!({"spec": {"flotilla": origin}}));
        }
    }

    fn relabel_the_cluster(&mut self) {
        edit(
            &mut self.hub,
            &cluster(),
            json!({"metadata": {"labels": {"env": "prdo"}}}),
        );
    }

    /// What the brake makes of the first removal, some seconds on.
    fn after(&mut self, seconds: i64) -> Brake {
        self.hub.now += SignedDuration::from_secs(seconds);
        let look =
            |view: View<'_>| brakes().plan(&cluster().id(), view, &mut self.memo.borrow_mut());
        let plan = self.hub.look(look).unwrap();
        for write in &plan.writes {
            if let Action::Patch(change) = &write.action {
                edit(&mut self.hub, &write.target, change.clone());
            }
        }
        let brake = stored(&self.hub, &Target::hub::<Work>(HOME, "m0"))
            .removal()
            .unwrap()
            .brake;
        assert_eq!(plan.recheck.is_some(), brake == Brake::Counting);
        brake
    }
}

type Situation = (&'static str, fn(&mut Shop));

#[test]
fn the_first_removals_wait_wherever_the_rest_of_an_edit_has_got_to() {
    let situations: [Situation; 11] = [
        ("the detector is behind", |shop| {
            shop.hub.put(policy("all", typo()));
        }),
        ("the scheduler is behind", |shop| {
            shop.hub.put(policy("all", typo()));
            shop.edit_the_rest(typo());
        }),
        ("the gate is behind", |shop| {
            shop.edit_the_rest(json!({"clusters": [{"name": "b"}]}));
        }),
        ("the cluster has lost its label", Shop::relabel_the_cluster),
        ("the cluster shuts the namespace out", |shop| {
            let limit = json!({"metadata": {"annotations": {keys::NAMESPACES: "team=other"}}});
            edit(&mut shop.hub, &cluster(), limit);
        }),
        ("another policy has replaced theirs", |shop| {
            shop.hub
                .remove(&Target::hub::<PropagationPolicy>("shop", "all"));
            shop.hub.put(policy("new", typo()));
            shop.claim(0..GONE_AHEAD, "new");
        }),
        ("another policy preempts theirs", |shop| {
            let named = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": format!("m{index}")});
            let selectors: Vec<_> = (0..MAPS).map(named).collect();
            let spec = json!({"resourceSelectors": selectors, "priority": 1, "preemption": "Always", "placement": by_label("prdo")});
            shop.hub.put(policy("new", spec));
            shop.claim(0..GONE_AHEAD, "new");
        }),
        ("their policy was created again", |shop| {
            let mut again = policy("all", typo());
            again["metadata"]["uid"] = "again".into();
            shop.hub.put(again);
        }),
        ("the cluster has left the term in use", |shop| {
            let mut primary = by_label("prod")["clusterAffinity"].take();
            primary["affinityName"] = "".into();
            let terms = json!([primary, {"affinityName": "backup"}]);
            let spec = json!({"placement": {"clusterAffinity": null, "clusterAffinities": terms}});
            shop.hub.put(policy("all", spec.clone()));
            shop.edit_the_rest(spec);
            shop.decide(0..MAPS, None);
            shop.relabel_the_cluster();
        }),
        ("what they depend on has yet to follow", |shop| {
            shop.make_dependencies_of(0);
        }),
        ("dependencies are no longer sent", |shop| {
            shop.make_dependencies_of(GONE_AHEAD);
            shop.hub.put(policy("all", json!({})));
        }),
    ];
    for (situation, bring_about) in situations {
        let mut shop = Shop::new();
        bring_about(&mut shop);
        let seen = [5, 60, 55, 5].map(|seconds| shop.after(seconds));
        let expected = [
            Brake::Counting,
            Brake::Counting,
            Brake::Counting,
            Brake::Held,
        ];
        assert_eq!(seen, expected, "{situation}");
    }
}

#[test]
fn copies_that_will_stay_hold_up_no_removal() {
    let situations: [Situation; 9] = [
        ("all is settled", |_| {}),
        ("their policy is lazy", |shop| {
            let spec = json!({"placement": by_label("prdo"), "activationPreference": "Lazy"});
            shop.hub.put(policy("all", spec));
        }),
        ("their policy is gone", |shop| {
            shop.hub
                .remove(&Target::hub::<PropagationPolicy>("shop", "all"));
        }),
        ("another policy matches them and cannot preempt", |shop| {
            shop.hub.put(policy("new", typo()));
            shop.claim(0..GONE_AHEAD, "new");
        }),
        ("they have nowhere to go", |shop| {
            shop.relabel_the_cluster();
            let (reason, message) = (ScheduleFailure::NoClusterFit, String::new());
            shop.decide(0..MAPS, Some(DecisionFailure { reason, message }));
        }),
        ("their scheduling is suspended", |shop| {
            shop.relabel_the_cluster();
            shop.edit_the_rest(json!({"suspension": {"scheduling": true}}));
        }),
        ("one that stays needs them", |shop| {
            shop.make_dependencies_of(GONE_AHEAD);
        }),
        ("their policy waits for an override", |shop| {
            shop.hub.put(policy("all", typo()));
            let waiting = json!({"type": "Waiting", "status": "True", "reason": "DependentOverrideMissing", "message": "", "lastTransitionTime": shop.hub.now});
            for index in 0..MAPS {
                edit(
                    &mut shop.hub,
                    &binding(index),
                    json!({"status": {"conditions": [waiting]}}),
                );
            }
        }),
        ("too few may follow to trip it", |shop| {
            for index in GONE_AHEAD..25 {
                shop.rebind(index, |it| it.set_decision(None));
            }
        }),
    ];
    for (situation, bring_about) in situations {
        let mut shop = Shop::new();
        bring_about(&mut shop);
        assert_eq!(shop.after(5), Brake::Cleared, "{situation}");
    }
}

#[test]
fn jobs_and_pods_may_follow_until_they_have_finished() {
    let (job, pod) = (("batch/v1", "Job"), ("v1", "Pod"));
    let complete = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    for ((api_version, kind), status, expected) in [
        (job, json!({"active": 1}), Brake::Counting),
        (job, complete, Brake::Cleared),
        (pod, json!({"phase": "Running"}), Brake::Counting),
        (pod, json!({"phase": "Succeeded"}), Brake::Cleared),
    ] {
        let mut shop = Shop::of(api_version, kind);
        let mut other = shop.hub.get(&cluster()).cloned().unwrap();
        other["metadata"] = json!({"name": "b", "labels": {"env": "prod"}});
        other["status"]["apiEnablements"] =
            json!([{"groupVersion": api_version, "resources": [{"name": "", "kind": kind}]}]);
        shop.hub.put(other);
        shop.relabel_the_cluster();
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": kind, "resource": "", "name": ""});
        let reported = json!([{"identifier": identifier, "health": "Healthy", "status": status}]);
        for index in GONE_AHEAD..MAPS {
            let work = Target::hub::<Work>(HOME, &format!("m{index}"));
            let report = json!({"templateUid": format!("uid-m{index}")});
            let change = json!({"status": {"manifestStatuses": reported, "flotilla": report}});
            edit(&mut shop.hub, &work, change);
            let scheduler = Scheduler::new(Queue::Parallel);
            shop.hub.settle(scheduler, &binding(index).id()).unwrap();
        }
        assert_eq!(shop.after(5), expected, "a {kind} with {status}");
    }
}

#[test]
fn a_slow_edit_that_takes_nothing_away_delays_a_removal_and_does_not_hold_it() {
    let mut shop = Shop::new();
    (GONE_AHEAD..MAPS).for_each(|index| shop.rebind(index, |it| it.set_decision(None)));
    for index in GONE_AHEAD..GONE_AHEAD + 3 {
        assert_eq!(shop.after(100), Brake::Counting);
        shop.decide(index..index + 1, None);
    }
    shop.decide(0..MAPS, None);
    assert_eq!(shop.after(5), Brake::Cleared);
}
