//! Tests that take `Fleet::empty()`, and install Flotilla themselves.

mod admission;
mod chart;
mod commands;
mod pull;
