//! Why an object is as it is: makes the reads that an explanation asks for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flotilla_client::Connection;
use flotilla_explain::{Error, Explanation, Observed};
use flotilla_runtime::{Answer, Cause, Failure, Read, Site, Target};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::error::{ErrorKind, Result};
use crate::{members, objects};

/// Long enough for a controller that runs to answer a change.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// A member that takes longer than `timeout` is told of as unknown.
pub async fn explain(hub: &Connection, subject: &Target, timeout: Duration) -> Result<Explanation> {
    let mut servers = Servers {
        hub: hub.clone(),
        timeout,
        members: BTreeMap::new(),
    };
    let explanation = servers.explain(subject).await?;
    // The reads are not of one moment, and not every edit leaves its time on the object.
    if explanation.awaits_a_controller() {
        sleep(SECOND_LOOK).await;
        return servers.explain(subject).await;
    }
    Ok(explanation)
}

fn kind_of(error: &Error) -> ErrorKind {
    match error {
        Error::NotFound(_) => ErrorKind::NotFound,
        Error::NotExplained(_) | Error::Needs(_) => ErrorKind::Invalid,
        Error::NotInstalled => ErrorKind::Request(Cause::KindMissing),
        Error::Unreadable(failure) => ErrorKind::Request(failure.cause),
    }
}

struct Servers {
    hub: Connection,
    timeout: Duration,
    members: BTreeMap<Arc<str>, Member>,
}

struct Member {
    name: Arc<str>,
    connection: Option<Connection>,
    /// What is left of the timeout, which all rounds of reads share.
    left: Duration,
}

impl Servers {
    async fn explain(&mut self, subject: &Target) -> Result<Explanation> {
        let mut observed = Observed {
            now: Timestamp::now(),
            answers: BTreeMap::new(),
        };
        loop {
            let reads = match flotilla_explain::explain(subject, &observed) {
                Err(Error::Needs(reads)) => reads,
                Err(error) => return Err(crate::error::Error::new(kind_of(&error), error)),
                Ok(explanation) => return Ok(explanation),
            };
            observed.answers.extend(self.read(reads).await);
        }
    }

    async fn read(&mut self, reads: Vec<Read>) -> Vec<(Read, Answer)> {
        let mut by_site: BTreeMap<Site, Vec<Read>> = BTreeMap::new();
        for read in reads {
            if let Site::Member(name) = read.site() {
                self.members.entry(name.clone()).or_insert(Member {
                    name: name.clone(),
                    connection: None,
                    left: self.timeout,
                });
            }
            by_site.entry(read.site().clone()).or_default().push(read);
        }
        let of_hub = objects::read_all(&self.hub, by_site.remove(&Site::Hub).unwrap_or_default());
        let mut of_members = Vec::new();
        for member in self.members.values_mut() {
            if let Some(reads) = by_site.remove(&Site::Member(member.name.clone())) {
                of_members.push(member.read(&self.hub, reads, self.timeout));
            }
        }
        let (mut answers, others) = tokio::join!(of_hub, join_all(of_members));
        answers.extend(others.into_iter().flatten());
        answers
    }
}

impl Member {
    async fn read(
        &mut self,
        hub: &Connection,
        reads: Vec<Read>,
        timeout: Duration,
    ) -> Vec<(Read, Answer)> {
        let (began, left) = (Instant::now(), self.left);
        let answered = tokio::time::timeout(left, self.ask(hub, reads.clone())).await;
        self.left = left.saturating_sub(began.elapsed());
        let why = match answered {
            Ok(Ok(answers)) => return answers,
            Ok(Err(error)) => format!("{error}"),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        let failure = Failure::new(Cause::Unreachable, why);
        let failed = reads.into_iter().map(|read| (read, Err(failure.clone())));
        failed.collect()
    }

    async fn ask(&mut self, hub: &Connection, reads: Vec<Read>) -> Result<Vec<(Read, Answer)>> {
        let connection = match self.connection.clone() {
            Some(connection) => connection,
            None => members::connect(hub, &members::named(hub, &self.name).await?).await?,
        };
        Ok(objects::read_all(self.connection.insert(connection), reads).await)
    }
}
