//! The real planners, run against a model of the API server.
