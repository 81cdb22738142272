//! The taints that a person sets: cordons, drains, and changes in kubectl's syntax.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use flotilla_api::selector::{is_label_key, is_label_value};
use flotilla_api::{Cluster, SelectorError, Taint, TaintEffect, keys};
use flotilla_cluster::is_automatic_taint;

const CORDON: (&str, TaintEffect) = (keys::TAINT_UNSCHEDULABLE, TaintEffect::NoSchedule);
const DRAIN: (&str, TaintEffect) = (keys::TAINT_DRAINING, TaintEffect::NoExecute);

#[derive(Clone, Debug)]
pub enum Edit {
    Cordon,
    /// Only its taints. [`crate::drain`] also checks and follows it.
    Drain,
    /// Ends a drain too.
    Uncordon,
    Taints {
        changes: Vec<TaintChange>,
        /// Replace the value of a taint that has the same key and effect.
        overwrite: bool,
    },
}

impl Edit {
    pub(crate) fn applied_to(&self, cluster: &Cluster) -> Result<Cluster> {
        let mut after = cluster.clone();
        let taints = &mut after.spec.taints;
        match self {
            Self::Cordon => add(taints, CORDON),
            Self::Drain => [CORDON, DRAIN].into_iter().for_each(|it| add(taints, it)),
            Self::Uncordon => taints.retain(|taint| ![CORDON, DRAIN].contains(&identity(taint))),
            Self::Taints { changes, overwrite } => change(taints, changes, *overwrite)?,
        }
        Ok(after)
    }
}

fn add(taints: &mut Vec<Taint>, (key, effect): (&str, TaintEffect)) {
    if !taints.iter().any(|taint| identity(taint) == (key, effect)) {
        taints.push(taint(key, "", effect));
    }
}

fn taint(key: &str, value: &str, effect: TaintEffect) -> Taint {
    Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect,
        time_added: None,
    }
}

fn identity(taint: &Taint) -> (&str, TaintEffect) {
    (&taint.key, taint.effect)
}

/// `KEY[=VALUE]:EFFECT` adds a taint, `KEY:EFFECT-` removes one, and `KEY-` all with that key.
#[derive(Clone, Debug, PartialEq)]
pub enum TaintChange {
    Add(Taint),
    Remove(String, Option<TaintEffect>),
}

impl FromStr for TaintChange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let removed = text.strip_suffix('-');
        let whole = removed.unwrap_or(text);
        let (pair, effect) = match whole.split_once(':') {
            Some((pair, "NoSchedule")) => (pair, Some(TaintEffect::NoSchedule)),
            Some((pair, "NoExecute")) => (pair, Some(TaintEffect::NoExecute)),
            Some((_, other)) => bail!(
                "{other:?} is not an effect that a cluster's taint can have: use NoSchedule or NoExecute"
            ),
            None => (whole, None),
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let (key, value) = (key.to_owned(), value.to_owned());
        ensure!(is_label_key(&key), SelectorError::Key(key));
        ensure!(is_label_value(&value), SelectorError::Value(value));
        ensure!(
            !is_automatic_taint(&key, effect.unwrap_or_default()),
            "{key}:NoSchedule follows the cluster's readiness, so a change would not last"
        );
        match (removed, effect) {
            (Some(_), effect) => Ok(Self::Remove(key, effect)),
            (None, Some(effect)) => Ok(Self::Add(taint(&key, &value, effect))),
            (None, None) => bail!(
                "{text:?} is not a taint: write KEY[=VALUE]:EFFECT to add one, and KEY[:EFFECT]- to remove one"
            ),
        }
    }
}

impl TaintChange {
    fn subject(&self) -> (&str, Option<TaintEffect>) {
        match self {
            Self::Add(taint) => (&taint.key, Some(taint.effect)),
            Self::Remove(key, effect) => (key, *effect),
        }
    }

