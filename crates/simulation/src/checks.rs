//! What must hold, judged by what the user did and what the members run, never by what Flotilla
//! believes. A violation is described in words.

pub(crate) mod convergence;
pub(crate) mod data;
pub(crate) mod neighbours;
pub(crate) mod safety;
pub(crate) mod stages;
