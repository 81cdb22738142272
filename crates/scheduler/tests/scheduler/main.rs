//! The scheduler's behaviour, through its pure decision and its planners.

mod capacity;
mod companions;
mod failover;
mod left_data;
mod limits;
mod placement;
mod planners;
mod properties;
mod resumption;
mod worked_examples;
mod world;
