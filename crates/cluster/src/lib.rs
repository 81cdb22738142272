//! Member health, capacity and taints, and joining a fleet.
