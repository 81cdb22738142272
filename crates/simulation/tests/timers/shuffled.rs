//! Runs the controllers one step at a time, in an order that a seed chooses.
//!
//! No key is swept, and time passes only when nothing else can happen. So a wake-up that is lost,
//! or a wait for one of the long timers, keeps a scenario from its end.

use std::collections::BTreeMap;
use std::ops::Range;

use flotilla_model::{Process, Request, Step};
use jiff::SignedDuration;

use crate::fleet::{self, Fleet};

/// Time for a soak, paced statuses and a few retries after conflicts, and for no hold of 30 s.
const PROMPTLY: SignedDuration = SignedDuration::from_secs(20);
const MOST_STEPS: usize = 20_000;

/// `FLOTILLA_SEEDS` is a count, or a range such as `17..18`.
pub(crate) fn seeds() -> Range<u64> {
    let asked = std::env::var("FLOTILLA_SEEDS").unwrap_or_else(|_| "4".to_owned());
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    first.parse().expect("a number")..end.parse().expect("a number")
}

pub(crate) struct Shuffled {
    pub(crate) fleet: Fleet,
    pub(crate) processes: Vec<Process>,
    seed: u64,
    random: fastrand::Rng,
    /// How eager each watch and each key is. A slow watch lags far behind the others.
    speeds: BTreeMap<String, u32>,
}

impl Shuffled {
    /// Under an even seed all roles share their caches. Under an odd one each has its own.
    pub(crate) fn start(fleet: Fleet, seed: u64) -> Self {
        let mut roles = fleet::controllers();
        if seed.is_multiple_of(2) {
            roles = vec![roles.concat()];
        }
        let start = |role| Process::start(role, &fleet.servers.model);
        let mut shuffled = Self {
            processes: roles.into_iter().map(start).collect(),
            fleet,
            seed,
            random: fastrand::Rng::with_seed(seed),
            speeds: BTreeMap::new(),
        };
        shuffled.come_to_rest();
        shuffled
    }

    /// Does what a user does, after the controllers have taken no steps, a few or many.
    pub(crate) fn act(&mut self, action: impl FnOnce(&mut Fleet)) {
        for _ in 0..self.random.u32(..3).pow(2) * self.random.u32(..20) {
            self.step();
        }
        action(&mut self.fleet);
    }

    #[track_caller]
    pub(crate) fn come_to_rest(&mut self) {
        if (0..MOST_STEPS).all(|_| self.step()) {
            self.fail("the controllers come to rest");
        }
    }

    /// Returns at the first moment at which the condition holds, with work still under way.
    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, holds: impl Fn(&Fleet) -> bool) {
        let deadline = self.fleet.servers.model.now + PROMPTLY;
        for _ in 0..MOST_STEPS {
            if holds(&self.fleet) {
                return self.speeds.clear();
            }
            if !self.step() {
                match self.processes.iter().filter_map(Process::next_timer).min() {
                    Some(due) if due <= deadline => self.fleet.servers.model.now = due,
                    _ => self.fail(what),
                }
            }
        }
        self.fail(&format!("the controllers come to rest before {what}"));
    }

    #[track_caller]
    pub(crate) fn fail(&self, expected: &str) -> ! {
        let model = &self.fleet.servers.model;
        let kinds = ["Deployment", "ConfigMap", "ResourceBinding", "Work"];
        for (at, stored) in model.all().filter(|it| kinds.contains(&it.0.kind.name())) {
            let mut object = stored.value.clone();
            object["metadata"]["managedFields"].take();
            eprintln!("{at}: {object}");
        }
        let timers = Vec::from_iter(self.processes.iter().map(Process::next_timer));
        panic!(
            "seed {}: expected that {expected}. It is {}, and the next timers are {timers:?}",
            self.seed, model.now
        );
    }

    /// False if nothing can happen until time has passed.
    fn step(&mut self) -> bool {
        let (servers, mut steps) = (&mut self.fleet.servers, Vec::new());
        for (at, process) in self.processes.iter_mut().enumerate() {
            let possible = process.steps(&servers.model, |_| true);
            steps.extend(possible.map(|step| (at, step)));
        }
        if steps.is_empty() || self.random.u8(..16) == 0 {
            let version = servers.model.version();
            servers.play_kubernetes();
            if servers.model.version() != version {
                return true;
            }
        }
        let next = steps.into_iter().max_by_key(|step| {
            let speed = self.speeds.entry(format!("{step:?}"));
            let speed = *speed.or_insert_with(|| 4 << self.random.u32(..6));
            self.random.u32(..speed)
        });
        let Some((at, step)) = next else {
            return false;
        };
        let (process, model) = (&mut self.processes[at], &mut servers.model);
        match step {
            Step::Deliver(watch) => process.deliver(watch, model),
            Step::Plan(task) => process.plan(task, None, model.now),
            Step::Send(task) => match process.take_request(task, |all| self.random.usize(..all)) {
                Some(Request::Read(read)) => process.answer(task, read.clone(), model.read(&read)),
                Some(Request::Write(write)) => {
                    let response = model.perform(&write.target, &write.action);
                    match self.random.bool() {
                        true => process.record_later(task, *write, response),
                        false => process.record(task, *write, response),
                    }
                }
                None => unreachable!("only a key with a request sends"),
            },
        }
        true
    }
}
