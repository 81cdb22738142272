//! One controller process on the model: the runtime's own caches, queue and rounds, with the
//! model's clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::ObjectId;
use flotilla_runtime::{
    self as runtime, Answer, Controller, Kind, Load, Outcome, Queue, Read, Rest, Round, Site,
    Store, TaskId, Write,
};
use jiff::{SignedDuration, Timestamp};

use crate::servers::{Change, Model, Response};
use crate::watches::Watches;

/// A key that is planned this often while the clock stands still is going round in a circle.
const MOST_ROUNDS: u32 = 1000;

pub struct Process {
    controllers: Vec<Arc<dyn Controller>>,
    agent: Option<String>,
    store: Store,
    watches: Watches,
    queue: Queue,
    /// The keys that the queue has given a worker.
    workers: BTreeMap<TaskId, Worker>,
}

struct Worker {
    load: Load,
    /// `None` until its first plan.
    round: Option<Round>,
    /// They are all on their way at once.
    requests: Vec<Request>,
    /// The responses that are yet to come back.
    responses: Vec<Outcome>,
}

pub enum Request {
    Read(Read),
    Write(Box<Write>),
}

/// Something that can happen next in a process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A watch lists, or gets its next event. See [`Process::deliver`].
    Deliver(usize),
    /// See [`Process::plan`].
    Plan(TaskId),
    /// A request reaches its server, or is lost. See [`Process::take_request`].
    Send(TaskId),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the {controller} controller never comes to rest on {key}")]
pub struct Restless {
    pub controller: &'static str,
    pub key: ObjectId,
}

/// What a process runs on: a [`Model`], or something that holds one and adds to it.
pub trait Host {
    type Error: From<Restless>;

    fn model(&mut self) -> &mut Model;

    /// Called before a kind is read in a namespace or, given none, in all.
    fn load(&mut self, _kind: &Kind, _namespace: &str) -> Result<(), Self::Error> {
        Ok(())
    }

    fn write(&mut self, write: &Write) -> Result<Response, Self::Error> {
        Ok(self.model().perform(&write.target, &write.action))
    }

    /// Called before a controller plans a key. Returns the time that the planner sees.
    fn start_round(&mut self, _controller: &str, _key: &ObjectId) -> Timestamp {
        self.model().now
    }

    /// Called once the key rests. May change when it is planned again.
    fn end_round(&mut self, _controller: &'static str, _key: &ObjectId, _rest: &mut Rest) {}
}

impl Host for Model {
    type Error = Restless;

    fn model(&mut self) -> &mut Model {
        self
    }
}

/// Running with no faults.
impl Process {
    pub fn start(controllers: Vec<Arc<dyn Controller>>, model: &Model) -> Self {
        Self::new(controllers, None, model)
    }

    /// The agent of a cluster, which sees only that cluster's part of the hub.
    pub fn start_agent(
        cluster: &str,
        controllers: Vec<Arc<dyn Controller>>,
        model: &Model,
    ) -> Self {
        Self::new(controllers, Some(cluster.to_owned()), model)
    }

    fn new(controllers: Vec<Arc<dyn Controller>>, agent: Option<String>, model: &Model) -> Self {
        Self {
            store: crate::watches::store(controllers.clone(), model.now, agent.as_deref()),
            watches: Watches::new(model),
            queue: Queue::with_seed(model.version()),
            workers: BTreeMap::new(),
            controllers,
            agent,
        }
    }

    /// Runs until nothing is left to do but wait for a timer. The clock stands still.
    pub fn run<H: Host>(&mut self, host: &mut H) -> Result<(), H::Error> {
        let mut rounds: BTreeMap<TaskId, u32> = BTreeMap::new();
        loop {
            self.deliver_all(host)?;
            let now = host.model().now;
            // What a plan wakes queues behind all that was awake, so priorities apply to all of it.
            self.queue.take_woken(&self.store, now);
            let mut is_idle = true;
            while let Some(task) = (self.workers.keys().next().copied()).or_else(|| self.pop(now)) {
                is_idle = false;
                let count = rounds.entry(task).or_default();
                *count += 1;
                self.run_round(task, *count, host)?;
                self.deliver_all(host)?;
            }
            if is_idle {
                return Ok(());
            }
        }
    }

    /// Lets time pass, and runs at each timer on the way.
    pub fn run_for<H: Host>(&mut self, host: &mut H, time: SignedDuration) -> Result<(), H::Error> {
        let end = host.model().now + time;
        self.run(host)?;
        while host.model().now < end {
            let next = self.next_timer().map_or(end, |due| due.min(end));
            host.model().now = next;
            self.run(host)?;
        }
        Ok(())
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.queue.next_due()
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    fn deliver_all<H: Host>(&mut self, host: &mut H) -> Result<(), H::Error> {
        self.watches.update(&self.store, host.model());
        for (kind, namespace) in self.watches.unlisted() {
            host.load(kind, namespace)?;
        }
        self.watches.deliver_all(&self.store, host.model());
        Ok(())
    }

    fn run_round<H: Host>(
        &mut self,
        task: TaskId,
        count: u32,
        host: &mut H,
    ) -> Result<(), H::Error> {
        let now = host.model().now;
        let Some((controller, key, _)) = self.store.describe(task) else {
            self.finish(task, Rest::default(), now);
            return Ok(());
        };
        let controller = controller.name();
        if count > MOST_ROUNDS {
            let key = ObjectId::clone(&key);
            return Err(Restless { controller, key }.into());
        }
        let clock = host.start_round(controller, &key);
        loop {
            while let Some(request) = self.take_request(task, |_| 0) {
                match request {
                    Request::Read(read) => {
                        let (kind, namespace) = read.place();
                        host.load(kind, namespace)?;
                        let answer = host.model().read(&read);
                        self.answer(task, read, answer);
                    }
                    Request::Write(write) => {
                        let response = host.write(&write)?;
                        self.record(task, *write, response);
                    }
                }
            }
            if let Some(mut rest) = self.advance(task, None, clock) {
                host.end_round(controller, &key, &mut rest);
                self.finish(task, rest, now);
                return Ok(());
            }
        }
    }
}

/// Running step by step, in an order that the caller chooses.
impl Process {
    /// All that can happen next. The watches on servers that cannot be reached stand still.
    pub fn steps<'a>(
        &'a mut self,
        model: &Model,
        is_reachable: impl Fn(&Site) -> bool + 'a,
    ) -> impl Iterator<Item = Step> + 'a {
        self.watches.update(&self.store, model);
        self.queue.take_woken(&self.store, model.now);
        while self.pop(model.now).is_some() {}
        let lagging = self.watches.lagging();
        let deliveries = lagging.filter(move |(_, site)| is_reachable(site));
        let of_workers = (self.workers.iter()).map(|(task, it)| match it.requests.is_empty() {
            true => Step::Plan(*task),
            false => Step::Send(*task),
        });
        (deliveries.map(|(watch, _)| Step::Deliver(watch))).chain(of_workers)
    }

