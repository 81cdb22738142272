//! Whether a cache has caught up with the hub. Each kind has its own watch, and each lags by itself.

use flotilla_runtime::Object;

/// Whether the cached object is as the hub has it, its status aside. `live` needs only metadata.
pub fn is_up_to_date(cached: &Object, live: &Object) -> bool {
    let edits = |it: &Object| (it.generation(), it.labels(), it.meta().annotations);
    cached.uid() == live.uid()
        && (cached.sequence() >= live.sequence()
            || (live.generation() > 0 && edits(cached) == edits(live)))
}
