//! `flotilla taint`: changes clusters' taints, in kubectl's syntax.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::Cluster;
use flotilla_cluster::upkeep::{self, TaintChange};
use flotilla_runtime::{Cause, Connection, Write};

use crate::hub::Access;
use crate::{members, output};

/// The controllers write a Cluster's status at any moment, which fails an edit's precondition.
const ATTEMPTS: usize = 20;
const TYPES: [&str; 2] = ["cluster", "clusters"];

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

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let (names, changes) = read(&args.words)?;
    let (hub, _) = access.connect_installed().await?;
    let overwrite = args.overwrite;
    let change = move |cluster: &mut Cluster| -> Result<()> {
        Ok(upkeep::taint(cluster, &changes, overwrite)?)
    };
    edit_all(&hub, &names, args.dry_run, "modified", &change).await
}

fn read(words: &[String]) -> Result<(Vec<String>, Vec<TaintChange>)> {
    let is_taint = |word: &String| word.contains(['=', ':']) || word.ends_with('-');
    let (names, taints) = words.split_at(words.iter().position(is_taint).unwrap_or(words.len()));
    let names = match names {
        [first, rest @ ..] if TYPES.contains(&first.as_str()) && !rest.is_empty() => rest,
        names => names,
    };
    ensure!(
        !names.is_empty() && !taints.is_empty(),
        "name a cluster and then a taint, as in `flotilla taint eu-1 gpu=only:NoSchedule`"
    );
    let changes: Result<Vec<TaintChange>, _> = taints.iter().map(|word| word.parse()).collect();
    Ok((names.to_vec(), changes?))
}

type Change<'a> = &'a (dyn Fn(&mut Cluster) -> Result<()> + Sync);

/// Tries the change on every cluster before it writes any.
pub(super) async fn edit_all(
    hub: &Connection,
    names: &[String],
    dry_run: bool,
    done: &str,
    change: Change<'_>,
) -> Result<()> {
    let names: Vec<String> = names.iter().map(|name| bare(name).to_owned()).collect();
    let mut edits = Vec::new();
    for cluster in members::chosen(hub, &names).await? {
        edits.push((
            cluster.name().to_owned(),
            changed(&cluster, change)?.is_some(),
        ));
    }
    for (name, changes) in edits {
        if changes && !dry_run {
            edit(hub, &name, change).await?;
        }
        let done = if changes { done } else { "unchanged" };
        let suffix = if dry_run { " (dry run)" } else { "" };
        output::result(format_args!("cluster/{name} {done}{suffix}"))?;
    }
    Ok(())
}

pub(super) async fn edit(hub: &Connection, name: &str, change: Change<'_>) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let Some(write) = changed(&members::named(hub, name).await?, change)? else {
            return Ok(());
        };
        match hub.perform(&write).await {
            Err(failure) if failure.cause == Cause::Conflict => {}
            written => {
                return written
                    .map(drop)
                    .with_context(|| format!("cannot write {}", write.target));
            }
        }
    }
    bail!("Cluster {name} keeps changing: try again")
}

fn changed(cluster: &Cluster, change: Change<'_>) -> Result<Option<Write>> {
    let mut after = cluster.clone();
    change(&mut after).with_context(|| format!("cannot change cluster {}", cluster.name()))?;
    Ok(Write::update(cluster, &after))
}

/// Without the type that `kubectl get clusters -o name` puts before it.
pub(super) fn bare(name: &str) -> &str {
    let is_type = |word: &str| TYPES.contains(&word.trim_end_matches(".cluster.karmada.io"));
    let parts = name.split_once('/').filter(|(first, _)| is_type(first));
    parts.map_or(name, |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_before_taints_and_may_follow_their_type() {
        let check = |line: &str| {
            let (names, changes) =
                read(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok()?;
            let names: Vec<&str> = names.iter().map(|name| bare(name)).collect();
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
