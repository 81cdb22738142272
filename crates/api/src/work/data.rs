//! What the gate asks a member before a copy goes or shrinks, and the member's answer.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Asks which data goes with a copy. It is part of the gate's [`crate::Removal`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    /// The Work's resource version when it was asked, which no other question has.
    pub id: String,
    /// Nothing else was in the way, so the answer is fresh enough to approve on.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_last: bool,
    /// Before it answers, the member is to see to it that the data outlives the copy.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub keeps_data: bool,
}

/// The data in the member that depends on a copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DataReport {
    /// The question that this answers.
    pub question: String,
    /// What would be deleted.
    #[serde(skip_serializing_if = "Sample::is_empty")]
    pub lost: Sample,
    /// What would stay, with nothing to use it.
    #[serde(skip_serializing_if = "Sample::is_empty")]
    pub left: Sample,
    /// Why the member could not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl DataReport {
    /// Whether the member has proved that nothing depends on the copy.
    pub fn is_clear(&self) -> bool {
        self.lost.is_empty() && self.left.is_empty() && self.failure.is_none()
    }
}

impl fmt::Display for DataReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcomes = [(&self.lost, "deleted"), (&self.left, "left behind")];
        let found = outcomes.iter().filter(|(objects, _)| !objects.is_empty());
        let parts: Vec<String> = found
            .map(|(objects, outcome)| format!("{objects} would be {outcome}"))
            .chain(self.failure.clone())
            .collect();
        f.write_str(&parts.join(", and "))
    }
}

/// The first few of some objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sample {
    /// Their kinds and names.
    pub names: Vec<String>,
    /// How many more there are.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub more: i32,
}

impl Sample {
    const NAMED: usize = 3;

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

impl FromIterator<String> for Sample {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let mut names = names.into_iter();
        Self {
            names: names.by_ref().take(Self::NAMED).collect(),
            more: names.count().try_into().unwrap_or(i32::MAX),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = usize::try_from(self.more).unwrap_or(0);
        f.write_str(&crate::text::and_more(self.names.join(", "), more))
    }
}
