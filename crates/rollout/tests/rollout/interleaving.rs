//! The `rollout` and `binding` controllers run in any order, and either may be far behind.

use std::ops::Range;
use std::thread;

use flotilla_api::RolloutPhase::{AwaitingApproval, Complete, Paused, Progressing};
use flotilla_api::{Revision, RolloutPhase};
use flotilla_model::{Request, Step};
use flotilla_runtime::Target;
use serde_json::{Value, json};

use super::dependencies::{secret, values, with_a_secret};
use super::hub::{Hub, canary_first, template};
use super::recreation::recreate;

#[test]
fn without_the_rollout_controller_a_change_reaches_no_cluster_and_scaling_is_served() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.restart_with(&["binding"]);
    hub.set_image("v2");
    hub.place(&[("a", 2), ("b", 2), ("c", 2)]);
    hub.expect(Complete, ["v1"; 3]);
    assert_eq!(hub.manifest("b")["spec"]["replicas"], 2);

    // Nor does it when the stages are taken away, until their record has gone.
    hub.set_rollout(Value::Null);
    assert_eq!(hub.image("b"), "v1");
    hub.restart();
    assert_eq!(hub.image("b"), "v2");
}

#[test]
fn a_rollout_waits_to_hear_whether_its_template_adopts_the_copies_that_run() {
    let mut hub = Hub::running(Value::Null);
    hub.edit_binding(json!({"spec": {"flotilla": {"onRecreate": "Adopt"}}}));
    hub.report_all();
    hub.restart_with(&["rollout"]);
    hub.edit_binding(json!({"spec": {"flotilla": {"rollout": canary_first("Halt")}}}));
    recreate(&mut hub, "bad", 0);
    hub.restart();
    hub.expect(Progressing, ["bad", "v1", "v1"]);
}

/// Takes the steps of both controllers, their watches and the members in a random order.
struct Shuffled {
    hub: Hub,
    dice: fastrand::Rng,
    is_approved: bool,
}

impl Shuffled {
    fn step(&mut self) {
        let Hub { model, process } = &mut self.hub;
        let steps: Vec<Step> = process.steps(model, |_| true).collect();
        match steps.get(self.dice.usize(..=steps.len())) {
            Some(Step::Deliver(watch)) => process.deliver(*watch, model),
            Some(Step::Plan(task)) => process.plan(*task, None, model.now),
            Some(Step::Send(task)) => {
                match process
                    .take_request(*task, |n| self.dice.usize(..n))
                    .unwrap()
                {
                    Request::Read(read) => process.answer(*task, read.clone(), model.read(&read)),
                    Request::Write(write) => {
                        let response = model.perform(&write.target, &write.action);
                        process.record(*task, *write, response);
                    }
                }
            }
            None => {
                let mut works = self.hub.works().into_iter();
                if let Some(work) = works.find(|it| it.current_report().is_none()) {
                    self.hub.reply(&Target::of(&work), true, Value::Null);
                } else if steps.is_empty() {
                    let next = self.hub.process.next_timer();
                    self.hub.model.now = next.expect("nothing will wake the rollout");
                }
            }
        }
    }

    /// Goes on until the status answers the template as it is, in this phase.
    fn run_until(&mut self, phase: RolloutPhase) {
        let is_there = |hub: &Hub| {
            let (status, present) = (hub.status(), hub.model.get(&template()).unwrap());
            status.phase == phase && status.template == Revision::of(present)
        };
        while !is_there(&self.hub) {
            self.step();
            let (images, values) = (self.hub.images(), values(&self.hub));
            for cluster in (1..3).filter(|_| !self.is_approved) {
                assert_eq!(images[cluster].as_deref(), Some("v1"));
                assert_eq!(values[cluster], "b2xk");
            }
        }
    }
}

#[test]
fn in_any_order_a_manual_stage_begins_with_its_approval_and_not_before() {
    thread::scope(|scope| {
        for seeds in [0..10, 10..20] {
            let named = thread::Builder::new().name(format!("seeds {seeds:?}"));
            named
                .spawn_scoped(scope, || approve_in_orders(seeds))
                .unwrap();
        }
    });
}

fn approve_in_orders(seeds: Range<u64>) {
    let mut start = with_a_secret();
    let mut rollout = canary_first("Rollback");
    rollout["stages"][0]["soakSeconds"] = 3.into();
    let main = json!({"name": "main", "approval": "Manual", "maxConcurrent": 1});
    rollout["stages"].as_array_mut().expect("a list").push(main);
    start.set_rollout(rollout);
    for seed in seeds {
        println!("seed {seed}");
        let mut it = Shuffled {
            hub: start.clone(),
            dice: fastrand::Rng::with_seed(seed),
            is_approved: false,
        };
        it.hub.edit(&secret(), json!({"data": {"key": "bmV3"}}));
        (0..it.dice.u8(..40)).for_each(|_| it.step());
        it.hub.edit_image("v2");
        it.run_until(AwaitingApproval);
        it.hub.edit_shares(&[("a", 2), ("b", 2), ("c", 2)]);
        it.run_until(AwaitingApproval);

        // An approval that was given for one revision does not let the next through.
        it.hub.edit_requests(|it| it.paused = true);
        it.hub.edit_requests(|it| it.approved.push("main".into()));
        it.run_until(Paused);
        it.hub.edit_image("v3");
        it.run_until(Paused);
        it.hub.edit_requests(|it| it.paused = false);
        it.run_until(AwaitingApproval);

        it.hub.edit_requests(|it| it.approved.push("main".into()));
        it.is_approved = true;
        it.run_until(Complete);
        it.hub.expect(Complete, ["v3"; 3]);
    }
}
