//! Step 2: what is wanted. These modules return values, and ask for no write.

pub(crate) mod carry;
pub(crate) mod moves;
pub(crate) mod removal;
pub(crate) mod revision;
pub(crate) mod shares;
pub(crate) mod targets;
pub(crate) mod wait;
