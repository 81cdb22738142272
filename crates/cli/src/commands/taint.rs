//! `flotilla cordon`, `uncordon` and `taint`: change clusters' taints.

use anyhow::{Result, ensure};
use flotilla_admin::taints::{self, Edit, TaintChange};

use crate::flags::{CLUSTER_TYPES, HubFlags, cluster_name};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla cordon eu-1
  flotilla uncordon eu-1 eu-2")]
pub(crate) struct CordonArgs {
    /// The clusters
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla taint clusters eu-1 eu-2 gpu=only:NoSchedule
  flotilla taint eu-1 gpu-")]
pub(crate) struct Args {
    /// Names of clusters, then KEY[=VALUE]:EFFECT to add a taint or KEY[:EFFECT]- to remove one
    #[arg(required = true, value_name = "NAME|TAINT")]
    words: Vec<String>,
    /// Replace the value of a taint that has the same key and effect
    #[arg(long)]
    overwrite: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn cordon(hub: &HubFlags, args: CordonArgs) -> Result<()> {
    edit(hub, &args.names, Edit::Cordon, args.dry_run).await
}

pub(super) async fn uncordon(hub: &HubFlags, args: CordonArgs) -> Result<()> {
    edit(hub, &args.names, Edit::Uncordon, args.dry_run).await
}

pub(super) async fn taint(hub: &HubFlags, args: Args) -> Result<()> {
    let ((names, changes), overwrite) = (read(&args.words)?, args.overwrite);
    let taints = Edit::Taints { changes, overwrite };
    edit(hub, &names, taints, args.dry_run).await
}

fn read(words: &[String]) -> Result<(Vec<String>, Vec<TaintChange>)> {
    let is_taint = |word: &String| word.contains(['=', ':']) || word.ends_with('-');
    let (names, taints) = words.split_at(words.iter().position(is_taint).unwrap_or(words.len()));
    let names = match names {
        [first, rest @ ..] if CLUSTER_TYPES.contains(&first.as_str()) && !rest.is_empty() => rest,
        names => names,
    };
    ensure!(
        !names.is_empty() && !taints.is_empty(),
        "name a cluster and then a taint, as in `flotilla taint eu-1 gpu=only:NoSchedule`"
    );
    let changes: Result<Vec<TaintChange>, _> = taints.iter().map(|word| word.parse()).collect();
    Ok((names.to_vec(), changes?))
}

async fn edit(hub: &HubFlags, names: &[String], edit: Edit, dry_run: bool) -> Result<()> {
    let done = match edit {
        Edit::Cordon => "cordoned",
        Edit::Uncordon => "uncordoned",
        _ => "modified",
    };
    let suffix = if dry_run { " (dry run)" } else { "" };
    let names: Vec<String> = names.iter().map(|it| cluster_name(it)).collect();
    let hub = hub.fleet().await?.hub;
    for (name, changes) in taints::plan(&hub, &names, &edit).await? {
        if changes && !dry_run {
            taints::apply(&hub, &name, &edit).await?;
        }
        let done = if changes { done } else { "unchanged" };
        output::result(format_args!("cluster/{name} {done}{suffix}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_before_taints_and_may_follow_their_type() {
        let check = |line: &str| {
            let (names, changes) =
                read(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok()?;
            let names: Vec<String> = names.iter().map(|name| cluster_name(name)).collect();
            Some((names.join(" "), changes.len()))
        };
        assert_eq!(
            check("clusters a b k=v:NoSchedule old-"),
            Some(("a b".into(), 2))
        );
        assert_eq!(check("cluster k-"), Some(("cluster".into(), 1)));
        assert_eq!(
            check("cluster.cluster.karmada.io/a k-"),
            Some(("a".into(), 1))
        );
        for line in ["a", "k:NoSchedule", "a k- b"] {
            assert_eq!(check(line), None, "{line}");
        }
    }
}
