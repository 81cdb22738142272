//! A fleet with its processes: makes one thing happen at a time, and has it checked.

use flotilla_api::ResourceBinding;
use flotilla_client::Subject;
use flotilla_model::{Cascade, Request, Response, Step};
use flotilla_runtime::{Action as Verb, Load, Site, TaskId, Write};
use jiff::SignedDuration;

use crate::checks::data::Data;
use crate::checks::neighbours::Neighbours;
use crate::checks::safety::Permits;
use crate::checks::stages::Progress;
use crate::fleet::Fleet;
use crate::history::{Action, RolloutAction};
use crate::kubernetes::{chores, do_chore, follow_copy};
use crate::network::{self, Route, route};
use crate::objects::cluster_at;
use crate::processes::{self, Running};
use crate::sabotage::Sabotage;
use crate::tampering::undo_part_of;
use crate::user;

/// Far more than any history needs to settle.
const MOST_STEPS: u32 = 30_000;
/// Longer than every hold and every window.
const HORIZON: SignedDuration = SignedDuration::from_mins(12);

pub(crate) struct World {
    pub(crate) fleet: Fleet,
    pub(crate) processes: Vec<Running>,
    pub(crate) permits: Permits,
    pub(crate) data: Data,
    neighbours: Neighbours,
    progress: Progress,
    /// No copy in these clusters may be written to: they have seen more than the restored hub.
    pub(crate) is_ahead: [bool; 3],
    pub(crate) is_lossy: bool,
    pub(crate) rng: fastrand::Rng,
    pub(crate) writes: u32,
}

impl World {
    pub(crate) fn new(fleet: Fleet) -> Self {
        Self {
            processes: processes::start(&fleet),
            permits: Permits::new(&fleet),
            data: Data::default(),
            neighbours: Neighbours::default(),
            progress: Progress::default(),
            is_ahead: [false; 3],
            is_lossy: false,
            rng: fastrand::Rng::with_seed(0),
            writes: 0,
            fleet,
        }
    }

    pub(crate) fn act(&mut self, action: Action) -> Result<(), String> {
        if action == Action::Rollout(RolloutAction::BadSuccessor) {
            self.act(Action::Recreate(Cascade::Background))?;
            return self.act(Action::Rollout(RolloutAction::BadImage));
        }
        let fleet = &mut self.fleet;
        fleet.note(|| format!("USER: {action:?}"));
        self.permits.grant(action, fleet);
        self.data.give_up(action, fleet);
        self.neighbours.grant(action);
        user::act(fleet, action);
        if fleet.setup.stages.is_some() {
            self.progress.note(action, fleet);
        }
        match action {
            Action::Crash => {
                let index = self.rng.usize(..self.processes.len());
                self.processes[index].process.crash(&fleet.model);
            }
            Action::ExpireWatches => {
                (self.processes.iter_mut()).for_each(|it| it.process.expire_watches(|_| true));
            }
            Action::DeleteCopy(cluster) => drop(follow_copy(fleet, cluster)),
            _ => {}
        }
        self.progress.check(fleet)
    }

    /// Runs until nothing is left to happen, and lets the clock run on to each timer.
    pub(crate) fn settle(&mut self) -> Result<(), String> {
        self.run_for(HORIZON)
    }

    pub(crate) fn run_for(&mut self, time: SignedDuration) -> Result<(), String> {
        let end = self.fleet.model.now + time;
        for _ in 0..MOST_STEPS {
            if !self.step()? {
                let timers = self
                    .processes
                    .iter()
                    .filter_map(|it| it.process.next_timer());
                match timers.min().filter(|due| *due < end) {
                    Some(due) => self.fleet.model.now = due,
                    None => return Ok(()),
                }
            }
        }
        Err("stuck: it never comes to rest".to_owned())
    }

