//! How each policy fares with one template, and why, for showing to a person.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Claim, ObjectId, PolicyMatch, PropagationPolicy, Rank, ResourceSelector};

use super::selects;
use crate::status::nearest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Claims(Rank),
    Lost(Rank, Defeat),
    /// It would match, but for what looks like a slip of the pen.
    NearMiss {
        written: String,
        meant: String,
    },
    /// It selects this kind by labels that the template lacks.
    OtherLabels,
}

/// Why a policy that matches does not get the template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defeat {
    /// It would win a new template, but the other had this one first.
    Incumbent,
    /// A cluster-wide policy placed the template to limit the namespace.
    Reserved,
    Scope,
    Priority {
        own: i32,
        other: i32,
    },
    Specificity,
    Alphabet,
}

/// The policies that match a template or come close. `held` is the claim on its binding.
pub fn standings(
    policies: &[Arc<PropagationPolicy>],
    template: &ObjectId,
    labels: &BTreeMap<String, String>,
    held: Option<&Claim>,
) -> Vec<(Arc<PropagationPolicy>, Standing)> {
    let mut alive = policies.to_vec();
    alive.retain(|policy| policy.metadata.deletion_timestamp.is_none());
    let holds =
        |policy: &PropagationPolicy| held.is_some_and(|it| it.policy == policy.policy_ref());
    let mut winner = flotilla_api::choose_policy(&alive, template, labels, holds);
    // Which other kinds are reserved depends on the hub's RBAC, which the binding's claim reflects.
    let holder = (alive.iter()).find(|it| holds(it) && selects(it, template, labels));
    let is_overruled = winner.is_some_and(|it| it.metadata.namespace.is_some());
    let is_reserved = holder.is_some_and(|it| it.metadata.namespace.is_none())
        && (template.is_a_limit() || (template.may_limit_a_tenant() && is_overruled));
    if is_reserved && is_overruled {
        winner = holder;
    }
    let winner = winner.and_then(|policy| PolicyMatch::of(policy, template, labels));
    let standing = |policy: &Arc<PropagationPolicy>| {
        let standing = match PolicyMatch::of(policy, template, labels).zip(winner.as_ref()) {
            Some((own, winner)) if own.name == winner.name => Standing::Claims(own.rank),
            Some((own, _)) if is_reserved && !own.name.namespace.is_empty() => {
                Standing::Lost(own.rank, Defeat::Reserved)
            }
            Some((own, winner)) => Standing::Lost(own.rank, defeat(&own, winner)),
            None => miss(policy, template, labels)?,
        };
        Some((policy.clone(), standing))
    };
    alive.iter().filter_map(standing).collect()
}

fn defeat(loser: &PolicyMatch<'_>, winner: &PolicyMatch<'_>) -> Defeat {
    let ((own_scope, own), (other_scope, other)) =
        (loser.policy.standing(), winner.policy.standing());
    if outranks(loser, winner) {
        Defeat::Incumbent
    } else if own_scope != other_scope {
        Defeat::Scope
    } else if own != other {
        Defeat::Priority { own, other }
    } else if loser.rank != winner.rank {
        Defeat::Specificity
    } else {
        Defeat::Alphabet
    }
}

fn outranks<'a>(one: &'a PolicyMatch<'a>, other: &'a PolicyMatch<'a>) -> bool {
    one.precedence() > other.precedence()
}

fn miss(
    policy: &PropagationPolicy,
    template: &ObjectId,
    labels: &BTreeMap<String, String>,
) -> Option<Standing> {
    let scope = policy.metadata.namespace.as_deref().unwrap_or_default();
    let matches = |selector: ResourceSelector| selector.rank(scope, template, labels).is_some();
    let mut has_other_labels = false;
    for selector in &policy.spec.resource_selectors {
        for (written, meant, mended) in mendings(selector, template, labels) {
            if matches(mended) {
                return Some(Standing::NearMiss { written, meant });
            }
        }
        has_other_labels |= matches(ResourceSelector {
            label_selector: None,
            ..selector.clone()
        });
    }
    has_other_labels.then_some(Standing::OtherLabels)
}

/// Each small change that a selector may need: what it says, what it would say, and the result.
fn mendings(
    selector: &ResourceSelector,
    template: &ObjectId,
    labels: &BTreeMap<String, String>,
) -> Vec<(String, String, ResourceSelector)> {
    type Field = fn(&mut ResourceSelector) -> &mut String;
    let fields: [(&str, &str, &str, Field); 3] = [
        ("name", &selector.name, &template.name, |it| &mut it.name),
        ("kind", &selector.kind, &template.kind, |it| &mut it.kind),
        (
            "namespace",
            &selector.namespace,
            &template.namespace,
            |it| &mut it.namespace,
        ),
    ];
    let mut found = Vec::new();
    for (what, written, meant, field) in fields {
        let is_close = || nearest(written, std::iter::once(meant.to_owned())).is_some();
        if written != meant && (written.eq_ignore_ascii_case(meant) || is_close()) {
            let mut mended = selector.clone();
            meant.clone_into(field(&mut mended));
            found.push((format!("{what} {written:?}"), format!("{meant:?}"), mended));
        }
    }
    if selector.kind == template.kind && selector.group() != template.group {
        let (api_version, meant) = match template.group.as_str() {
            "" => ("v1".to_owned(), "\"v1\"".to_owned()),
            group => (format!("{group}/v1"), format!("one of group {group:?}")),
        };
        let written = format!("apiVersion {:?}", selector.api_version);
        found.push((
            written,
            meant,
            ResourceSelector {
                api_version,
                ..selector.clone()
            },
        ));
    }
    let wanted = selector
        .label_selector
        .iter()
        .flat_map(|it| &it.match_labels);
    for (key, value) in wanted.flatten() {
        let written = format!("{key}={value}");
        let pairs = labels.iter().map(|(key, value)| format!("{key}={value}"));
        if let Some(meant) = nearest(&written, pairs).filter(|meant| *meant != written) {
            let mut mended = selector.clone();
            let pairs = mended.label_selector.get_or_insert_default();
            pairs.match_labels.get_or_insert_default().remove(key);
            found.push((format!("label {written:?}"), format!("{meant:?}"), mended));
        }
    }
    found
}
