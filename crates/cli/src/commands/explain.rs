//! `flotilla explain`: makes the reads that an explanation asks for, and prints it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flotilla_explain::{Error, Explanation, Observed, Verdict, explain};
use flotilla_runtime::{Answer, Cause, Connection, Failure, Read, Site, Target};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::hub::Access;
use crate::kinds::Subject;
use crate::members::{self, Patience};
use crate::namespaces::Namespace;
use crate::output::Format;
use crate::{exit, output};

const COULD_NOT_TELL: u8 = 2;
/// Requests to one server that are on their way at once.
const FAN_OUT: usize = 64;
/// Long enough for a controller that runs to answer a change.
const SECOND_LOOK: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla explain deploy/web -n shop
  flotilla explain pp/web -n shop
  flotilla explain cluster/east -o json

Exits with 0 if all is well, 1 if something is stalled or failing, and 2 if it cannot tell.")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    namespace: Namespace,
    /// Print the explanation for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    patience: Patience,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let verdict = tell(access, args).await;
    exit::with(match verdict.map_err(exit::failing_with(COULD_NOT_TELL))? {
        Verdict::Healthy => 0,
        Verdict::Stalled | Verdict::Degraded => 1,
        Verdict::Progressing => COULD_NOT_TELL,
    })
}

async fn tell(access: &Access, args: Args) -> Result<Verdict> {
    let named = args.subject.named()?;
    let hub = access.connect().await?;
    let subject = named.target(&hub, &args.namespace.or_default(&hub)).await?;
    let mut servers = Servers {
        hub,
        patience: args.patience,
        members: BTreeMap::new(),
    };
    let mut explanation = servers.explain(&subject).await?;
    // The reads are not of one moment, and not every edit leaves its time on the object.
    if explanation.awaits_a_controller() {
        sleep(SECOND_LOOK).await;
        explanation = servers.explain(&subject).await?;
    }
    match args.output {
        Some(format) => format.print(&explanation)?,
        None => output::result(&explanation)?,
    }
    Ok(explanation.verdict)
}

struct Servers {
    hub: Connection,
    patience: Patience,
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
            let reads = match explain(subject, &observed) {
                Err(Error::Needs(reads)) => reads,
                Err(error) => anyhow::bail!("{error}"),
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
                    left: self.patience.timeout,
                });
            }
            by_site.entry(read.site().clone()).or_default().push(read);
        }
        let of_hub = read_all(&self.hub, by_site.remove(&Site::Hub).unwrap_or_default());
        let mut of_members = Vec::new();
        for member in self.members.values_mut() {
            if let Some(reads) = by_site.remove(&Site::Member(member.name.clone())) {
                of_members.push(member.read(&self.hub, reads, self.patience.timeout));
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
            Ok(Err(error)) => format!("{error:#}"),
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
        Ok(read_all(self.connection.insert(connection), reads).await)
    }
}

async fn read_all(server: &Connection, reads: Vec<Read>) -> Vec<(Read, Answer)> {
    let mut asked = Vec::new();
    for read in reads {
        asked.push(async move {
            let answer = server.read(&read).await;
            (read, answer)
        });
    }
    stream::iter(asked)
        .buffer_unordered(FAN_OUT)
        .collect()
        .await
}
