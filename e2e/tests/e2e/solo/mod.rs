//! Tests that take `Fleet::exclusive()`, or start a fleet of their own.

mod admission;
mod brake;
mod chart;
mod cluster_status;
mod commands;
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
mod pull;
mod quiet;
mod removal;
mod restore;
mod rollouts;
mod scheduling;
mod succession;
mod versions;
