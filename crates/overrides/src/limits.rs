//! What the overrides of one object may take, so that no policy can hold up other objects.

use std::time::Duration;

/// CPU time for all the copies of an object together, enough for hundreds of rules on the largest.
pub(crate) const TIME: Duration = Duration::from_secs(5);
/// Added for each copy, so that a large fleet alone never passes the limit.
pub(crate) const TIME_PER_COPY: Duration = Duration::from_millis(250);
/// An API server accepts no larger request.
pub(crate) const LARGEST_MIB: usize = 3;
/// What may be written into one copy on the way, whether or not it stays.
pub(crate) const MOST_WRITTEN_MIB: usize = 16;
/// What variables may add to one manifest, which an API server would hardly store with more.
pub(crate) const MOST_INSERTED_MIB: usize = 1;
/// Keeps a manifest within the nesting that JSON readers accept, once it is inside a Work.
pub(crate) const DEEPEST: usize = 100;

// A small YAML document can grow without end as its aliases are expanded.
pub(crate) const MOST_YAML_VALUES: usize = 500_000;
pub(crate) const MOST_YAML_MIB: usize = 8;
pub(crate) const DEEPEST_YAML: usize = 64;
