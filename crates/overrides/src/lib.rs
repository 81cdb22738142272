//! Override policies applied to a manifest. Nothing here does I/O.

mod applied;
mod apply;
mod container;
mod embedded;
mod error;
mod guard;
mod image;
mod patch;
mod readings;
mod selecting;
mod step;
mod validate;
mod variables;

pub use applied::{Applied, PolicyName};
pub use apply::apply;
pub use error::Error;
pub use readings::{AsRead, Questions, Readings, as_read};
pub use selecting::selecting;
pub use validate::validate;
