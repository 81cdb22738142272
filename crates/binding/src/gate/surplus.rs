//! Deletes a Work that has no use: a duplicate, or one whose Cluster is gone. The gate approves
//! nothing here, so the copy keeps running.

use flotilla_api::Cluster;
use flotilla_copies::Copy;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View, Write};

pub(crate) fn discard(copy: &Copy, view: View<'_>) -> Result<Option<Write>, Unknown> {
    let (work, cluster) = (&*copy.work, &copy.cluster_name);
    if work.is_terminating() {
        // Execution keeps a marked Work until the gate has decided, which for this one it never will.
        let mut unmarked = work.clone();
        unmarked.cancel_removal();
        let is_kept = copy.cluster.is_some() && !copy.removal_is_approved();
        return Ok(Write::update(work, &unmarked).filter(|_| is_kept));
    }
    if copy.cluster.is_none() {
        let live = view.live_get::<Cluster>("", cluster)?;
        let is_there = live.is_some_and(|it| it.metadata.deletion_timestamp.is_none());
        if is_there || !lookup::is_installed_live(view)? {
            return Ok(None);
        }
    }
    let why = format!(
        "let go of {} in cluster {cluster}",
        copy.origin.template.id()
    );
    Ok(Some(Write::delete(work).because(why)))
}
