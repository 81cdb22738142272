//! What a kind means: replicas, health, status, dependencies and pruning.
