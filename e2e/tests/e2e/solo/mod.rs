//! Tests that take `Fleet::exclusive()`, or start a fleet of their own.

mod admission;
mod harness;
mod custom_resources;
mod policies;
mod brake;
mod leadership;
mod outages;
mod quiet;
mod removal;
mod restore;
mod cluster_status;
mod commands;
mod local_fleet;
mod failover;
mod scheduling;
