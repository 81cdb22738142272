//! What Flotilla's commands do and report, for any front end.
//!
//! Each public module is one command. Its functions take typed options, and return a typed report
//! or an [`Error`]. None prints, prompts or exits.

mod error;
pub mod explain;
pub mod hub;
mod kinds;
mod leases;
mod members;
mod objects;
mod replicas;
pub mod status;

pub use error::{Error, ErrorKind, Result};
pub use hub::{Fleet, Kubeconfig};
pub use kinds::{ObjectName, TypeName};
