//! A cause of ill health, in the member's own words.

use jiff::SignedDuration;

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
    pub(super) fn new(ailment: Ailment, summary: impl AsRef<str>, detail: &str) -> Self {
        Self {
            ailment,
            summary: quoted(summary.as_ref()),
            detail: quoted(detail),
            pod: None,
        }
    }

    pub(super) fn in_pod(self, name: Option<&String>) -> Self {
        let pod = name.cloned();
        Self { pod, ..self }
    }

    pub fn message(&self) -> String {
        match self.detail.as_str() {
            "" => self.summary.clone(),
            detail => format!("{}: {detail}", self.summary),
        }
    }

    /// Whether an earlier reason and message already tell of this cause.
    pub(super) fn is_described_by(&self, reason: &str, message: &str) -> bool {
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
