//! Takes a member out of the fleet: drains it, deletes its Cluster, and removes the hub's access.

mod member;
mod options;
mod record;
mod removal;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::names::validate_cluster_name;
use flotilla_api::{Cluster, keys};
use kube::ResourceExt;

use self::member::Member;
pub use self::options::Options;
use self::record::Record;
use crate::hub::Fleet;
use crate::notice::{Notice, Notify};
pub use crate::push_account::Account;
use crate::{agent, drain, members, objects};

pub struct Plan<'a> {
    pub copies: Copies,
    /// Otherwise an earlier run or a person has deleted it, and only the member is cleaned up.
    pub deletes_cluster: bool,
    fleet: &'a Fleet,
    options: &'a Options,
    record: Record,
    member: Option<Member>,
}

/// What becomes of the copies in the member.
pub enum Copies {
    Drained(Box<drain::Plan>),
    LeftRunning,
    /// The Cluster is gone or going, which has released them.
    Released,
}

pub async fn plan<'a>(
    fleet: &'a Fleet,
    options: &'a Options,
    notify: Notify<'_>,
) -> Result<Plan<'a>> {
    let (hub, name) = (&fleet.hub, &options.cluster);
    validate_cluster_name(name)?;
    let cluster = objects::get::<Cluster>(hub, "", name).await?;
    let record = match Record::load(hub, name, cluster.as_ref()).await? {
        Some(record) => record,
        None if options.kubeconfig.is_some() => Record::blank(name),
        None => bail!(
            "{}. To clean up a member whose Cluster was deleted, pass --cluster-kubeconfig",
            members::no_such(name)
        ),
    };
    let deletes_cluster = cluster.is_some();
    let member = Member::reach(fleet, &record, deletes_cluster, options, notify).await?;
    let copies = match cluster.filter(|it| it.metadata.deletion_timestamp.is_none()) {
        Some(cluster) => plan_copies(fleet, &cluster, member.is_some(), options).await?,
        None => Copies::Released,
    };
    Ok(Plan {
        copies,
        deletes_cluster,
        fleet,
        options,
        record,
        member,
    })
}

async fn plan_copies(
    fleet: &Fleet,
    cluster: &Cluster,
    reaches_member: bool,
    options: &Options,
) -> Result<Copies> {
    let (name, label) = (cluster.name(), keys::DELETION_PROTECTED);
    if cluster.labels().get(label).is_some_and(|it| it == "Always") {
        bail!(
            "Cluster {name} is protected from deletion: run `kubectl label cluster {name} {label}-` first"
        );
    }
    let (keep, force, timeout) = (options.keep, options.force, options.timeout);
    let drain = drain::Options {
        cluster: name.to_owned(),
        force,
        timeout,
    };
    let drain = drain::plan(fleet, drain).await?;
    let status = &drain.status;
    if !force {
        ensure!(
            !status.is_paused,
            "writes to members are paused: run `flotilla resume` first, or pass --force"
        );
        let needs_it_ready = !reaches_member || (!keep && !status.leaving().is_empty());
        ensure!(
            status.is_ready || !needs_it_ready,
            "cluster {name} is not Ready, so nothing can be removed from it: pass --force to let go of it as it is"
        );
    }
    let cannot_move = status.is_paused || !status.is_ready;
    Ok(match keep || (force && cannot_move) {
        true => Copies::LeftRunning,
        false => Copies::Drained(drain.into()),
    })
}

impl Plan<'_> {
    /// Fails if [`Plan::apply`] would refuse to begin.
    pub fn check(&self) -> Result<()> {
        match &self.copies {
            Copies::Drained(drain) if !self.options.force => drain.refuse_if_stuck(
                "pass --keep to move nothing and leave all running. Nothing was changed",
            ),
            _ => Ok(()),
        }
    }

    /// What goes from the member, besides Flotilla's markers and its Lease. `None` if the member
    /// cannot be reached from here.
    pub fn account(&self) -> Option<&Account> {
        Some(&self.member.as_ref()?.account)
    }

    pub fn may_have_an_agent(&self) -> bool {
        self.record.may_have_an_agent()
    }

    /// One that breaks off is finished by the next.
    pub async fn apply(mut self, notify: Notify<'_>) -> Result<()> {
        self.check()?;
        let (hub, options) = (&self.fleet.hub, self.options);
        if let Copies::Drained(drain) = &mut self.copies {
            run_drain(drain, options, notify).await?;
        }
        if self.deletes_cluster {
            self.record.save(hub).await?;
            removal::delete_cluster(hub, options, notify).await?;
        }
        match self.clean_up(notify).await {
            Err(error) if options.force => notify(member::leftovers(&options.cluster, &error)),
            done => done
                .context("the Cluster is gone, but the member is not cleaned up: run this again")?,
        }
        self.record.discard(hub).await
    }

    async fn clean_up(&self, notify: Notify<'_>) -> Result<()> {
        let name = &self.options.cluster;
        if self.record.may_have_an_agent() {
            let member = self.member.as_ref().map(|member| &member.connection);
            agent::remove(self.fleet, name, member).await?;
        }
        match &self.member {
            Some(member) => member.clean(&self.fleet.hub_id, name, notify).await,
            None => Ok(()),
        }
    }
}

async fn run_drain(drain: &mut drain::Plan, options: &Options, notify: Notify<'_>) -> Result<()> {
    drain.begin().await?;
    if !options.force {
        drain.finish(notify).await?;
        return drain.refuse_if_stuck("pass --keep to leave them running. The rest has moved");
    }
    if !drain.status.leaving().is_empty() {
        let timeout = options.timeout;
        notify(Notice::Info(format!(
            "Waiting up to {timeout:?} for the controller to move the copies. --keep would skip this."
        )));
    }
    drain.follow(|status| !status.is_ready, notify).await?;
    for object in drain.status.leaving().keys() {
        notify(Notice::Warning(format!(
            "{object} has not left, and stays as it is."
        )));
    }
    Ok(())
}
