//! What people are told about a fleet on which the real controllers run.

mod agreement;
mod fleet;
mod wording;
