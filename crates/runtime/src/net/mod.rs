//! Talking to one API server.

mod access;
mod connection;
mod discovery;
mod identity;
mod kubeconfig;
mod plugin;
mod query;
mod requests;
mod tls;
mod token;
mod transport;
mod watch;

pub use access::MemberAccess;
pub use connection::Connection;
pub use discovery::discover;
pub(crate) use discovery::is_unchanged;
pub use kubeconfig::{ConfigError, load_kubeconfig, load_kubeconfig_and_proxy};
pub use query::{Form, Lines, Listing, Query};
pub use watch::{Header, Sink, follow};
