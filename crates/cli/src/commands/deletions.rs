//! `flotilla deletions`: the removals that wait for a person or for a successor.

mod confirm;
mod list;
mod strays;

use anyhow::{Context, Result};
use flotilla_api::{Hold, ObjectId, Removal, Work, confirm_command};
use flotilla_runtime::Connection;
use jiff::Timestamp;

use crate::hub::Access;
use crate::{members, output};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  flotilla deletions list
  flotilla deletions confirm cluster1")]
pub(crate) enum Command {
    /// List the copies whose deletion is held, and what holds it
    List(list::Args),
    /// Let the deletions that await confirmation in a cluster go ahead
    Confirm(confirm::Args),
    /// List, delete or release this hub's copies in a cluster that have no Work
    Strays(strays::Args),
}

impl Command {
    pub(super) async fn run(self, access: &Access) -> Result<()> {
        let (hub, id) = access.connect_installed().await?;
        match self {
            Self::List(args) => list::run(&hub, args).await,
            Self::Confirm(args) => confirm::run(&hub, args).await,
            Self::Strays(args) => strays::run(&hub, &id, args).await,
        }
    }
}

/// A copy whose deletion, or shrinking, is held.
struct Held {
    cluster: String,
    object: ObjectId,
    api_version: String,
    removal: Removal,
    work: Work,
}

impl Held {
    fn of(work: Work) -> Option<Self> {
        let (removal, template) = (work.mark().filter(is_held)?, &work.origin()?.template);
        Some(Self {
            cluster: work.cluster()?.into(),
            object: template.id(),
            api_version: template.api_version.clone(),
            removal,
            work,
        })
    }

    fn holds_data(&self) -> bool {
        self.removal.holds_data || self.removal.hold == Some(Hold::Data)
    }

    /// The hold, or else the brake.
    fn holder(&self) -> String {
        let holder = self.removal.hold.and(self.removal.holder(&self.work));
        holder.unwrap_or_else(|| "the brake: too many at once".into())
    }

    /// The command that lets it go, if one does.
    fn command(&self) -> Option<String> {
        (self.removal.awaits_confirmation()).then(|| confirm_command(&self.cluster, &self.object))
    }

    fn row(&self) -> [String; 5] {
        let age = output::age(self.removal.since, Timestamp::now());
        [
            self.cluster.clone(),
            self.object.to_string(),
            self.removal.reason.name().into(),
            self.holder(),
            age,
        ]
    }
}

fn is_held(removal: &Removal) -> bool {
    removal.awaits_confirmation()
        || (removal.approved.is_none()
            && removal.hold.is_some_and(|it| !it.is_lifted_by_confirming()))
}

/// By cluster and object.
async fn find(
    hub: &Connection,
    cluster: Option<&str>,
    namespace: Option<&str>,
) -> Result<Vec<Held>> {
    if let Some(name) = cluster {
        members::named(hub, name).await?;
    }
    let is_wanted = |work: &Work| {
        cluster.is_none_or(|name| work.cluster() == Some(name))
            && work.mark().as_ref().is_some_and(is_held)
    };
    let works = hub.all(is_wanted).await.context("cannot list Works")?;
    let mut held: Vec<Held> = works.into_iter().filter_map(Held::of).collect();
    held.retain(|held| namespace.is_none_or(|namespace| held.object.namespace == namespace));
    held.sort_by(|a, b| (&a.cluster, &a.object).cmp(&(&b.cluster, &b.object)));
    Ok(held)
}

/// Those that hold data stand apart, under `warning`.
fn print(held: &[Held], warning: &str) -> Result<()> {
    const HEADER: [&str; 5] = ["CLUSTER", "OBJECT", "REASON", "HELD BY", "AGE"];
    let (data, rest): (Vec<&Held>, Vec<&Held>) = held.iter().partition(|held| held.holds_data());
    if !rest.is_empty() {
        output::table(HEADER, rest.iter().map(|held| held.row()))?;
    }
    if !data.is_empty() {
        output::result(format_args!(
            "{}{warning}",
            if rest.is_empty() { "" } else { "\n" }
        ))?;
        output::table(HEADER, data.iter().map(|held| held.row()))?;
    }
    Ok(())
}
