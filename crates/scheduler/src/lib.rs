//! Divides a binding over clusters.
