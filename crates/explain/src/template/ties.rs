//! Why one cluster, of equals, has a spare replica or was chosen.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{BindingSpec, Strategy, text};
use flotilla_scheduler::{Figures, Rejection};

/// A cluster that the scheduler may use.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rival<'a> {
    name: &'a str,
    /// Its static weight, or else the replicas that it could hold.
    weight: i128,
    share: Option<i128>,
}

pub(super) fn notes(
    spec: &BindingSpec,
    figures: &Figures,
    rejected: &BTreeMap<String, Rejection>,
) -> Vec<String> {
    let (Some(placement), []) = (&spec.placement, spec.components.as_slice()) else {
        return Vec::new();
    };
    let strategy = spec.has_replicas().then(|| placement.strategy());
    let mut rivals = Vec::new();
    for (name, &weight) in &figures.weights {
        let target = spec.clusters.iter().find(|it| it.name == *name);
        let share = target.map(|it| i128::from(it.replicas));
        let room = figures.room.get(name).copied().unwrap_or_default();
        let weight = match strategy {
            None | Some(Strategy::Static) => weight.into(),
            _ => i128::from(room) + share.unwrap_or_default(),
        };
        if weight > 0 && matches!(rejected.get(name), None | Some(Rejection::NotChosen)) {
            rivals.push(Rival {
                name,
                weight,
                share,
            });
        }
    }
    let mut notes = Vec::new();
    if !placement.spread_constraints.is_empty() || strategy == Some(Strategy::Aggregated) {
        notes.extend(for_a_place(&rivals));
        rivals.retain(|it| it.share.is_some());
    }
    let is_by_weight = matches!(strategy, Some(Strategy::Static | Strategy::Dynamic));
    if is_by_weight && spec.extensions().replica_limits.is_empty() {
        notes.extend(for_a_replica(&rivals));
    }
    notes
}

fn for_a_place(rivals: &[Rival<'_>]) -> Option<String> {
    let tie = Tie::among(rivals, |winner, loser| {
        winner.weight == loser.weight && winner.share.is_some() && loser.share.is_none()
    })?;
    let rule = "Among equals, a cluster that is in use stays, and otherwise the first name wins";
    Some(tie.note("a place", rule))
}

/// The Webster method gives the next replica to the greatest `weight / (2 x share + 1)`. So it was a
/// tie if one cluster's last replica had the quotient that another's next one has.
fn for_a_replica(rivals: &[Rival<'_>]) -> Option<String> {
    let tie = Tie::among(rivals, |winner, loser| {
        let [own, other] = [winner, loser].map(|it| it.share.unwrap_or_default());
        winner.weight * (2 * other + 1) == loser.weight * (2 * own - 1)
    })?;
    let (winner, loser) = (tie.winners.first()?, tie.losers.first()?);
    let are_equals = (tie.winners.union(&tie.losers)).all(|it| it.weight == winner.weight);
    let rule = match winner.name < loser.name {
        _ if !are_equals => "A tie goes to the cluster that has fewer, and then by name",
        true => "Among equals the name decides, and for this template's UID the first wins",
        false => "Among equals the name decides, and for this template's UID the last wins",
    };
    Some(tie.note("a spare replica", rule))
}

#[derive(Default)]
struct Tie<'a> {
    winners: BTreeSet<&'a Rival<'a>>,
    losers: BTreeSet<&'a Rival<'a>>,
}

impl<'a> Tie<'a> {
    fn among(
        rivals: &'a [Rival<'a>],
        has_won: impl Fn(&Rival<'a>, &Rival<'a>) -> bool,
    ) -> Option<Self> {
        let mut tie = Self::default();
        for winner in rivals {
            for loser in rivals.iter().filter(|loser| has_won(winner, loser)) {
                tie.winners.insert(winner);
                tie.losers.insert(loser);
            }
        }
        (!tie.winners.is_empty()).then_some(tie)
    }

    fn note(&self, prize: &str, rule: &str) -> String {
        let [winners, losers] =
            [&self.winners, &self.losers].map(|side| text::list(side.iter().map(|it| it.name), 6));
        format!("{winners} won a tie with {losers} for {prize}. {rule}.")
    }
}
