//! The one rule for when a status is written.
//!
//! A planner says what kind of [`News`] a status is. Urgent news is written at once. Any other
//! waits its delay, in case more follows that the same write could tell, and a key writes such news
//! three times in a row and then once a second. While the key's namespace is in a burst, news that
//! nobody is waiting for lets the burst go first, for at most 30 times its delay.
//!
//! | News | Delay | In a burst, waits behind | For at most |
//! |---|---|---|---|
//! | `Urgent`, `Awaited` | None | Nothing | |
//! | `Routine` | None | Deliveries | 30 s |
//! | `Partial` | 2 s | Deliveries and other reports | 1 minute |
//! | `Pending` | 30 s | Deliveries and other reports | 15 minutes |
//!
//! So of the 11 writes that a new workload on three clusters costs the hub, only five are status.

use flotilla_api::time::after;
use jiff::{SignedDuration, Timestamp};

/// The lasting rate of one key's writes. It also stands in for a delay of none.
const INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// A larger status, such as that of a binding with many clusters, takes an interval for each part
/// of this size.
const BYTES_PER_INTERVAL: usize = 16 << 10;
/// As many as one rollout brings a copy: applied, progressing and healthy.
const IN_A_ROW: i32 = 3;
/// A burst of a thousand workloads is delivered in about this many intervals.
const BURST_FACTOR: i32 = 30;

/// What a status that is about to be written has to tell, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    /// Others would act wrongly on the status that is there now, as when it hides a failure.
    Urgent,
    /// A move or a rollout may be waiting for it.
    Awaited,
    /// It is complete, and nothing waits for it.
    Routine,
    /// It sums up reports, and some of them are still on their way.
    Partial,
    /// It would say only that nothing has happened yet.
    Pending,
}

impl News {
    fn delay(self) -> SignedDuration {
        match self {
            Self::Urgent | Self::Awaited | Self::Routine => SignedDuration::ZERO,
            // Members that work answer within this of each other.
            Self::Partial => SignedDuration::from_secs(2),
            // A controller that fails says so itself, so silence is most likely another's queue.
            Self::Pending => SignedDuration::from_secs(30),
        }
    }

    /// The least load that it waits behind.
    fn yields_to(self) -> Option<Load> {
        match self {
            Self::Urgent | Self::Awaited => None,
            Self::Routine => Some(Load::Crowded),
            Self::Partial | Self::Pending => Some(Load::Burst),
        }
    }
}

/// How much work of its namespace is going on around a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    #[default]
    Calm,
    /// Other controllers are far behind, with deliveries or with their reports.
    Burst,
    /// A burst in which deliveries are queueing.
    Crowded,
}

/// What the rule remembers of one key.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pacing {
    /// When its rate allows the next write.
    next: Timestamp,
    wait: Option<Wait>,
}

/// A status that has been held back.
#[derive(Clone, Copy)]
struct Wait {
    began: Timestamp,
    /// When it first was more than `Pending`.
    has_news_since: Option<Timestamp>,
    /// Since when it has not been behind a burst. Its delay counts from here, since the reports
    /// that a burst has held up come at its very end.
    calm_since: Option<Timestamp>,
}

/// The answer for a status that is not due yet.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(crate) until: Timestamp,
    /// It is to be looked at sooner, once this load has passed.
    pub(crate) behind: Option<Load>,
    wait: Wait,
}

impl Pacing {
    /// `None` if the status may be written now.
    pub(crate) fn hold(&self, news: News, load: Load, now: Timestamp) -> Option<Hold> {
        if news == News::Urgent {
            return None;
        }
        // What was noted before the clock was set back holds nothing.
        let is_past = |it: &Wait| it.calm_since.max(it.has_news_since).unwrap_or(it.began) <= now;
        let next = Some(self.next).filter(|it| *it <= after(now, INTERVAL * BURST_FACTOR));
        let mut wait = self.wait.filter(is_past).unwrap_or(Wait {
            began: now,
            has_news_since: None,
            calm_since: None,
        });
        if news == News::Pending {
            wait.has_news_since = None;
        } else if wait.has_news_since.is_none() {
            (wait.has_news_since, wait.calm_since) = (Some(now), None);
        }
        let since = wait.has_news_since.unwrap_or(wait.began);
        let latest = after(since, news.delay().max(INTERVAL) * BURST_FACTOR);
        let behind = news.yields_to().filter(|it| load >= *it && now < latest);
        let due = if behind.is_some() {
            wait.calm_since = None;
            latest
        } else {
            // The queues of agents are not seen from here, but the first report shows their length.
            let delay = match news {
                News::Partial => {
                    (since.duration_since(wait.began)).clamp(news.delay(), News::Pending.delay())
                }
                _ => news.delay(),
            };
            after(*wait.calm_since.get_or_insert(now), delay).min(latest)
        };
        let until = due.max(next.unwrap_or(now));
        (until > now).then_some(Hold {
            until,
            behind,
            wait,
        })
    }

    /// Notes how a look at the key has ended: with a status held back, or with none left to write.
    pub(crate) fn rest(&mut self, hold: Option<Hold>) {
        self.wait = hold.map(|hold| hold.wait);
    }

    /// Notes that a status of this size has been written, and was not urgent.
    pub(crate) fn wrote(&mut self, bytes: usize, now: Timestamp) {
        let parts = i32::try_from(bytes / BYTES_PER_INTERVAL).unwrap_or(i32::MAX);
        let cost = INTERVAL * parts.clamp(1, BURST_FACTOR);
        self.next = after(self.next.max(after(now, cost * (1 - IN_A_ROW))), cost);
        self.wait = None;
    }
}

#[cfg(test)]
mod tests;
