//! What a plan is asked about.

use jiff::Timestamp;

use crate::input::Manifest;

/// What `kubectl` would be asked to do.
#[derive(Clone)]
pub struct Request {
    pub manifests: Vec<Manifest>,
    pub verb: Verb,
    pub namespace: Namespace,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Apply,
    Delete,
}

/// The namespace of the manifests that name none.
#[derive(Clone, Debug)]
pub enum Namespace {
    Default(String),
    /// A manifest that names another is an error.
    Required(String),
}
