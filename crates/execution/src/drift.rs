//! Finds what was changed in a copy and by whom, and works out what a repair must write.

mod compare;
mod content;
mod managed_fields;
mod member_fields;
mod merge;
mod owners;
mod refused;
mod repairs;
mod report;
#[cfg(test)]
mod tests;
mod unseen;

pub(crate) use compare::{Change, compare};
pub(crate) use content::ContentDigest;
pub(crate) use managed_fields::has_unapplied_fields;
pub(crate) use member_fields::MemberFields;
pub(crate) use merge::{Merge, empties_a_field, keep_as_admitted};
pub(crate) use refused::RefusedFields;
pub(crate) use repairs::Repairs;
pub(crate) use report::{list, summary};
pub(crate) use unseen::unseen_changes;
