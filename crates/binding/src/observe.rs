//! Step 1: what is there, beyond the template, its bindings and its Works, which
//! [`flotilla_copies::Observed`] has. These modules only read.

pub(crate) mod dependency;
pub(crate) mod flaps;
pub(crate) mod references;
pub(crate) mod template;
pub(crate) mod users;
