//! What every controller looks up on the hub in the same way, and the indexes behind that.

pub use flotilla_runtime::lookup::*;
