//! Runs pure planners against API servers, and knows no policy.
//!
//! A [`Controller`] plans one key at a time from a [`View`] of the caches. Whatever it reads, it
//! is woken by, and the first read of a kind starts the watch on it. `cache` and `planning` do no
//! I/O, so tests and the simulation drive them directly; `net` and `engine` add the servers.

mod cache;
mod catalog;
mod engine;
mod failure;
mod kind;
mod net;
mod panics;
mod planning;

pub use cache::{Change, Demand, Feed, Object, Scope, Store, Tag, Tags, TaskId};
pub use catalog::Catalog;
pub use engine::{Election, Engine, Fence, Metrics, Sites};
pub use failure::{Cause, Failure, Subject};
pub use kind::{Kind, Site, Target, Typed};
pub use net::{
    ConfigError, Connection, Form, Header, Lines, Listing, MemberAccess, Query, Sink, discover,
    follow, load_kubeconfig, load_kubeconfig_and_proxy,
};
pub use panics::supervise;
pub use planning::{
    Action, Answer, Attempt, Controller, Event, Fixture, Hub, Lane, Live, Load, Memo, Outcome,
    Plan, Propagation, Read, Rest, Round, Selection, Step, Template, Unknown, Unwind, View, Write,
};

/// The field manager of everything that Flotilla writes.
pub const FIELD_MANAGER: &str = "flotilla";
