//! Runs one history: chooses what happens next, until nothing is left to happen.

use std::sync::Arc;

use flotilla_client::Subject;
use flotilla_runtime::{
    Answer, Cause, Controller, Failure, Load, Object, Outcome, Read, Site, TaskId, Write,
};
use jiff::{SignedDuration, Timestamp};

use crate::data::Worths;
use crate::history::{Action, CLUSTERS, History, Setup, Weights};
use crate::process::{Move, Process, Request};
use crate::rollouts::Ledger;
use crate::safety::Permits;
use crate::server::{Cascade, Servers};
use crate::{Sabotage, kinds};

/// Far more than any history needs to settle.
const PATIENCE: u32 = 30_000;
/// Longer than every hold and every window.
const HORIZON: SignedDuration = SignedDuration::from_mins(12);
/// A rollout may need a good image, a resumption and an approval, and no more.
const NUDGES: usize = 3;
/// The controllers that no copy depends on are left out of most histories, for speed.
const ESSENTIAL: [&str; 8] = [
    "detector",
    "policy-watches",
    "scheduler",
    "binding",
    "brake",
    "execution",
    "inventory",
    "status",
];

pub(crate) struct World {
    pub(crate) setup: Setup,
    pub(crate) sabotage: Sabotage,
    pub(crate) servers: Servers,
    pub(crate) processes: Vec<Process>,
    pub(crate) permits: Permits,
    pub(crate) ledger: Ledger,
    pub(crate) weights: Weights,
    /// The pods that are really ready in each cluster.
    pub(crate) pods: [i64; 3],
    pub(crate) is_full: [bool; 3],
    pub(crate) is_down: [bool; 3],
    /// A gateway before the member answers every request with a page of its own.
    pub(crate) is_garbled: [bool; 3],
    pub(crate) is_lossy: bool,
    pub(crate) worths: Worths,
    /// How many claims each copy uses.
    pub(crate) claims_used: [usize; 3],
    pub(crate) trace: Option<Vec<String>>,
    rng: fastrand::Rng,
    writes: u32,
}

impl World {
    pub(crate) fn new(history: &History, sabotage: Sabotage, is_traced: bool) -> Self {
        Self {
            setup: history.setup,
            sabotage,
            servers: Servers::new(Timestamp::constant(1_800_000_000, 0)),
            processes: Vec::new(),
            permits: Permits::default(),
            ledger: Ledger::default(),
            weights: history.setup.weights,
            pods: [0; 3],
            is_full: [false; 3],
            is_down: [false; 3],
            is_garbled: [false; 3],
            is_lossy: false,
            worths: Worths::default(),
            claims_used: [0; 3],
            trace: is_traced.then(Vec::new),
            rng: fastrand::Rng::with_seed(0),
            writes: 0,
        }
    }

    pub(crate) fn live(&mut self, history: &History) -> Result<(), String> {
        self.install();
        self.act(Action::Place(self.setup.weights));
        self.act(Action::Recreate(Cascade::Background));
        self.restart_all();
        self.settle()?;
        if self.unblock_rollout() {
            self.settle()?;
        }
        self.check_convergence()?;
        self.permits = Permits::new(self.pods.iter().sum(), &self.setup);
        self.ledger = Ledger::default();
        self.is_full = [self.sabotage == Sabotage::FalseHealth; 3];
        self.trace.iter_mut().for_each(Vec::clear);

        for scene in &history.scenes {
            (self.rng, self.is_lossy) =
                (fastrand::Rng::with_seed(scene.seed.into()), scene.is_lossy);
            self.write_data();
            self.act(scene.action);
            self.check_stages()?;
            for _ in 0..scene.steps {
                if !self.step()? {
                    break;
                }
            }
        }
        self.end_faults();
        self.settle()?;
        self.release_moves()?;
        for _ in 0..NUDGES {
            if self.unblock_rollout() {
                self.settle()?;
            }
        }
        self.check_convergence()?;
        self.check_rollout_convergence()?;
        self.check_names()?;

        self.note(|| "one more round".to_owned());
        let writes = self.writes;
        if history
            .scenes
            .iter()
            .any(|scene| scene.action == Action::Crash)
        {
            self.restart_all();
        } else {
            self.processes.iter_mut().for_each(Process::sweep);
        }
        self.settle()?;
        if self.writes == writes {
            Ok(())
        } else {
            Err("one more round wrote something".to_owned())
        }
    }

