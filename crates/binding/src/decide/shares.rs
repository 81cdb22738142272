//! The share that each Work carries while replicas move.

use flotilla_api::{Hold, Move, Share};
use flotilla_copies::{Copy, Target};

use super::moves::Moves;
use super::wait::Wait;

/// The share that a target's Work is to carry now, and what keeps it from its final one.
pub(crate) fn of_target(
    target: &Target,
    copy: Option<&Copy>,
    moves: &Moves<'_>,
) -> (Option<Share>, Option<Wait>) {
    let Some(wanted) = target.replicas else {
        return (None, None);
    };
    let of = moves.desired.total();
    let share = |replicas| Some(Share { replicas, of });
    let Some(copy) = copy.filter(|copy| !copy.origin.standby) else {
        return (share(wanted), None);
    };
    let kept = kept(copy, of).map_or(0, |kept| kept.replicas);
    let wait_to_shrink = match moves.order {
        Move::MakeBeforeBreak if kept > wanted && !moves.protects_nothing(copy) => {
            let mut others = moves.unproven.clone();
            others.retain(|name| *name != copy.cluster_name);
            Wait::others(&others, Wait::Healthy)
        }
        _ if kept > 0 && moves.hands_all_on(target) => {
            Wait::others(&moves.untried, Wait::DryRunAccepted)
        }
        _ => None,
    };
    if wait_to_shrink.is_some() {
        (share(kept), wait_to_shrink)
    } else if wanted > copy.replicas() && moves.holds_back(target) {
        // It may return to what it ran before it was scaled to 0.
        let resumed = moves.scaled_share(copy).min(wanted);
        (share(copy.replicas().max(resumed)), moves.wait_to_grow())
    } else {
        (share(wanted), None)
    }
}

/// The share of a copy that is leaving. While its data holds the move no other copy may grow, so it
/// runs the replicas that the template has gained, and is the first to give them back.
pub(crate) fn of_leaving(copy: &Copy, moves: &Moves<'_>) -> Option<Share> {
    let (old, of) = (copy.origin.share?, moves.desired.total());
    let own = old.less_its_part_of_a_fall(of);
    let holds_the_move = copy.hold() == Some(Hold::Data)
        && moves.with_data.first() == Some(&copy.cluster_name.as_str());
    if !holds_the_move || of == old.of {
        return Some(own);
    }
    let others = (moves.desired.seen.copies.iter())
        .filter(|it| !it.origin.standby && it.cluster_name != copy.cluster_name);
    let running = |other: &Copy| match moves.desired.targets.get(&other.cluster_name) {
        Some(target) => other.replicas().min(target.replicas.unwrap_or_default()),
        None => kept(other, of).map_or(0, |it| it.replicas),
    };
    let rest = others.fold(of, |rest, it| rest.saturating_sub(running(it)));
    Some(match rest.max(old.less_the_whole_fall(of)) {
        replicas if of < old.of => Share {
            replicas: replicas.min(own.replicas),
            of,
        },
        replicas if replicas > old.replicas => Share { replicas, of },
        _ => own,
    })
}

/// What a copy keeps while it waits.
fn kept(copy: &Copy, total: i32) -> Option<Share> {
    Some(copy.origin.share?.less_its_part_of_a_fall(total))
}
