//! What Flotilla's commands do and report, for any front end.
//!
//! Each public module is one command, or a few that belong together. Its functions take typed
//! options, and return a typed report. An error gives its cause and then what helps, never holds a
//! Secret's value, and is shown with `{:#}`. That of a request downcasts to the client's `Failure`.
//!
//! No function prints, prompts or exits: what there is to say on the way goes to a [`Notify`]
//! callback. A command that can first show what it will do has a function `plan`, which changes
//! nothing, and the plan has a method `apply`.

pub mod certificates;
pub mod deletions;
pub mod diff;
pub mod doctor;
pub mod drain;
pub mod explain;
pub mod get;
pub mod init;
pub mod join;
pub mod logs;
pub mod pause;
pub mod plan;
pub mod promote;
pub mod rollout;
pub mod status;
pub mod strays;
pub mod taints;
pub mod uninstall;
pub mod unjoin;

// What the commands share.
mod agent;
mod bindings;
mod builtin;
pub mod hub;
mod kinds;
mod leases;
mod member_data;
mod members;
mod notice;
mod objects;
mod push_account;
mod replicas;
mod tokens;
pub mod wait;
pub mod workload_controllers;

pub use hub::{Fleet, Kubeconfig};
pub use kinds::{ObjectName, TypeName};
pub use notice::{Notice, Notify};
