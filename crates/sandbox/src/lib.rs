//! A local fleet of real API servers.
