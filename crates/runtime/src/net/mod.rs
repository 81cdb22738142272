//! Talking to one API server.

mod connection;
mod discovery;
mod kubeconfig;
mod requests;
mod transport;
mod watch;

pub use connection::Connection;
pub use discovery::discover;
pub use kubeconfig::{ConfigError, load_kubeconfig};
pub use watch::{Sink, follow};
