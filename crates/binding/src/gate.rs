//! Step 4: whether a copy may go, or shrink at the cost of data. Execution does neither without the
//! approval that `approve` writes on the Work.

pub(crate) mod approve;
mod contents;
mod data;
pub(crate) mod left_data;
pub(crate) mod mark;
mod orphans;
pub(crate) mod shrink;
pub(crate) mod surplus;
