//! Turns templates and policies into claims and bindings.
