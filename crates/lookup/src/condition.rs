//! Writes one condition of a Cluster.

use flotilla_api::{Cluster, Reason, conditions};
use flotilla_runtime::{View, Write};

/// The write that sets a condition or, given no cause, removes it. `None` if it is so already.
pub fn write_condition(
    cluster: &Cluster,
    type_: &str,
    status: bool,
    cause: Option<(Reason, String)>,
    view: View<'_>,
) -> Option<Write> {
    let mut all = cluster.conditions().to_vec();
    conditions::Writer::new(&mut all, None, view.now()).set_or_remove(type_, status, cause);
    if all == cluster.conditions() {
        return None;
    }
    let mut after = cluster.clone();
    after.status.get_or_insert_default().conditions = all;
    Write::status(cluster, &after)
}
