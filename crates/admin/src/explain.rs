//! Why an object is as it is: makes the reads that an explanation asks for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_client::{Answer, Cause, Connection, Failure, Read, Site, Target};
use flotilla_explain::{Error, Explanation, Observed};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::{members, objects};

/// Long enough for a controller that runs to answer a change.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// A member that takes longer than `timeout` is told of as unknown.
pub async fn explain(hub: &Connection, subject: &Target, timeout: Duration) -> Result<Explanation> {
    let mut members = BTreeMap::new();
    let explanation = look(hub, subject, &mut members, timeout).await?;
    // The reads are not of one moment, and not every edit leaves its time on the object.
    if explanation.awaits_a_controller() {
        sleep(SECOND_LOOK).await;
        return look(hub, subject, &mut members, timeout).await;
    }
    Ok(explanation)
}

async fn look(
    hub: &Connection,
    subject: &Target,
    members: &mut BTreeMap<Arc<str>, Member>,
    timeout: Duration,
) -> Result<Explanation> {
    let (now, answers) = (Timestamp::now(), BTreeMap::new());
    let mut observed = Observed { now, answers };
    loop {
        let reads = match flotilla_explain::explain(subject, &observed) {
            Err(Error::Needs(reads)) => reads,
            Err(error) => bail!("{error}"),
            Ok(explanation) => return Ok(explanation),
        };
        let (mut of_hub, mut of_members) = (Vec::new(), Vec::new());
        for read in reads {
            match read.site().clone() {
                Site::Hub => of_hub.push(read),
                Site::Member(name) => members.entry(name).or_default().wanted.push(read),
            }
        }
        for (name, member) in members.iter_mut() {
            if !member.wanted.is_empty() {
                of_members.push(member.read(hub, name, timeout));
            }
        }
        let (answers, others) = tokio::join!(objects::read_all(hub, of_hub), join_all(of_members));
        observed.answers.extend(answers);
        observed.answers.extend(others.into_iter().flatten());
    }
}

#[derive(Default)]
struct Member {
    connection: Option<Connection>,
    /// The reads of the next round.
    wanted: Vec<Read>,
    /// How much of the timeout is used up, which all rounds share.
    spent: Duration,
}

impl Member {
    async fn read(
        &mut self,
        hub: &Connection,
        name: &str,
        timeout: Duration,
    ) -> Vec<(Read, Answer)> {
        let (began, left) = (Instant::now(), timeout.saturating_sub(self.spent));
        let reads = std::mem::take(&mut self.wanted);
        let ask = async {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => members::connect(hub, &members::named(hub, name).await?).await?,
            };
            anyhow::Ok(objects::read_all(self.connection.insert(connection), reads.clone()).await)
        };
        let answered = tokio::time::timeout(left, ask).await;
        self.spent += began.elapsed();
        let why = match answered {
            Ok(Ok(answers)) => return answers,
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        let failure = Failure::new(Cause::Unreachable, why);
        let failed = reads.into_iter().map(|read| (read, Err(failure.clone())));
        failed.collect()
    }
}
