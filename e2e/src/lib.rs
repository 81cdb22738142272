//! Drives the built binary and kubectl against a sandbox.
