//! `flotilla rollout`: follows a staged rollout, and steers it.

mod requests;
mod status;

use anyhow::{Context, Result, bail};
use flotilla_api::{ResourceBinding, Revision, RolloutPhase, RolloutStatus, names};
use flotilla_runtime::{Connection, Kind, Target};
use jiff::Timestamp;
use serde_json::Value;

use crate::hub::Access;
use crate::output::{self, Format};
use crate::{kinds, namespaces};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  flotilla rollout status deploy/web -n shop
  flotilla rollout undo deploy/web -n shop")]
pub(crate) enum Command {
    /// Follow a rollout to its end, and exit with 1 if it fails
    #[command(after_help = "Examples:\n  flotilla rollout status deploy/web -n shop --timeout 20m")]
    Status(status::Args),
    /// Let a stage begin that is Manual, or follows one that ran no pod, for the present revision alone
    #[command(
        after_help = "Examples:\n  flotilla rollout approve deploy/web -n shop --revision 3f9c0a71be"
    )]
    Approve {
        #[command(flatten)]
        workload: Workload,
        /// Refuse unless this is the revision being rolled out
        #[arg(long)]
        revision: Option<String>,
        /// The stage [default: the first Manual one that is not done]
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
    },
    /// Return every cluster to a good revision, and leave the template as it is
    #[command(after_help = "Examples:\n  flotilla rollout undo deploy/web -n shop")]
    Undo {
        #[command(flatten)]
        workload: Workload,
        /// A revision or a number from `rollout history` [default: the last good one]
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<String>,
    },
    /// List the latest rollouts
    #[command(after_help = "Examples:\n  flotilla rollout history deploy/web -n shop")]
    History {
        #[command(flatten)]
        workload: Workload,
        /// Print for a program
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Send a new revision to no more clusters
    #[command(after_help = "Examples:\n  flotilla rollout pause deploy/web -n shop")]
    Pause(Workload),
    /// End a pause, or try a rollout that has failed again
    #[command(after_help = "Examples:\n  flotilla rollout resume deploy/web -n shop")]
    Resume(Workload),
}

#[derive(clap::Args)]
pub(crate) struct Workload {
    #[command(flatten)]
    subject: kinds::Subject,
    #[command(flatten)]
    namespace: namespaces::Namespace,
}

impl Command {
    pub(crate) async fn run(self, access: &Access) -> Result<()> {
        use requests::Request;
        let (workload, request) = match self {
            Self::Status(args) => return status::run(access, args).await,
            Self::History { workload, output } => return history(access, &workload, output).await,
            Self::Approve {
                workload,
                revision,
                stage,
            } => (workload, Request::Approve { revision, stage }),
            Self::Undo {
                workload,
                to_revision,
            } => (workload, Request::Undo(to_revision)),
            Self::Pause(workload) => (workload, Request::Pause),
            Self::Resume(workload) => (workload, Request::Resume),
        };
        let (hub, template) = workload.locate(access).await?;
        request.make(&hub, &template).await
    }
}

impl Workload {
    async fn locate(&self, access: &Access) -> Result<(Connection, Target)> {
        let named = self.subject.named()?;
        let hub = access.connect().await?;
        let template = named.target(&hub, &self.namespace.or_default(&hub)).await?;
        Ok((hub, template))
    }
}

/// A template and its binding, as the hub has them now.
struct Seen {
    template: Value,
    binding: ResourceBinding,
}

impl Seen {
    /// `None` if the template has no binding.
    async fn read(hub: &Connection, at: &Target) -> Result<Option<Self>> {
        let id = at.id();
        let mut binding = None;
        for name in [names::binding(&id), names::binding_fallback(&id)] {
            let target = Target::hub::<ResourceBinding>(&id.namespace, &name);
            let found = hub
                .find(&target)
                .await
                .with_context(|| format!("cannot read {target}"))?;
            let found = found.map(|it| it.decode::<ResourceBinding>()).transpose()?;
            binding = found.filter(|it| it.spec.resource.id() == id);
            if binding.is_some() {
                break;
            }
        }
        // A revision is that of the template in the version that its binding names.
        let mut at = at.clone();
        if let Some(binding) = &binding {
            let (version, kind) = (&binding.spec.resource.api_version, &at.kind);
            at.kind = Kind::new(version, kind.name(), kind.plural(), kind.is_namespaced());
        }
        let Some(template) = hub
            .find(&at)
            .await
            .with_context(|| format!("cannot read {at}"))?
        else {
            bail!("the hub has no {id}: check the name, and the namespace (-n)");
        };
        let is_for_it = |binding: &ResourceBinding| {
            let named = &binding.spec.resource.uid;
            named.is_empty() || named == template.uid()
        };
        let (binding, template) = (binding.filter(is_for_it), template.value()?);
        Ok(binding.map(|binding| Self { template, binding }))
    }

    /// Fails unless the template is placed by a policy that has a `rollout`.
    async fn staged(hub: &Connection, at: &Target) -> Result<Self> {
        let seen = Self::read(hub, at).await?.with_context(|| unbound(at))?;
        if !seen.binding.is_staged() {
            let parent = seen.binding.spec.required_by.first();
            match parent.filter(|_| seen.binding.spec.placement.is_none()) {
                Some(parent) => bail!(
                    "{at} has no rollout of its own: name the workload that needs it, whose binding is {}",
                    parent.name
                ),
                None => bail!("{at} has no stages: add spec.flotilla.rollout to its policy"),
            }
        }
        Ok(seen)
    }

    /// The rollout, once the controller has answered the latest edit and the latest request.
    fn rollout(&self) -> Option<&RolloutStatus> {
        let rollout = self.binding.rollout()?;
        let requests = self.binding.rollout_requests().about(rollout);
        let is_undoing = requests.undo.is_some_and(|to| {
            let is_there =
                rollout.phase == RolloutPhase::RolledBack && rollout.stable_revision == to;
            !is_there && rollout.good_revisions().any(|good| good == to)
        });
        let is_retrying = requests.retry && rollout.phase.has_failed();
        let is_current = rollout.template == Revision::of(&self.template);
        (is_current && !is_undoing && !is_retrying).then_some(rollout)
    }
}

fn unbound(template: &Target) -> String {
    format!("no policy has placed {template}: `flotilla explain` says why")
}

async fn history(access: &Access, workload: &Workload, format: Option<Format>) -> Result<()> {
    let (hub, template) = workload.locate(access).await?;
    let seen = Seen::staged(&hub, &template).await?;
    let records = seen
        .binding
        .rollout()
        .map_or(&[][..], |it| it.history.as_slice());
    if let Some(format) = format {
        return format.print(&records);
    }
    let now = Timestamp::now();
    let rows = records.iter().map(|record| {
        [
            record.number.to_string(),
            record.revision.clone(),
            record.outcome.to_string(),
            output::age(record.started_at.0, now),
            record.change.clone(),
        ]
    });
    output::table(["NUMBER", "REVISION", "OUTCOME", "AGE", "CHANGE"], rows)
}
