//! A cause of ill health, in the member's own words.

use flotilla_api::Reason;

/// Members word their own messages, at any length.
const QUOTED_CHARS: usize = 300;

/// The reasons that a diagnosis can have, the most telling first.
const RANKING: [Reason; 11] = [
    Reason::ImagePullFailed,
    Reason::ContainerNotCreated,
    Reason::CrashLoop,
    Reason::PodUnschedulable,
    Reason::QuotaExceeded,
    Reason::PodsRefused,
    Reason::RunFailed,
    Reason::NoStatus,
    Reason::WarningEvent,
    Reason::StatusBehind,
    Reason::NotReady,
];

/// Why a copy is not healthy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub reason: Reason,
    /// Stays the same, numbers aside, for as long as the cause does.
    summary: String,
    /// The member's own words, which may change from one retry to the next.
    detail: String,
    /// A pod that shows it.
    pub pod: Option<String>,
}

impl Diagnosis {
    pub(super) fn new(reason: Reason, summary: impl AsRef<str>, detail: &str) -> Self {
        Self {
            reason,
            summary: quoted(summary.as_ref()),
            detail: quoted(detail),
            pod: None,
        }
    }

    pub(super) fn in_pod(self, name: Option<&String>) -> Self {
        let pod = name.cloned();
        Self { pod, ..self }
    }

    /// Lower for a cause that tells more.
    pub(super) fn rank(&self) -> Option<usize> {
        RANKING.iter().position(|it| *it == self.reason)
    }

    pub fn message(&self) -> String {
        match self.detail.as_str() {
            "" => self.summary.clone(),
            detail => format!("{}: {detail}", self.summary),
        }
    }

    /// Whether an earlier reason and message already tell of this cause.
    pub(super) fn is_described_by(&self, reason: &Reason, message: &str) -> bool {
        let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        *reason == self.reason && words(message).starts_with(&words(&self.summary))
    }
}

fn quoted(text: &str) -> String {
    let chars = text.trim().trim_end_matches('.').chars().take(QUOTED_CHARS);
    String::from_iter(chars).replace(char::is_control, " ")
}
