//! What a drain does with one copy.

use displaydoc::Display;
use flotilla_api::ObjectId;

use crate::bindings::explain_command;

#[derive(Clone, Debug, PartialEq, Display)]
pub enum Outcome {
    #[displaydoc("{how}")]
    Leaves {
        how: String,
        /// What it is known to wait for.
        awaited: Option<String>,
    },
    /// It is meant to stay.
    #[displaydoc("stays: {0}")]
    Stays(String),
    /// It ought to leave, and cannot.
    #[displaydoc("cannot leave: {0}")]
    Stuck(String),
    /// It leaves only once a person confirms that.
    #[displaydoc("cannot leave: {0}")]
    Held(String),
    /// A move to this cluster is still waiting, and has nowhere else to go. Nothing of it runs here.
    #[displaydoc("has no copy here, but stays placed here: {0}")]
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