    pub fn deliver(&mut self, watch: usize, model: &Model) {
        self.watches.deliver(watch, &self.store, model);
    }

    /// Takes in a response that a key waits for, or else runs its planner once. If that starts a
    /// round, `load` overrules what the queue found.
    pub fn plan(&mut self, task: TaskId, load: Option<Load>, now: Timestamp) {
        if let Some(late) = (self.workers.get_mut(&task)).and_then(|it| it.responses.pop()) {
            self.record(task, late.write, late.result);
        } else if let Some(rest) = self.advance(task, load, now) {
            self.finish(task, rest, now);
        }
    }

    /// One of a key's requests, which `choose` picks given their number. The caller owes it an
    /// [`answer`](Self::answer) or a [`record`](Self::record).
    pub fn take_request(
        &mut self,
        task: TaskId,
        choose: impl FnOnce(usize) -> usize,
    ) -> Option<Request> {
        let requests = &mut self.workers.get_mut(&task)?.requests;
        (!requests.is_empty()).then(|| requests.remove(choose(requests.len())))
    }

    pub fn answer(&mut self, task: TaskId, read: Read, answer: Answer) {
        if let Some(round) = self.workers.get_mut(&task).and_then(|it| it.round.as_mut()) {
            round.answer(read, answer);
        }
    }

    pub fn record(&mut self, task: TaskId, write: Write, result: Response) {
        if let Some(round) = self.workers.get_mut(&task).and_then(|it| it.round.as_mut()) {
            round.record(&self.store, Outcome { write, result });
        }
    }

    /// Like [`record`](Self::record), for a response that watch events may overtake.
    pub fn record_later(&mut self, task: TaskId, write: Write, result: Response) {
        if let Some(worker) = self.workers.get_mut(&task) {
            worker.responses.push(Outcome { write, result });
        }
    }

    /// The name of the controller whose task this is.
    pub fn controller(&self, task: TaskId) -> Option<&'static str> {
        Some(self.store.describe(task)?.0.name())
    }

    /// Starts again with nothing in memory. Requests that have not landed never do.
    pub fn crash(&mut self, model: &Model) {
        *self = Self::new(self.controllers.clone(), self.agent.take(), model);
    }

    /// The watches of these kinds expire, and must list again.
    pub fn expire_watches(&mut self, expires: impl Fn(&Kind) -> bool) {
        self.watches.expire(expires);
    }

    /// Drops events that are on their way, as no real watch does.
    pub fn lose_events(&mut self, model: &Model, is_lost: impl Fn(&Change) -> bool) {
        self.watches.update(&self.store, model);
        self.watches.lose(is_lost);
    }

    /// Queues every key again, as a real process does every few minutes. The driver leaves this to
    /// its caller, since it would hide a lost wake-up.
    pub fn sweep(&mut self, now: Timestamp) {
        let (tasks, unread) = self.store.caches.sweep();
        self.watches.stop(&unread);
        self.queue.sweep(&self.store, tasks, now);
    }

    /// Gives the next key in the queue a worker.
    fn pop(&mut self, now: Timestamp) -> Option<TaskId> {
        let turn = (self.queue.pop(now)).or_else(|| self.queue.pop_background())?;
        let worker = Worker {
            load: turn.load,
            round: None,
            requests: Vec::new(),
            responses: Vec::new(),
        };
        self.workers.insert(turn.task, worker);
        Some(turn.task)
    }

    /// Runs the planner once, and says how the round ended if it has.
    fn advance(&mut self, task: TaskId, load: Option<Load>, now: Timestamp) -> Option<Rest> {
        let worker = self.workers.get_mut(&task)?;
        let start = || Some(Round::start(&self.store, task)?.under(load.unwrap_or(worker.load)));
        let Some(round) = worker.round.take().or_else(start) else {
            return Some(Rest::default());
        };
        worker.requests = match worker.round.insert(round).step(&self.store, now) {
            runtime::Step::Read(reads) => reads.into_iter().map(Request::Read).collect(),
            runtime::Step::Write(writes) => {
                let writes = writes.into_iter().map(Box::new);
                writes.map(Request::Write).collect()
            }
            runtime::Step::Rest(rest) => return Some(rest),
        };
        None
    }

    fn finish(&mut self, task: TaskId, rest: Rest, now: Timestamp) {
        self.workers.remove(&task);
        self.queue.finish(&self.store, task, rest, now);
    }
}
