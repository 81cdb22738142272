//! The end-to-end tests. They are one binary so that they can share one fleet.
//!
//! Tests start in the order of their names, so all of `shared` runs side by side before `solo`
//! takes the fleet one test at a time.

mod shared;
mod solo;
