//! Finds why a copy is not healthy, from its own status and a few bounded reads of its member.

mod examination;
mod inquiry;
mod pods;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_runtime::{Object, Read, Site, Unknown};
use jiff::{SignedDuration, Timestamp};

pub(crate) use examination::Examination;

/// Members word their own messages, at any length.
const QUOTED_CHARS: usize = 300;

/// What is wrong with a copy, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ailment {
    ImagePullFailed,
    ContainerNotCreated,
    CrashLoop,
    PodUnschedulable,
    QuotaExceeded,
    PodsRefused,
    RunFailed,
    NoStatus,
    WarningEvent,
    StatusBehind,
    NotReady,
}

impl Ailment {
    const ALL: [Self; 11] = [
        Self::ImagePullFailed,
        Self::ContainerNotCreated,
        Self::CrashLoop,
        Self::PodUnschedulable,
        Self::QuotaExceeded,
        Self::PodsRefused,
        Self::RunFailed,
        Self::NoStatus,
        Self::WarningEvent,
        Self::StatusBehind,
        Self::NotReady,
    ];

    /// The reason of the `Healthy` condition.
    pub fn reason(self) -> &'static str {
        match self {
            Self::ImagePullFailed => "ImagePullFailed",
            Self::ContainerNotCreated => "ContainerNotCreated",
            Self::CrashLoop => "CrashLoop",
            Self::PodUnschedulable => "PodUnschedulable",
            Self::QuotaExceeded => "QuotaExceeded",
            Self::PodsRefused => "PodsRefused",
            Self::RunFailed => "RunFailed",
            Self::NoStatus => "NoStatus",
            Self::WarningEvent => "WarningEvent",
            Self::StatusBehind => "StatusBehind",
            Self::NotReady => "NotReady",
        }
    }

    pub fn from_reason(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.reason() == reason)
    }

    /// For how long a copy that is merely starting may look like this.
    pub fn patience(self) -> SignedDuration {
        SignedDuration::from_secs(match self {
            Self::NoStatus => 10,
            Self::WarningEvent | Self::StatusBehind | Self::NotReady => 60,
            _ => 0,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub ailment: Ailment,
    /// Stays the same, numbers aside, for as long as the cause does.
    summary: String,
    /// The member's own words, which may change from one retry to the next.
    detail: String,
    /// A pod that shows it.
    pub pod: Option<String>,
}

impl Diagnosis {
    fn new(ailment: Ailment, summary: impl AsRef<str>, detail: &str) -> Self {
        Self {
            ailment,
            summary: quoted(summary.as_ref()),
            detail: quoted(detail),
            pod: None,
        }
    }

    pub fn message(&self) -> String {
        match self.detail.as_str() {
            "" => self.summary.clone(),
            detail => format!("{}: {detail}", self.summary),
        }
    }

    /// Whether an earlier reason and message already tell of this cause.
    fn is_told_by(&self, reason: &str, message: &str) -> bool {
        let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        reason == self.ailment.reason() && words(message).starts_with(&words(&self.summary))
    }
}

fn quoted(text: &str) -> String {
    let chars = text.trim().trim_end_matches('.').chars().take(QUOTED_CHARS);
    chars
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// A Job counts as healthy until it has failed, even one whose pods never start.
pub(crate) fn is_an_idle_job(copy: &Object) -> bool {
    let is_idle = |job: serde_json::Value| {
        let status = &job["status"];
        // Each of a Job's conditions tells of an end or of a suspension.
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        status["ready"].as_u64().unwrap_or(0) == 0 && !conditions.any(|it| it["status"] == "True")
    };
    (copy.kind().group(), copy.kind().name()) == ("batch", "Job") && copy.value().is_ok_and(is_idle)
}

/// How much a look may cost the member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Spares it most lists of events, which no cache serves. In a burst, every copy is slow to start.
    Quick,
    Thorough,
}

/// Answers a read of a member, or says that the answer is on its way.
pub type Ask<'a> = &'a dyn Fn(Read) -> Result<Vec<Arc<Object>>, Unknown>;

/// The deepest cause to be found for a copy that is not healthy. `None` if nothing is amiss.
pub fn diagnose(
    copy: &Object,
    site: &Site,
    depth: Depth,
    now: Timestamp,
    ask: Ask<'_>,
) -> Result<Option<Diagnosis>, Unknown> {
    inquiry::Inquiry {
        site,
        depth,
        now,
        ask,
    }
    .of_copy(copy)
}
