//! Slows repairs down when another writer keeps changing a copy back.

use jiff::{SignedDuration, Timestamp};

/// This many repairs within [`FIGHT_WINDOW`] are a fight. An autoscaler acts four times a minute.
const FIGHT_REPAIRS: usize = 5;
const FIGHT_WINDOW: SignedDuration = SignedDuration::from_secs(120);
/// During a fight, the time between repairs. Each one may restart pods.
const FIGHT_BACKOFF: SignedDuration = SignedDuration::from_secs(30);

/// The recent repairs of one Work's copies.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Repairs {
    /// Each with the state of the copy that called for it, since a plan may be made twice.
    recent: Vec<(String, Timestamp)>,
    fight: Option<String>,
}

impl Repairs {
    /// Whether a repair may be made now. `complaint` describes the fight, if this is one.
    pub(crate) fn allow(
        &mut self,
        state: &str,
        now: Timestamp,
        complaint: impl FnOnce() -> String,
    ) -> bool {
        self.expire(now);
        let last = self.recent.last();
        if last.is_some_and(|(last, _)| last == state) {
            return true;
        }
        if self.fight.is_some() || self.recent.len() >= FIGHT_REPAIRS {
            self.fight = Some(complaint());
            if last.is_some_and(|(_, at)| now < *at + FIGHT_BACKOFF) {
                return false;
            }
        }
        self.recent.push((state.to_owned(), now));
        true
    }

    /// The fight that is going on, and when to look at it again.
    pub(crate) fn fight(&mut self, now: Timestamp) -> Option<(&str, Timestamp)> {
        self.expire(now);
        let (_, last) = self.recent.last()?;
        let repair = Some(*last + FIGHT_BACKOFF).filter(|at| now < *at);
        let next = repair.unwrap_or(*last + FIGHT_WINDOW);
        Some((self.fight.as_deref()?, next))
    }

    fn expire(&mut self, now: Timestamp) {
        self.recent.retain(|(_, at)| now < *at + FIGHT_WINDOW);
        self.fight.take_if(|_| self.recent.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_is_fought_every_thirty_seconds_and_ends_two_minutes_after_the_last_repair() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut repairs = Repairs::default();
        let admitted: Vec<i64> = (0..70)
            .filter(|second| repairs.allow(&second.to_string(), at(*second), || "x".into()))
            .collect();
        assert_eq!(admitted, [0, 1, 2, 3, 4, 34, 64]);
        assert_eq!(repairs.fight(at(100)), Some(("x", at(184))));
        assert_eq!(repairs.fight(at(184)), None);
        assert_eq!(repairs, Repairs::default());
    }
}
