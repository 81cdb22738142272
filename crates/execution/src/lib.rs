//! Applies Works to members and reports their status.
