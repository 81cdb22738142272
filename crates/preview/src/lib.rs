//! Tells what applying manifests would do to a fleet.

pub mod server;
