//! Clients, indexed caches, queues, writes, events, leader election and metrics.
