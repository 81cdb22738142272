//! Notices a hub that has gone back in time, even where no copy is left to show it.
//!
//! The changes to each cluster's Works are counted in the Cluster's status. The hub keeps that count
//! where no other writer of the status can erase it, and only then is it recorded in the member.
//! So the member's count is the higher only after a restore.

mod compare;
mod count;
mod record;
#[cfg(test)]
mod tests;

pub(crate) use compare::{lead_of_member, shown_epoch};
pub(crate) use count::counter;
pub(crate) use record::recorder;
