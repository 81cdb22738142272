//! Tests that take `Fleet::exclusive()`, or start a fleet of their own.

mod brake;
mod cluster_status;
mod custom_resources;
mod data;
mod differential;
mod drain;
mod events;
mod explain;
mod failover;
mod harness;
mod leadership;
mod local_fleet;
mod membership;
mod outages;
mod policies;
mod quiet;
mod removal;
mod restore;
mod rollouts;
mod scheduling;
mod succession;
mod versions;