    pub(crate) fn settle(&mut self) -> Result<(), String> {
        let horizon = self.servers.now + HORIZON;
        for _ in 0..PATIENCE {
            if !self.step()? {
                match self
                    .processes
                    .iter()
                    .filter_map(Process::next_timer)
                    .min()
                    .filter(|due| *due < horizon)
                {
                    Some(due) => self.servers.now = due,
                    None => return Ok(()),
                }
            }
        }
        Err("stuck: it never comes to rest".to_owned())
    }

    /// Makes one thing happen, if anything can.
    fn step(&mut self) -> Result<bool, String> {
        let mut moves = Vec::new();
        let is_cut_off = [0, 1, 2].map(|it| self.is_down[it] || self.is_garbled[it]);
        for (index, process) in self.processes.iter_mut().enumerate() {
            process.moves(
                &self.servers,
                |feed| is_up(is_cut_off, &feed.site),
                |next| moves.push((index, next)),
            );
        }
        if moves.is_empty() || self.rng.u8(..8) == 0 {
            let chores = self.chores();
            if let Some(chore) = self.rng.choice(chores) {
                self.do_chore(chore);
                self.check_stages()?;
                return Ok(true);
            }
        }
        let Some((index, next)) = self.rng.choice(moves) else {
            return Ok(false);
        };
        match next {
            Move::Deliver(feed) => {
                self.processes[index].deliver(feed, &self.servers, self.sabotage)
            }
            Move::Plan(task) => {
                let load = match self.rng.u8(..8) {
                    0 => Load::Crowded,
                    1 => Load::Burst,
                    _ => Load::Calm,
                };
                self.processes[index].plan(task, load, self.servers.now);
            }
            Move::Send(task) => {
                let mut processes = std::mem::take(&mut self.processes);
                let sent = self.send(&mut processes[index], task);
                self.processes = processes;
                sent?;
                self.check_stages()?;
            }
        }
        Ok(true)
    }

    fn send(&mut self, process: &mut Process, task: TaskId) -> Result<(), String> {
        let (request, round, store) = process.take_request(task, &mut self.rng);
        let luck = if self.is_lossy {
            self.rng.u8(..20)
        } else {
            u8::MAX
        };
        let (arrives, is_answered) = (luck != 0, luck > 1);
        let lost = || Failure::new(Cause::Unreachable, "lost");
        match request {
            Request::Read(read) => {
                let answer = self
                    .read(&read)
                    .filter(|_| is_answered)
                    .unwrap_or_else(|| Err(lost()));
                round.answer(read, answer);
            }
            Request::Write(write) => {
                let result = if !is_up(self.is_garbled, &write.target.site) {
                    Err(self.gateway_page(Subject::Object(&write.target)))
                } else if arrives && is_up(self.is_down, &write.target.site) {
                    self.write(&write)?
                } else {
                    Err(lost())
                };
                self.note(|| describe(round.controller(), &write, &result, is_answered));
                round.record(
                    store,
                    Outcome {
                        write: *write,
                        result: if is_answered { result } else { Err(lost()) },
                    },
                );
            }
        }
        Ok(())
    }

    /// `None` if the server is down.
    fn read(&self, read: &Read) -> Option<Answer> {
        let parse = |kind, json: &str| Object::whole(kind, json).map(Arc::new);
        if !is_up(self.is_garbled, read.site()) {
            return Some(Err(self.gateway_page(match read {
                Read::Get(target) => Subject::Object(target),
                Read::List { kind, .. } => Subject::Kind(kind),
                Read::Select(selection) => Subject::Kind(&selection.kind),
            })));
        }
        is_up(self.is_down, read.site()).then(|| match read {
            Read::Get(target) => Ok(vec![parse(
                &target.kind,
                &self.servers.stored(target)?.json,
            )?]),
            // The model has no pods or events.
            Read::Select(_) => Ok(Vec::new()),
            Read::List { kind, .. }
                if self.sabotage == Sabotage::HiddenClaims && *kind == *kinds::CLAIM =>
            {
                Ok(Vec::new())
            }
            Read::List { site, kind, .. } => (self.servers.list(site, kind))
                .map(|(_, stored)| parse(kind, &stored.json))
                .collect(),
        })
    }

