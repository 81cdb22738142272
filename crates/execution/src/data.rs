//! Which data in a member would be lost or left behind if a copy were deleted or shrunk.

mod inventory;
mod questions;

pub use inventory::{Inventory, MemberReader};
pub(crate) use questions::Questions;
