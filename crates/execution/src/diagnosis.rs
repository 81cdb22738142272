//! Finds why a copy is not healthy, from its own status and a few bounded reads of its member.

mod cause;
mod pods;
mod schedule;
mod search;
mod status;
#[cfg(test)]
mod tests;

pub use cause::Diagnosis;
pub(crate) use schedule::DiagnosisSchedule;
pub use search::{Ask, Depth, diagnose};
pub(crate) use status::is_an_idle_job;
