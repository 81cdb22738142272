//! Tests that take `Fleet::exclusive()`, or start a fleet of their own.

mod admission;
mod harness;
