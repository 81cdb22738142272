//! The inputs on which a script has passed a limit. Planners run again and again, so such a call
//! fails at once until the script or the object changes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Limit;

/// A call that came close to the limit may be within it the next time.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);
/// A script that has overrun on this many inputs, and finished on none, is probably endless. Giving
/// it the full time on each of a thousand objects would keep the workers of every namespace busy.
const PROBABLY_ENDLESS: usize = 8;
/// How often such a script gets the full time all the same, to prove itself.
const FULL_TIME_EVERY: Duration = Duration::from_secs(30);

pub(super) static OVERRUNS: Overruns = Overruns::new();

/// By the script's digest, so that an edit takes effect at once.
pub(super) struct Overruns(Mutex<BTreeMap<String, Record>>);

struct Record {
    last_run: Instant,
    has_finished: bool,
    short_time_until: Option<Instant>,
    /// By the digest of the input, each with when it may be tried again.
    overruns: BTreeMap<String, (Limit, Instant)>,
}

impl Overruns {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn has_any(&self, script: &str) -> bool {
        (self.0.lock().get(script)).is_some_and(|record| !record.overruns.is_empty())
    }

    /// The limit on time under which the call may run, or the limit that it has passed.
    pub(super) fn check(&self, script: &str, input: &str, now: Instant) -> Result<Limit, Limit> {
        let scripts = self.0.lock();
        let Some(record) = scripts.get(script) else {
            return Ok(Limit::Time);
        };
        match record.overruns.get(input) {
            Some(&(limit, until)) if now < until => Err(limit),
            _ if record.short_time_until.is_some_and(|until| now < until) => Ok(Limit::ShortTime),
            _ => Ok(Limit::Time),
        }
    }

    pub(super) fn finished(&self, script: String, now: Instant) {
        self.update(script, now, |record| {
            (record.has_finished, record.short_time_until) = (true, None);
            (record.overruns).retain(|_, (limit, _)| *limit != Limit::ShortTime);
        });
    }

    pub(super) fn overran(&self, script: String, input: &str, limit: Limit, now: Instant) {
        self.update(script, now, |record| {
            if limit == Limit::ShortTime && record.has_finished {
                return;
            }
            (record.overruns).insert(input.to_owned(), (limit, now + REMEMBERED_FOR));
            let seems_endless = !record.has_finished && record.overruns.len() >= PROBABLY_ENDLESS;
            if seems_endless && limit != Limit::ShortTime {
                record.short_time_until = Some(now + FULL_TIME_EVERY);
            }
        });
    }

    fn update(&self, script: String, now: Instant, change: impl FnOnce(&mut Record)) {
        let mut scripts = self.0.lock();
        if !scripts.contains_key(&script) {
            scripts.retain(|_, record| now < record.last_run + REMEMBERED_FOR);
        }
        let record = scripts.entry(script).or_insert_with(|| Record {
            last_run: now,
            has_finished: false,
            short_time_until: None,
            overruns: BTreeMap::new(),
        });
        record.last_run = now;
        record.overruns.retain(|_, (_, until)| now < *until);
        change(record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL_TIME: Result<Limit, Limit> = Ok(Limit::Time);

    #[test]
    fn an_overrun_holds_back_one_script_on_one_input() {
        let (overruns, start) = (Overruns::new(), Instant::now());
        overruns.overran("sound".into(), "huge", Limit::Time, start);
        let check = |script, input, after| overruns.check(script, input, start + after);
        assert_eq!(check("sound", "huge", REMEMBERED_FOR / 2), Err(Limit::Time));
        assert_eq!(check("sound", "small", Duration::ZERO), FULL_TIME);
        assert_eq!(check("edited", "huge", Duration::ZERO), FULL_TIME);
        assert_eq!(check("sound", "huge", REMEMBERED_FOR), FULL_TIME);
    }

    #[test]
    fn a_script_that_never_ends_gets_little_time_until_it_has_ended_once() {
        let (overruns, now) = (Overruns::new(), Instant::now());
        let overrun = |input: usize, limit| {
            overruns.overran("script".into(), &input.to_string(), limit, now);
        };
        (0..PROBABLY_ENDLESS).for_each(|input| overrun(input, Limit::Time));
        assert_eq!(overruns.check("script", "99", now), Ok(Limit::ShortTime));
        assert_eq!(
            overruns.check("script", "99", now + FULL_TIME_EVERY),
            FULL_TIME
        );
        overrun(99, Limit::ShortTime);

        overruns.finished("script".into(), now);
        (100..200).for_each(|input| overrun(input, Limit::Time));
        assert_eq!(overruns.check("script", "99", now), FULL_TIME);
    }
}
