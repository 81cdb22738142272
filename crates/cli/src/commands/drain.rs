//! `flotilla drain`: moves every workload out of a cluster, and follows their progress.

mod survey;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, ObjectId};
use flotilla_cluster::upkeep;
use flotilla_runtime::Connection;
use tokio::time::{Instant, timeout_at};

use self::survey::{Fate, Findings, Survey};
use self::watch::Watch;
use super::taint;
use crate::hub::Access;
use crate::{data, members, output};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla drain eu-1 --dry-run
  flotilla drain eu-1 --timeout 30m")]
pub(crate) struct Args {
    /// The cluster
    name: String,
    /// Move what can be moved, even if something has nowhere to go. That keeps running
    #[arg(long)]
    force: bool,
    /// How long to wait. The drain itself goes on until `flotilla uncordon`
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = members::duration)]
    timeout: Duration,
    /// Only say what would become of each copy
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let name = taint::bare(&args.name);
    let (hub, hub_id) = access.connect_installed().await?;
    members::named(&hub, name).await?;
    let mut drain = Drain::survey(&hub, &hub_id, name, args.timeout).await?;
    drain.print()?;
    if !args.force && !drain.survey.is_draining {
        drain.refuse_if_stuck("pass --force to move the rest. Nothing was changed")?;
    }
    if args.dry_run {
        return output::result(format_args!("cluster/{name} drained (dry run)"));
    }
    drain.begin(&hub).await?;
    if drain.follow(false).await? != End::Done {
        return drain.give_up("The drain goes on: run this again to follow it");
    }
    if !args.force {
        drain.refuse_if_stuck("pass --force to accept that. The rest has moved")?;
    }
    match drain.survey.copies.len() {
        0 => output::result(format_args!("cluster/{name} drained")),
        left => output::result(format_args!(
            "cluster/{name} drained, but for {left} that stay"
        )),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// Whatever can leave has.
    Done,
    TimedOut,
    NotReady,
}

pub(super) struct Drain {
    name: String,
    watch: Watch,
    deadline: Instant,
    /// The latest.
    pub(super) survey: Survey,
}

impl Drain {
    /// Finds out what a drain would do, and changes nothing.
    pub(super) async fn survey(
        hub: &Connection,
        hub_id: &str,
        name: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let mut watch = Watch::start(hub, name, Findings::new());
        let mut survey = watch.next().await?;
        let (mut member, mut findings) = (data::Members::new(hub, hub_id), Findings::new());
        for work in survey.unasked.iter().filter(|_| survey.is_ready) {
            let template = work.origin().map(|origin| origin.template.id());
            findings.extend(template.zip(member.data_of(work, None).await));
        }
        if !findings.is_empty() {
            watch = Watch::start(hub, name, findings);
            survey = watch.next().await?;
        }
        Ok(Self {
            name: name.to_owned(),
            watch,
            deadline: Instant::now() + timeout.min(LONGEST_TIMEOUT),
            survey,
        })
    }

    pub(super) async fn begin(&mut self, hub: &Connection) -> Result<()> {
        let change = |cluster: &mut Cluster| -> Result<()> {
            upkeep::drain(cluster);
            Ok(())
        };
        taint::edit(hub, &self.name, &change).await?;
        while !self.survey.is_draining {
            let next = tokio::time::timeout(Duration::from_secs(60), self.watch.next()).await;
            self.survey = next.context("the drain was called off as it began")??;
        }
        Ok(())
    }

    /// Says what each copy waits for, and when it has left.
    pub(super) async fn follow(&mut self, only_while_ready: bool) -> Result<End> {
        let mut told: BTreeMap<ObjectId, String> = BTreeMap::new();
        loop {
            let Self { name, survey, .. } = &*self;
            ensure!(
                survey.is_draining,
                "cluster {name} was uncordoned, which ends its drain"
            );
            let leaving = survey.leaving();
            for (object, awaited) in &leaving {
                if !awaited.is_empty() && told.get(object) != Some(awaited) {
                    output::progress(format_args!("{object}: {awaited}"));
                }
            }
            for object in told.keys() {
                if !survey.copies.contains_key(object) {
                    output::progress(format_args!("{object} has left; {} to go", leaving.len()));
                }
            }
            if leaving.is_empty() {
                return Ok(End::Done);
            }
            if only_while_ready && !survey.is_ready {
                return Ok(End::NotReady);
            }
            told = leaving;
            match timeout_at(self.deadline, self.watch.next()).await {
                Ok(next) => self.survey = next?,
                Err(_) => return Ok(End::TimedOut),
            }
        }
    }

    /// `remedy` follows the advice to give them a place, and an "or".
    pub(super) fn refuse_if_stuck(&self, remedy: &str) -> Result<()> {
        let mut lines = String::new();
        for (object, fate) in &self.survey.copies {
            if let Fate::Stuck(why) | Fate::Held(why) = fate {
                lines.push_str(&format!("\n  {object}: {why}"));
            }
        }
        ensure!(
            lines.is_empty(),
            "these cannot leave cluster {}:{lines}\nGive them another place, delete them, or {remedy}.",
            self.name
        );
        Ok(())
    }

    pub(super) fn give_up(&self, remedy: &str) -> Result<()> {
        let mut lines = String::new();
        for (object, awaited) in self.survey.leaving() {
            let unexplained = "no progress is reported: check that the controller runs";
            let why = if awaited.is_empty() {
                unexplained
            } else {
                &awaited
            };
            lines.push_str(&format!("\n  {object}: {why}"));
        }
        bail!(
            "the time is up, and these have yet to leave cluster {}:{lines}\n{remedy}, or end it with `flotilla uncordon {0}`.",
            self.name
        )
    }

    /// What becomes of each copy.
    pub(super) fn print(&self) -> Result<()> {
        let copies = &self.survey.copies;
        if copies.is_empty() {
            return Ok(());
        }
        let rows = copies
            .iter()
            .map(|(object, fate)| [object.to_string(), fate.to_string()]);
        output::table(["COPY", "FATE"], rows)
    }
}