    fn gateway_page(&self, subject: Subject<'_>) -> Failure {
        match self.sabotage {
            Sabotage::BelievedGateway => Failure::new(Cause::NotFound, "404"),
            _ => Failure::from_response(404, None, b"<html>404 Not Found</html>", subject),
        }
    }

    fn write(&mut self, write: &Write) -> Result<Result<Option<Arc<Object>>, Failure>, String> {
        self.writes += 1;
        self.check_write(write)
            .inspect_err(|_| self.note(|| describe("next", write, &Ok(None), true)))?;
        let (pods, response) = (
            self.pods,
            self.servers.perform(&write.target, &write.action),
        );
        self.stop_pods();
        self.note_reprieve(write);
        self.sabotage_after(write);
        let member =
            (0..CLUSTERS.len()).find(|it| write.target == kinds::deployment(kinds::member(*it)));
        (member.map_or(Ok(()), |cluster| self.tend_claims(cluster)))
            .and_then(|()| self.check_effect(write, pods))
            .inspect_err(|_| self.note(|| describe("next", write, &Ok(None), true)))?;
        Ok(response.and_then(|stored| {
            stored
                .map(|stored| Object::whole(&write.target.kind, &stored.json).map(Arc::new))
                .transpose()
        }))
    }

    fn controllers(&self) -> Vec<Vec<Arc<dyn Controller>>> {
        let mut roles = vec![
            flotilla_detector::controllers(Default::default()),
            flotilla_scheduler::controllers(),
            flotilla_binding::controllers(Default::default()),
            flotilla_execution::controllers(),
            flotilla_status::controllers(),
        ];
        let is_essential = |name| ESSENTIAL.contains(&name);
        roles
            .iter_mut()
            .for_each(|role| role.retain(|it| self.setup.is_complete || is_essential(it.name())));
        if self.setup.is_split {
            roles
        } else {
            vec![roles.concat()]
        }
    }

    fn restart_all(&mut self) {
        self.processes = self
            .controllers()
            .into_iter()
            .map(|it| Process::start(it, self.servers.now))
            .collect();
    }

    pub(crate) fn restart_one(&mut self) {
        let index = self.rng.usize(..self.processes.len());
        self.processes[index] =
            Process::start(self.controllers().swap_remove(index), self.servers.now);
    }

    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        let second = self.servers.now.as_second() % 100_000;
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{second:>4}s {}", line()));
        }
    }
}

fn is_up(is_down: [bool; 3], site: &Site) -> bool {
    !matches!(site, Site::Member(name) if CLUSTERS.iter().zip(is_down).any(|(known, is_down)| is_down && *known == &**name))
}

fn describe(
    controller: &str,
    write: &Write,
    result: &Result<Option<Arc<Object>>, Failure>,
    is_answered: bool,
) -> String {
    let object = result
        .as_ref()
        .ok()
        .and_then(|object| object.as_ref()?.value().ok())
        .unwrap_or_default();
    let facts = [
        "/metadata/uid",
        "/metadata/annotations/flotilla.dev~1removal",
        "/spec/replicas",
        "/spec/clusters",
        "/spec/flotilla/template/uid",
        "/spec/flotilla/share",
        "/spec/flotilla/staged/revision",
        "/status/rollout/revision",
        "/status/rollout/summary",
        "/status/flotilla/provenReplicas",
        "/status/manifestStatuses/0/health",
    ];
    let facts = facts
        .iter()
        .filter_map(|pointer| object.pointer(pointer))
        .map(|it| it.as_str().map_or(it.to_string(), str::to_owned));
    let outcome = result.as_ref().err().map_or_else(
        || facts.collect::<Vec<_>>().join(" "),
        |failure| format!("FAILED: {failure}"),
    );
    let lost = if is_answered { "" } else { " (no response)" };
    format!(
        "{controller}: {} {}: {outcome}{lost}",
        write.action.verb(),
        write.target
    )
}
