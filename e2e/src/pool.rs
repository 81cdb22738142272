//! The fleets that the tests of one process borrow.
//!
//! Starting four API servers costs more than most tests do. So they keep running, and before each
//! loan their etcd is put back to a checkpoint. A test need not clean up after itself.

use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rustix::thread::set_current_timer_slack;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::etcd::Checkpoint;
use crate::{Fleet, FleetOptions, block_on, wait};

const MEMBERS: usize = 3;

/// How many fleets are in use at once. A test waits for half of its time, so it takes this many to
/// keep two cores busy. Each one more costs 25 s of CPU to start.
static TURNS: Semaphore = Semaphore::const_new(4);

/// What shared tests leave behind slows those that follow, so a fleet serves only so many of them.
const TESTS_PER_SHARED_FLEET: usize = 24;

/// How many nanoseconds late a timer may be, in a test's thread and in the servers that it starts.
/// Go's runtime otherwise wakes every 20 µs, which takes a fifth of an idle server's CPU.
const TIMER_SLACK: Option<NonZeroU64> = NonZeroU64::new(2_000_000);

static IDLE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

/// What a test finds on its fleet.
#[derive(Clone, Copy)]
enum Start {
    /// Nothing of Flotilla, and this many members.
    Empty { members: usize },
    /// Every member has joined, and the controller runs.
    Joined,
}

struct Pooled {
    fleet: Fleet,
    /// Each has one checkpoint for each cluster.
    empty: Vec<Checkpoint>,
    joined: Option<Vec<Checkpoint>>,
}

/// A borrowed fleet. Dropping it gives the fleet back. A test borrows one at most.
pub struct Loan {
    pooled: Option<Pooled>,
    _turn: SemaphorePermit<'static>,
}

impl Fleet {
    /// Three joined members, beside other tests. For a test that keeps to its own namespaces.
    pub fn shared() -> Arc<Loan> {
        static OPEN: Mutex<(Weak<Loan>, usize)> = Mutex::new((Weak::new(), 0));
        let (open, tests) = &mut *OPEN.lock();
        let loan = open.upgrade().filter(|_| *tests < TESTS_PER_SHARED_FLEET);
        let loan = loan.unwrap_or_else(|| {
            *tests = 0;
            Arc::new(Loan::take(Start::Joined))
        });
        (*open, *tests) = (Arc::downgrade(&loan), *tests + 1);
        loan.attend();
        loan
    }

    /// Three joined members, alone. For a test that kills, freezes or counts, or that changes what
    /// every namespace depends on.
    pub fn exclusive() -> Loan {
        Loan::take(Start::Joined)
    }

    /// A hub and up to three members with nothing of Flotilla on them, alone.
    pub fn empty(members: usize) -> Loan {
        Loan::take(Start::Empty { members })
    }

    /// A turn with no fleet, for a test that starts servers of its own.
    pub fn alone() -> impl Drop {
        turn()
    }
}

fn turn() -> SemaphorePermit<'static> {
    set_current_timer_slack(TIMER_SLACK).expect("a thread may set its own");
    block_on(TURNS.acquire()).expect("nothing closes the semaphore")
}

impl Loan {
    fn take(start: Start) -> Self {
        let _turn = turn();
        let pooled = match take_idle(start) {
            Some(mut pooled) => pooled.prepare(start).map(|()| pooled),
            None => Pooled::new(start),
        };
        let pooled = pooled.unwrap_or_else(|error| panic!("cannot get a fleet: {error:#}"));
        Self {
            pooled: Some(pooled),
            _turn,
        }
    }
}

/// Prefers a fleet that is closest to `start` already.
fn take_idle(start: Start) -> Option<Pooled> {
    let mut idle = IDLE.lock();
    let fits = |it: &Pooled| it.joined.is_some() == matches!(start, Start::Joined);
    let index = (0..idle.len()).max_by_key(|index| fits(&idle[*index]))?;
    Some(idle.remove(index))
}

impl Pooled {
    /// A failure is remembered, so that each test does not wait for it again.
    fn new(start: Start) -> Result<Self> {
        static FAILURE: OnceLock<String> = OnceLock::new();
        if let Some(failure) = FAILURE.get() {
            return Err(anyhow!("{failure}"));
        }
        let started = Fleet::bare(&FleetOptions::for_tests(MEMBERS)).and_then(|fleet| {
            let mut pooled = Self {
                empty: checkpoints(&fleet)?,
                joined: None,
                fleet,
            };
            pooled.set_up(start).map(|()| pooled)
        });
        started.inspect_err(|error| drop(FAILURE.set(format!("{error:#}"))))
    }

    fn prepare(&mut self, start: Start) -> Result<()> {
        let fleet = &mut self.fleet;
        let was_spoiled = fleet.recover()?;
        if was_spoiled || matches!(start, Start::Empty { .. }) {
            self.joined = None;
        }
        let checkpoints = self.joined.as_mut().unwrap_or(&mut self.empty);
        // Requests that were on their way, and Kubernetes' controllers as they see one kind vanish
        // before another, may write once more. The second pass undoes that.
        for _pass in 0..2 {
            for (cluster, checkpoint) in fleet.clusters().iter().zip(&mut *checkpoints) {
                cluster.etcd()?.restore(checkpoint)?;
            }
        }
        if self.joined.is_none() {
            // Its garbage collector still knows Flotilla's kinds, as that of a new hub would not.
            fleet.sandbox().hub().restart_controllers()?;
        }
        self.set_up(start)
    }

    fn set_up(&mut self, start: Start) -> Result<()> {
        if let Start::Empty { members } = start {
            self.fleet.use_members(members);
            return Ok(());
        }
        if self.joined.is_none() {
            self.fleet.init_and_join()?;
            self.joined = Some(checkpoints(&self.fleet)?);
        }
        // No controller had run at the checkpoint, so a Cluster that is Ready shows this one's work.
        let running = self.fleet.run_controller();
        running.map_err(|error| anyhow!("{error:#}{}", wait::log_tails()))
    }
}

fn checkpoints(fleet: &Fleet) -> Result<Vec<Checkpoint>> {
    let clusters = fleet.clusters();
    clusters.iter().map(|it| it.etcd()?.checkpoint()).collect()
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.controller().kill();
        IDLE.lock().extend(self.pooled.take());
    }
}

impl Deref for Loan {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.pooled.as_ref().expect("only `drop` takes it").fleet
    }
}
