//! What a drain does with one copy.

use std::fmt;

use flotilla_api::ObjectId;

use crate::bindings::explain_command;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Leaves {
        how: String,
        /// What it is known to wait for.
        awaited: Option<String>,
    },
    /// It is meant to stay.
    Stays(String),
    /// It ought to leave, and cannot.
    Stuck(String),
    /// It leaves only once a person confirms that.
    Held(String),
    /// A move to this cluster is still waiting, and has nowhere else to go. Nothing of it runs here.
    NoCopy(String),
}

impl Outcome {
    pub(super) fn why_stuck(&self, _: &ObjectId) -> Option<String> {
        match self {
            Self::Stuck(why) | Self::Held(why) => Some(why.clone()),
            _ => None,
        }
    }

    /// For a copy that is to leave.
    pub(super) fn why_still_here(&self, copy: &ObjectId) -> Option<String> {
        let Self::Leaves { how, awaited } = self else {
            return None;
        };
        let unexplained = || format!("{how}; `{}` says how far it is", explain_command(copy));
        Some(awaited.clone().unwrap_or_else(unexplained))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leaves { how, .. } => f.write_str(how),
            Self::Stays(why) => write!(f, "stays: {why}"),
            Self::Stuck(why) | Self::Held(why) => write!(f, "cannot leave: {why}"),
            Self::NoCopy(why) => write!(f, "has no copy here, but stays placed here: {why}"),
        }
    }
}
