//! The driver, on a controller that copies one ConfigMap to a member once it is due.

use std::sync::Arc;

use flotilla_api::ObjectId;
use flotilla_model::{Cascade, Model, Process, Request, Step};
use flotilla_runtime::{
    Action, Cause, Controller, Failure, Feed, Kind, Memo, Plan, Site, Target, TaskId, Unknown,
    View, Write,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

struct Copier;

fn at(site: Site) -> Target {
    let kind = Kind::new("v1", "ConfigMap", "configmaps", true);
    Target::new(site, &kind, "default", "a")
}

fn copy() -> Target {
    at(Site::member("east"))
}

impl Controller for Copier {
    fn name(&self) -> &'static str {
        "copier"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![Feed::hub(&copy().kind)]
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let originals = Feed::hub(&copy().kind);
        let original = view.object(&originals, &key.namespace, &key.name)?;
        let Some(original) = original.filter(|it| it.name() == "a") else {
            return Ok(Plan::gone());
        };
        let data = original.value()?["data"].take();
        let due: Timestamp = serde_json::from_value(data["due"].clone()).expect("a time");
        let mut plan = Plan::idle();
        if view.now() < due {
            plan.recheck_at(due);
            return Ok(plan);
        }
        let copies = Feed {
            site: copy().site,
            ..originals
        };
        let found = view.object(&copies, &key.namespace, &key.name)?;
        if found.is_none() {
            let body = json!({"data": {"at": view.now()}});
            plan.writes.push(Write::new(copy(), Action::Apply(body)));
        }
        Ok(plan)
    }
}

fn start(delay: SignedDuration) -> (Model, Process) {
    let mut model = Model::default();
    let data = json!({"due": model.now + delay});
    (model.create(&at(Site::Hub), json!({"data": data}))).expect("its name is free");
    let process = Process::start(vec![Arc::new(Copier)], &model);
    (model, process)
}

fn copied_at(model: &Model) -> Option<Value> {
    Some(model.get(&copy())?["data"]["at"].clone())
}

/// Takes the first step that there is, until a write is on its way.
fn until_a_write(process: &mut Process, model: &Model) -> (TaskId, Write) {
    loop {
        let step = process.steps(model, |_| true).next();
        match step.expect("there is a write to come") {
            Step::Deliver(watch) => process.deliver(watch, model),
            Step::Plan(task) => process.plan(task, None, model.now),
            Step::Send(task) => match process.take_request(task, |_| 0) {
                Some(Request::Write(write)) => return (task, *write),
                _ => panic!("it makes no live read"),
            },
        }
    }
}

#[test]
fn a_timer_fires_at_its_time_however_far_off() {
    let year = SignedDuration::from_hours(365 * 24);
    let (mut model, mut process) = start(year);
    let began = model.now;
    process.run(&mut model).unwrap();
    assert_eq!((copied_at(&model), model.now), (None, began));
    process.run_for(&mut model, year * 2).unwrap();
    assert_eq!(copied_at(&model), Some(json!(began + year)));
    assert_eq!(model.now, began + year * 2);
}

#[test]
fn a_deletion_and_a_restore_both_reach_the_caches() {
    let (mut model, mut process) = start(SignedDuration::ZERO);
    let backup = model.backup(&copy().site);
    process.run(&mut model).unwrap();
    model.delete(&copy(), Cascade::Background);
    process.run(&mut model).unwrap();
    model.restore(&backup);
    assert_eq!(copied_at(&model), None);
    process.run(&mut model).unwrap();
    let at = copy();
    assert_eq!(model.history(&at).filter(|it| !it.is_deletion).count(), 3);
}

#[test]
fn a_lost_write_is_tried_again_after_the_queues_backoff() {
    let (mut model, mut process) = start(SignedDuration::ZERO);
    let (task, write) = until_a_write(&mut process, &model);
    process.record(task, write, Err(Failure::new(Cause::Unreachable, "lost")));
    process.run(&mut model).unwrap();
    assert_eq!(copied_at(&model), None);
    let retry = process.next_timer().unwrap();
    process
        .run_for(&mut model, SignedDuration::from_secs(1))
        .unwrap();
    assert_eq!(copied_at(&model), Some(json!(retry)));
}

#[test]
fn a_crash_loses_the_write_that_was_on_its_way_and_not_the_work() {
    let (mut model, mut process) = start(SignedDuration::ZERO);
    until_a_write(&mut process, &model);
    process.crash(&model);
    assert_eq!(copied_at(&model), None);
    process.run(&mut model).unwrap();
    assert_eq!(copied_at(&model), Some(json!(model.now)));
}

/// Asks a hundred members, each only once the last has answered, and then writes.
struct Surveyor;

impl Controller for Surveyor {
    fn name(&self) -> &'static str {
        "surveyor"
    }

    fn sources(&self) -> Vec<Feed> {
        Copier.sources()
    }

    fn plan(&self, _: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        for number in 0..100 {
            view.live(&at(Site::member(&format!("member{number}"))))?;
        }
        let body = json!({"data": {"at": view.now()}});
        let write = Write::new(copy(), Action::Apply(body));
        Ok(Plan::of(view.outcomes().is_empty().then_some(write)))
    }
}

#[test]
fn a_chain_of_live_reads_may_be_as_long_as_the_fleet() {
    let (mut model, _) = start(SignedDuration::ZERO);
    let mut process = Process::start(vec![Arc::new(Surveyor)], &model);
    process.run(&mut model).unwrap();
    assert_eq!(copied_at(&model), Some(json!(model.now)));
    assert_eq!(process.next_timer(), None);
}
