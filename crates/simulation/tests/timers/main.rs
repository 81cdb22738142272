//! What must still hold, or must have happened, once every timer has run out, and what must not
//! wait for one.
//!
//! The end-to-end tests check the same scenarios on real API servers, up to the moment when the
//! controllers have answered. Here the clock is virtual, so half an hour costs nothing.

mod brake;
mod fleet;
mod moves;
mod races;
mod removals;
mod same_apply;
mod shuffled;
