//! Deletes the revisions and the progress of a rollout that is over.

use flotilla_api::conditions::whole_seconds;
use flotilla_copies::Observed;
use flotilla_copies::revisions::{Record, Store};
use flotilla_runtime::{Plan, Unknown, View, Write};
use jiff::SignedDuration;

use crate::report;

/// A template that comes back within this time of its last copy's removal goes on with its rollout.
/// It covers a slow uninstall and install, and keeps no record for good.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(1);

/// For a template whose policy has no `rollout`.
pub(crate) fn without_stages(seen: &Observed, view: View<'_>) -> Result<Plan, Unknown> {
    let mut writes = Store::open(&seen.id, view)?.delete_all();
    writes.extend(seen.binding().and_then(report::erase));
    Ok(last_writes(writes))
}

/// For a template with no binding and no copy. Its revisions go with it, since they have its
/// content and its Secrets. The record, which has only digests, stays for [`REMEMBERED`].
pub(crate) fn after_deletion(seen: &Observed, view: View<'_>) -> Result<Plan, Unknown> {
    let store = Store::open(&seen.id, view)?;
    let has_run = |it: &&Record| !it.status.stable_revision.is_empty();
    if let Some(record) = store.record.as_ref().filter(has_run) {
        let ended_at = (record.ended_at.clone()).unwrap_or_else(|| whole_seconds(view.now()));
        let end = ended_at.0.checked_add(REMEMBERED).ok();
        if let Some(end) = end.filter(|end| view.now() < *end) {
            let mut plan = Plan::of(store.save(&Record {
                ended_at: Some(ended_at),
                ..record.clone()
            }));
            if seen.template.is_none() {
                plan.writes.extend(store.delete_all_but(&[]));
            }
            plan.recheck_at(end);
            return Ok(plan);
        }
    }
    Ok(last_writes(store.delete_all()))
}

/// The key is let go only once the cache shows that nothing is left.
fn last_writes(writes: Vec<Write>) -> Plan {
    match writes.is_empty() {
        true => Plan::gone(),
        false => Plan::of(writes),
    }
}
