//! A move hands on the replicas that really run, where a member's autoscaler has set them.

use flotilla_api::Work;
use flotilla_copies::{Copy, Desired, Target};

/// The shares that copies are giving up, and the replicas that run for them.
#[derive(Default)]
pub(crate) struct Carry {
    shares: u64,
    replicas: u64,
}

impl Carry {
    pub(crate) fn of(desired: &Desired<'_>, living: &[&Copy], leaving: &[&Copy]) -> Self {
        let shrinking = (living.iter())
            .filter_map(|copy| Some((*copy, desired.targets.get(&copy.cluster_name)?.replicas?)));
        let mut carry = Self::default();
        let mut is_autoscaled = false;
        for (copy, rest) in leaving.iter().map(|copy| (*copy, 0)).chain(shrinking) {
            let share = count(share_of(copy));
            let given_up = share.saturating_sub(count(rest));
            if given_up > 0 {
                is_autoscaled |= autoscaled(copy).is_some();
                carry.shares += given_up;
                carry.replicas += (count(running(copy)) * given_up).div_ceil(share);
            }
        }
        if is_autoscaled {
            carry
        } else {
            Self::default()
        }
    }

    /// Tells the Work of a target how many replicas to run as its share grows, until it has.
    pub(crate) fn hand_on(&self, work: &mut Work, target: &Target, copy: Option<&Copy>) {
        let Some((origin, share)) = work.spec.flotilla.as_mut().zip(target.replicas) else {
            return;
        };
        let growth = count(share).saturating_sub(count(copy.map_or(0, share_of)));
        if growth > 0 && self.shares > 0 {
            let taken_over = growth.saturating_mul(self.replicas).div_ceil(self.shares);
            let total = taken_over.saturating_add(count(copy.map_or(0, running)));
            // A copy that exists may be autoscaled too, and then never gets its share.
            let is_needed = |total: &i32| *total > share || copy.is_some();
            origin.carried_replicas = i32::try_from(total).ok().filter(is_needed);
        } else if share == 0 || (growth == 0 && copy.is_some_and(Copy::is_applied)) {
            origin.carried_replicas = None;
        }
    }
}

fn share_of(copy: &Copy) -> i32 {
    if copy.origin.standby {
        0
    } else {
        copy.replicas()
    }
}

fn autoscaled(copy: &Copy) -> Option<i32> {
    Some(copy.work.report()?.autoscaled.as_ref()?.replicas)
}

fn running(copy: &Copy) -> i32 {
    autoscaled(copy).unwrap_or(share_of(copy))
}

fn count(replicas: i32) -> u64 {
    replicas.try_into().unwrap_or_default()
}
