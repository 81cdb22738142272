//! Talks to one API server: kubeconfigs, connections, discovery, requests and watches.
//!
//! Start at [`Connection`]. Every answer is checked against what was asked for, and every error is
//! a [`Failure`] whose [`Cause`] says what the answer proves.

mod access;
mod backoff;
mod call;
mod catalog;
mod connection;
mod discovery;
mod failure;
mod feed;
mod fence;
mod fingerprint;
mod identity;
mod kubeconfig;
mod lines;
mod list;
mod object;
mod panics;
mod path;
mod query;
mod read;
mod requests;
mod send;
mod server;
mod status;
mod transport;
mod watch;
mod write;

pub use access::MemberAccess;
pub use backoff::{FIRST_RETRY, LONGEST_RETRY, RETRY_PAUSE, backoff};
pub use catalog::Catalog;
pub use connection::Connection;
pub use failure::{Cause, Failure};
pub use feed::{Feed, Scope};
pub use fence::Fence;
pub use fingerprint::fingerprint;
pub use flotilla_api::{Event, Kind, Site, Target, Typed};
pub use kubeconfig::{ConfigError, load_kubeconfig, load_kubeconfig_and_proxy};
pub use lines::Lines;
pub use list::Listing;
pub use object::{Answer, Object, Packer};
pub use panics::{PANICS, supervise};
pub use query::{Form, Query};
pub use read::Read;
pub use status::Subject;
pub use watch::{Change, Header, Sink, follow};
pub use write::{Action, Attempt, Propagation, Write};

/// The field manager of everything that Flotilla writes.
pub const FIELD_MANAGER: &str = "flotilla";
