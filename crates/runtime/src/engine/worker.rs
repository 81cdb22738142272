//! Takes one round through its steps against the real servers.

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::CpuTimer;
use flotilla_client::RETRY_PAUSE;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::events::Events;
use super::throttle::{Throttle, Writer};
use crate::{Answer, Metrics, Outcome, Read, Rest, Round, Site, Sites, Step, Store, Turn, Write};

/// How many requests of one plan are on their way at once.
const FAN_OUT: usize = 16;
/// A key whose plans took this much CPU time, as with a thousand Works, rests for twice as long.
const COSTLY: Duration = Duration::from_millis(100);
/// So that a change still reaches the costliest key soon.
const LONGEST_COOLDOWN: Duration = Duration::from_secs(5);
/// A key whose status is not due rests for this many times its last plan, within [`RETRY_PAUSE`].
/// Each of a thousand clusters' reports would wake it, only to be held back again.
const WHILE_HELD: u32 = 50;

pub(super) struct Worker {
    pub(super) store: Arc<Store>,
    pub(super) sites: Sites,
    pub(super) metrics: Arc<Metrics>,
    pub(super) events: Events,
    pub(super) throttle: Throttle,
}

impl Worker {
    pub(super) async fn run(self: Arc<Self>, turn: Turn) -> Rest {
        let Some(round) = Round::start(&self.store, turn.task) else {
            return Rest::default();
        };
        let mut round = round.under(turn.load);
        let writer = (round.controller(), turn.tenant);
        let (began, mut planning) = (Instant::now(), Duration::ZERO);
        loop {
            // By the wall clock, a key would seem costly for sharing the cores with one that is.
            let (step, spent) = {
                let timer = CpuTimer::start(COSTLY);
                (self.step(&mut round), timer.spent())
            };
            planning += spent;
            match step {
                Step::Read(reads) => {
                    let mut answers = stream::iter(reads)
                        .map(|read| self.read(read))
                        .buffer_unordered(FAN_OUT);
                    while let Some((read, answer)) = answers.next().await {
                        round.answer(read, answer);
                    }
                }
                Step::Write(writes) => {
                    let mut outcomes = stream::iter(writes)
                        .map(|write| self.write(write, &writer))
                        .buffer_unordered(FAN_OUT);
                    while let Some(outcome) = outcomes.next().await {
                        round.record(&self.store, outcome);
                    }
                }
                Step::Rest(mut rest) => {
                    rest.warnings
                        .drain(..)
                        .for_each(|warning| self.events.record(warning));
                    self.metrics.reconciled(
                        round.controller(),
                        began.elapsed(),
                        rest.failure.as_ref(),
                    );
                    if planning >= COSTLY {
                        rest.cooldown = (planning * 2).min(LONGEST_COOLDOWN);
                    }
                    if rest.holds_a_status {
                        rest.cooldown = rest.cooldown.max((spent * WHILE_HELD).min(RETRY_PAUSE));
                    }
                    return rest;
                }
            }
        }
    }

    /// Scripts and overrides may run for seconds, so the thread first hands its other work on.
    fn step(&self, round: &mut Round) -> Step {
        let may_run_long = round.may_run_long(&self.store);
        let mut step = || round.step(&self.store, Timestamp::now());
        if may_run_long {
            block_in_place(step)
        } else {
            step()
        }
    }

    async fn read(&self, read: Read) -> (Read, Answer) {
        let site = read.site();
        let answer = async { self.sites.connection(site)?.read(&read).await }.await;
        (read, answer)
    }

    async fn write(&self, mut write: Write, writer: &Writer) -> Outcome {
        let site = &write.target.site;
        let perform = async { self.sites.connection(site)?.perform(&write).await };
        let result = match site {
            Site::Hub => self.throttle.run(writer, perform).await,
            Site::Member(_) => perform.await,
        };
        self.metrics.wrote(&write, result.is_ok());
        if let Ok(written) = &result {
            if write.why.is_empty() {
                tracing::debug!("{} {}", write.action.verb(), write.target);
            } else {
                let line = (self.store.conventions.log_line)(&write);
                tracing::info!("{}", line.replace(char::is_control, " "));
            }
            write
                .event
                .iter()
                .for_each(|event| self.events.record(event.clone()));
            let mut notices = std::mem::take(&mut write.notices);
            // An object has its UID only once it has been created.
            for notice in notices.iter_mut().filter(|it| it.about == write.target) {
                if let Some(written) = written {
                    notice.uid = written.uid().clone();
                }
            }
            self.events.notices.lock().hold(&writer.1, notices);
        }
        Outcome { write, result }
    }
}
