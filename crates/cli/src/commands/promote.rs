//! `flotilla promote`: has the hub adopt what runs in a member.

use anyhow::Result;
use flotilla_admin::promote::{self, Options, Planned};

use crate::flags::{HubFlags, MemberFlags, Subject};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla promote deploy web -C eu-1 -n shop --dry-run
  flotilla promote clusterrole/reader -C eu-1")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    /// The cluster that the object runs in
    #[arg(short = 'C', long, value_name = "NAME")]
    cluster: String,
    /// Also promote the ConfigMaps, Secrets and other objects that it refers to
    #[arg(short, long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dependencies: bool,
    /// The name of the policy to create [default: the object's, and a hash]
    #[arg(long, value_name = "NAME")]
    policy_name: Option<String>,
    #[command(flatten)]
    member: MemberFlags,
    /// Check everything, and only say what would be created
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let (object, fleet) = (args.subject.named()?, hub.fleet().await?);
    let options = Options {
        object,
        namespace: args.subject.namespace.or_default(&fleet.hub),
        cluster: args.cluster,
        kubeconfig: args.member.kubeconfig(),
        dependencies: args.dependencies,
        policy_name: args.policy_name,
    };
    let (object, state) = match promote::plan(&fleet, &options, &output::notice).await? {
        Planned::Nothing(object) => (object, "is managed by the hub already."),
        Planned::Adoption(plan) if args.dry_run => {
            for target in plan.creates() {
                output::result(format_args!("Would create {target}."))?;
            }
            let state = "would be adopted as it runs. Nothing was written.";
            (plan.object, state)
        }
        Planned::Adoption(plan) => {
            plan.apply(&output::notice).await?;
            (plan.object, "is managed by the hub now.")
        }
    };
    let cluster = &options.cluster;
    output::result(format_args!("{object} in cluster {cluster} {state}"))
}