    fn covers(&self, (key, effect): (&str, Option<TaintEffect>)) -> bool {
        let (own_key, own_effect) = self.subject();
        own_key == key && own_effect.zip(effect).is_none_or(|(a, b)| a == b)
    }
}

fn change(taints: &mut Vec<Taint>, changes: &[TaintChange], overwrite: bool) -> Result<()> {
    for (index, change) in changes.iter().enumerate() {
        let subject @ (key, _) = change.subject();
        let is_repeated = changes[..index].iter().any(|it| it.covers(subject));
        ensure!(!is_repeated, "{key} is named twice: give each taint once");
        let is_meant = |taint: &Taint| change.covers((&taint.key, Some(taint.effect)));
        match (change, taints.iter().position(is_meant)) {
            (TaintChange::Add(new), None) => taints.push(new.clone()),
            // Its time stays, or a toleration's clock would start again.
            (TaintChange::Add(new), Some(at)) if overwrite => {
                taints[at].value.clone_from(&new.value)
            }
            (TaintChange::Add(_), Some(_)) => bail!(
                "it has a taint {key} with that effect already: pass --overwrite to replace it"
            ),
            (TaintChange::Remove(..), Some(_)) => taints.retain(|taint| !is_meant(taint)),
            (TaintChange::Remove(..), None) => bail!("it has no such taint {key}"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(cluster: &mut Cluster, words: &str, overwrite: bool) -> Result<String> {
        let changes: Result<Vec<_>, _> = words.split(' ').map(str::parse).collect();
        let changes = changes?;
        *cluster = Edit::Taints { changes, overwrite }.applied_to(cluster)?;
        let told = |it: &Taint| format!("{}={}:{:?}", it.key, it.value, it.effect);
        Ok(cluster
            .spec
            .taints
            .iter()
            .map(told)
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn taints_are_added_replaced_and_removed_as_by_kubectl() {
        for (words, overwrite, expected) in [
            (
                "b.io/c:NoExecute",
                false,
                Ok("a=1:NoSchedule a=:NoExecute b.io/c=:NoExecute"),
            ),
            ("a=2:NoSchedule", true, Ok("a=2:NoSchedule a=:NoExecute")),
            ("a:NoExecute-", false, Ok("a=1:NoSchedule")),
            ("a=1:NoSchedule-", false, Ok("a=:NoExecute")),
            ("a-", false, Ok("")),
            ("a=2:NoSchedule", false, Err("--overwrite")),
            ("b-", false, Err("no such taint b")),
            ("b:NoSchedule b-", false, Err("named twice")),
            ("b=1", false, Err("is not a taint")),
            (
                "b:PreferNoSchedule",
                false,
                Err("use NoSchedule or NoExecute"),
            ),
            ("b=c=d:NoSchedule", false, Err("not a valid label value")),
            ("-", false, Err("not a valid label key")),
            (
                "cluster.karmada.io/not-ready-",
                false,
                Err("would not last"),
            ),
        ] {
            let cluster = &mut Cluster::default();
            changed(cluster, "a=1:NoSchedule a:NoExecute", false).unwrap();
            match (changed(cluster, words, overwrite), expected) {
                (Ok(found), Ok(expected)) => assert_eq!(found, expected),
                (Err(error), Err(part)) => assert!(error.to_string().contains(part), "{error}"),
                (found, _) => panic!("{words}: {found:?}"),
            }
        }
    }

    #[test]
    fn uncordon_undoes_any_number_of_cordons_and_drains_and_nothing_else() {
        let mut cluster = Cluster::default();
        changed(&mut cluster, "own:NoExecute", false).unwrap();
        let before = cluster.clone();
        for step in [Edit::Cordon, Edit::Drain, Edit::Drain] {
            cluster = step.applied_to(&cluster).unwrap();
        }
        assert!(cluster.is_draining() && cluster.spec.taints.len() == 3);
        assert_eq!(Edit::Uncordon.applied_to(&cluster).unwrap(), before);
    }
}