    /// Makes one thing happen, if anything can.
    pub(crate) fn step(&mut self) -> Result<bool, String> {
        let (fleet, mut steps) = (&mut self.fleet, Vec::new());
        for (index, Running { process, agent }) in self.processes.iter_mut().enumerate() {
            if fleet.sabotage == Sabotage::DeafToBindings {
                let is_a_binding = |kind: &flotilla_runtime::Kind| kind.is::<ResourceBinding>();
                process.lose_events(&fleet.model, |it| {
                    it.is_deletion && is_a_binding(&it.target.kind)
                });
            }
            let is_reachable = |site: &Site| route(&fleet.members, *agent, site) == Route::Open;
            steps.extend(
                process
                    .steps(&fleet.model, is_reachable)
                    .map(|step| (index, step)),
            );
        }
        if (steps.is_empty() || self.rng.u8(..8) == 0)
            && let Some(chore) = self.rng.choice(chores(fleet))
        {
            do_chore(fleet, chore);
            return self.progress.check(fleet).map(|()| true);
        }
        let Some((index, step)) = self.rng.choice(steps) else {
            return Ok(false);
        };
        let process = &mut self.processes[index].process;
        match step {
            Step::Deliver(watch) => process.deliver(watch, &fleet.model),
            Step::Plan(task) => {
                let load = (self.rng.u8(..6) == 0).then_some(Load::Burst);
                process.plan(task, load, fleet.model.now);
            }
            Step::Send(task) => self.send(index, task)?,
        }
        Ok(true)
    }

    fn send(&mut self, index: usize, task: TaskId) -> Result<(), String> {
        let Running { process, agent } = &mut self.processes[index];
        let luck = if self.is_lossy {
            self.rng.u8(..20)
        } else {
            u8::MAX
        };
        let (arrives, is_answered) = (luck > 0, luck > 1);
        let (members, agent) = (self.fleet.members, *agent);
        let route = |site: &Site| {
            if arrives {
                route(&members, agent, site)
            } else {
                Route::Cut
            }
        };
        match process.take_request(task, |count| self.rng.usize(..count)) {
            None => {}
            Some(Request::Read(read)) => {
                let route = if is_answered {
                    route(read.site())
                } else {
                    Route::Cut
                };
                let answer = network::read(&self.fleet, route, &read);
                process.answer(task, read, answer);
            }
            Some(Request::Write(write)) => {
                let controller = process.controller(task).unwrap_or_default();
                let response = match route(&write.target.site) {
                    Route::Cut => Err(network::lost()),
                    Route::Intercepted => Err(network::gateway_page(
                        &self.fleet,
                        Subject::Object(&write.target),
                    )),
                    Route::Open => self.write(&write, agent).inspect_err(|_| {
                        self.fleet.note(|| {
                            format!("{controller}: {}", network::describe(&write, &Ok(None)))
                        });
                    })?,
                };
                let lost = if is_answered { "" } else { " (no response)" };
                self.fleet.note(|| {
                    format!(
                        "{controller}: {}{lost}",
                        network::describe(&write, &response)
                    )
                });
                let response = if is_answered {
                    response
                } else {
                    Err(network::lost())
                };
                let process = &mut self.processes[index].process;
                match self.rng.u8(..4) {
                    0 => process.record_later(task, *write, response),
                    _ => process.record(task, *write, response),
                }
                self.progress.check(&self.fleet)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, write: &Write, agent: Option<usize>) -> Result<Response, String> {
        let (fleet, target) = (&mut self.fleet, &write.target);
        self.writes += 1;
        if let Some(cluster) = cluster_at(&target.site) {
            if agent != fleet.setup.pull.filter(|it| *it == cluster) {
                return Err(format!("the wrong process wrote {target}"));
            }
            if self.is_ahead[cluster]
                && !matches!(write.action, Verb::DryRun(_) | Verb::DryRunCreate(_))
                && fleet.objects.all().any(|it| it.copies[cluster] == *target)
            {
                return Err(format!("the restored hub wrote {target}"));
            }
            self.permits.before_write(write, fleet)?;
            self.neighbours.before_write(write, fleet)?;
        }
        let pods = fleet.ready_pods();
        let response = fleet.model.perform(target, &write.action);
        undo_part_of(write, fleet);
        if let Some(cluster) = fleet.objects.web.cluster_of_copy(target) {
            let unused = follow_copy(fleet, cluster);
            self.data.check(cluster, unused, fleet)?;
        }
        self.permits.after_write(write, pods, fleet)?;
        Ok(response)
    }
}
