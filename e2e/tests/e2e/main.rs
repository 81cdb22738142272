//! The end-to-end tests. They are one binary so that they can share fleets.
//!
//! Tests start in the order of their names, so all of `shared` runs side by side on one fleet
//! before each test of `solo` takes a fleet to itself.

mod charts;
mod manual;
mod released;
mod shared;
mod solo;
