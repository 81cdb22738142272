//! Moves every workload out of a cluster, and follows them until they have left.

mod outcome;
mod predict;
mod status;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use flotilla_api::ObjectId;
use flotilla_client::Connection;
use tokio::time::{Instant, timeout};

pub use self::outcome::Outcome;
use self::predict::DataAnswers;
pub use self::status::Status;
use self::watch::Watch;
use crate::hub::Fleet;
use crate::member_data::MemberData;
use crate::notice::{Notice, Notify};
use crate::taints::{self, Edit};
use crate::{leases, members, wait};

#[derive(Clone, Debug)]
pub struct Options {
    pub cluster: String,
    /// Move what can be moved, even if something has nowhere to go.
    pub force: bool,
    /// How long to follow the drain, which itself goes on until the cluster is uncordoned.
    pub timeout: Duration,
}

pub struct Plan {
    /// The latest.
    pub status: Status,
    options: Options,
    hub: Connection,
    watch: Watch,
}

/// Finds out what would become of each copy, by asking the scheduler and the member.
pub async fn plan(fleet: &Fleet, options: Options) -> Result<Plan> {
    let (hub, name) = (fleet.hub.clone(), &options.cluster);
    members::named(&hub, name).await?;
    let mut watch = Watch::start(&hub, name, DataAnswers::new());
    let mut status = watch.next().await?;
    let (mut member, mut answers) = (MemberData::new(fleet), DataAnswers::new());
    for (template, work) in &status.unasked {
        let answer = member.data_of(work, None).await;
        answers.extend(answer.map(|answer| (template.clone(), answer)));
    }
    if !answers.is_empty() {
        watch = Watch::start(&hub, name, answers);
        status = watch.next().await?;
    }
    Ok(Plan {
        status,
        options,
        hub,
        watch,
    })
}

impl Plan {
    /// Fails if [`Plan::apply`] would refuse to begin.
    pub fn check(&self) -> Result<()> {
        match self.options.force || self.status.is_draining {
            true => Ok(()),
            false => self.refuse_if_stuck("pass --force to move the rest. Nothing was changed"),
        }
    }

    /// Returns the status once all that can leave has.
    pub async fn apply(mut self, notify: Notify<'_>) -> Result<Status> {
        self.check()?;
        self.begin().await?;
        self.finish(notify).await?;
        if !self.options.force {
            self.refuse_if_stuck("pass --force to accept that. The rest has moved")?;
        }
        Ok(self.status)
    }

    /// Taints the cluster, and waits until the watch shows that.
    pub(crate) async fn begin(&mut self) -> Result<()> {
        taints::apply(&self.hub, &self.options.cluster, &Edit::Drain).await?;
        while !self.status.is_draining {
            let next = timeout(wait::DEADLINE, self.watch.next()).await;
            self.status = next.map_err(|_| anyhow!("the drain was called off as it began"))??;
        }
        Ok(())
    }

    /// Says what each copy waits for, and when it has left. Returns once all have, the time is up,
    /// or `gives_up` holds.
    pub(crate) async fn follow(
        &mut self,
        gives_up: impl Fn(&Status) -> bool,
        notify: Notify<'_>,
    ) -> Result<()> {
        let began = Instant::now();
        let mut told: BTreeMap<ObjectId, Option<String>> = BTreeMap::new();
        loop {
            let (name, status) = (&self.options.cluster, &self.status);
            ensure!(
                status.is_draining,
                "cluster {name} was uncordoned, which ends its drain"
            );
            let leaving = status.leaving();
            for (object, awaited) in &leaving {
                if let Some(cause) = awaited
                    && told.get(object) != Some(awaited)
                {
                    notify(Notice::Info(format!("{object}: {cause}")));
                }
            }
            for object in told.keys().filter(|it| !status.copies.contains_key(it)) {
                let count = leaving.len();
                notify(Notice::Info(format!("{object} has left; {count} to go")));
            }
            if leaving.is_empty() || gives_up(status) {
                return Ok(());
            }
            told = leaving;
            let left = self.options.timeout.saturating_sub(began.elapsed());
            match timeout(left, self.watch.next()).await {
                Ok(next) => self.status = next?,
                Err(_) => return Ok(()),
            }
        }
    }

    /// `remedy` ends the sentence "Give them another place, delete them, or ...".
    pub(crate) fn refuse_if_stuck(&self, remedy: &str) -> Result<()> {
        let (name, stuck) = (&self.options.cluster, self.status.list(Outcome::why_stuck));
        ensure!(
            stuck.is_empty(),
            "these cannot leave cluster {name}:{stuck}\nGive them another place, delete them, or {remedy}."
        );
        Ok(())
    }

    /// Follows it, and fails unless all that can leave does so in time.
    pub(crate) async fn finish(&mut self, notify: Notify<'_>) -> Result<()> {
        self.follow(|_| false, notify).await?;
        let name = &self.options.cluster;
        let left = self.status.list(Outcome::why_still_here);
        if left.is_empty() {
            return Ok(());
        }
        let advice = match leases::have_all_lapsed(&self.hub).await {
            true => "No controller holds its Lease: `flotilla doctor` shows whether one runs.",
            false => "The drain goes on: run this again to follow it.",
        };
        bail!(
            "the time is up, and these have yet to leave cluster {name}:{left}\n{advice} `flotilla uncordon {name}` calls the drain off."
        )
    }
}
