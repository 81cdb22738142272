//! Takes one round through its steps against the real servers.

use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::events::Events;
use crate::{Answer, Metrics, Outcome, Read, Rest, Round, Sites, Step, Store, TaskId, Write};

/// How many requests of one plan are on their way at once.
const FAN_OUT: usize = 16;

pub(super) struct Worker {
    pub(super) store: Arc<Store>,
    pub(super) sites: Sites,
    pub(super) metrics: Arc<Metrics>,
    pub(super) events: Events,
}

impl Worker {
    pub(super) async fn run(self: Arc<Self>, task: TaskId) -> Rest {
        let Some(mut round) = Round::start(&self.store, task) else {
            return Rest::default();
        };
        let began = Instant::now();
        loop {
            match self.step(&mut round) {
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
                        .map(|write| self.write(write))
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
                    return rest;
                }
            }
        }
    }

    /// A script may run for a second, which must not hold up a thread that others need.
    fn step(&self, round: &mut Round) -> Step {
        let mut step = || round.step(&self.store, Timestamp::now());
        if self.store.has_scripts() {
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

    async fn write(&self, write: Write) -> Outcome {
        let result = async {
            self.sites
                .connection(&write.target.site)?
                .perform(&write)
                .await
        }
        .await;
        self.metrics.wrote(&write, result.is_ok());
        if result.is_ok() {
            match write.why.as_str() {
                "" => tracing::debug!("{} {}", write.action.verb(), write.target),
                why => {
                    // What concerns a copy or its Work names the copy already.
                    let is_named = write.target.site != crate::Site::Hub
                        || write.target.kind.is::<flotilla_api::Work>();
                    let line = if is_named {
                        why.to_owned()
                    } else {
                        format!("{}: {why}", write.target)
                    };
                    tracing::info!("{}", line.replace(char::is_control, " "));
                }
            }
            write
                .event
                .iter()
                .for_each(|event| self.events.record(event.clone()));
        }
        Outcome { write, result }
    }
}
