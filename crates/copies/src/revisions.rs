//! The revisions of a template whose policy has a `rollout`.
//!
//! A revision is a digest of all that shapes the copies: its [`Inputs`]. The `rollout` controller
//! keeps them in the [`Store`], and says in the binding's status which one each cluster is due. It
//! then copies that status to the store's [`Record`]. The `binding` controller renders a revision
//! only for a cluster on which both agree. So whichever of the two runs first, and wherever one
//! crashes, no revision reaches a cluster before its stage.

mod environment;
mod followers;
mod inputs;
mod latest;
mod record;
mod source;
mod staging;
mod store;

pub use environment::Environment;
pub use followers::{Followers, Leader};
pub(crate) use inputs::overrides_in_reach;
pub use inputs::{Captured, Inputs, Pin, unmark, unmarked};
pub use record::Record;
pub use source::Source;
pub use staging::{Revisions, Staging, policy_has_a_rollout};
pub use store::Store;
