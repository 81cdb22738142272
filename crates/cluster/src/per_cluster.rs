//! What the planners of a Cluster share: being run for each Cluster, and writing its conditions.

use flotilla_api::{Cluster, ObjectId, Reason, conditions};
use flotilla_runtime::{Controller, Feed, Memo, Plan, Unknown, View, Write};
use jiff::Timestamp;

/// A controller of this name, which calls the planner for each Cluster that exists.
pub(crate) struct PerCluster<P>(pub(crate) &'static str, pub(crate) P);

impl<P> Controller for PerCluster<P>
where
    P: Fn(&Cluster, View<'_>, &mut Memo) -> Result<Plan, Unknown> + Send + Sync + 'static,
{
    fn name(&self) -> &'static str {
        self.0
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        match view.get::<Cluster>("", &key.name)? {
            Some(cluster) => self.1(&cluster, view, memo),
            None => Ok(Plan::gone()),
        }
    }
}

/// The write that sets a condition or, given no cause, removes it. `None` if it is so already.
pub(crate) fn write_condition(
    cluster: &Cluster,
    type_: &str,
    status: bool,
    cause: Option<(Reason, String)>,
    now: Timestamp,
) -> Option<Write> {
    let mut all = cluster.conditions().to_vec();
    conditions::Writer::new(&mut all, None, now).set_or_remove(type_, status, cause);
    if all == cluster.conditions() {
        return None;
    }
    let mut after = cluster.clone();
    after.status.get_or_insert_default().conditions = all;
    Write::status(cluster, &after)
}
