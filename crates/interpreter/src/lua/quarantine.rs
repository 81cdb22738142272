//! Scripts that lately passed a limit. Running one again for each of a thousand objects would
//! hold up every other kind, so it fails at once instead.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Limit;

const DURATION: Duration = Duration::from_secs(30);

pub(super) static QUARANTINE: Quarantine = Quarantine::new();

/// By the script's digest, so that an edit takes effect at once.
pub(super) struct Quarantine(Mutex<BTreeMap<String, (Limit, Instant)>>);

impl Quarantine {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn check(&self, digest: &str, now: Instant) -> Result<(), Limit> {
        match self.0.lock().get(digest) {
            Some(&(limit, until)) if now < until => Err(limit),
            _ => Ok(()),
        }
    }

    pub(super) fn admit(&self, digest: String, limit: Limit, now: Instant) {
        let mut scripts = self.0.lock();
        scripts.retain(|_, (_, until)| now < *until);
        scripts.insert(digest, (limit, now + DURATION));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_one_script_for_a_while() {
        let (quarantine, start) = (Quarantine::new(), Instant::now());
        quarantine.admit("endless".into(), Limit::Time, start);
        assert_eq!(
            quarantine.check("endless", start + DURATION / 2),
            Err(Limit::Time)
        );
        assert_eq!(quarantine.check("other", start), Ok(()));
        assert_eq!(quarantine.check("endless", start + DURATION), Ok(()));
    }
}
