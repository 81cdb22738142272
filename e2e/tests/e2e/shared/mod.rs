//! Tests that take `Fleet::shared()` and keep to their own namespaces.

mod clusters;
