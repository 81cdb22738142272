//! Which clusters are to have a copy. A binding says, but for a Namespace, which needs none: it is
//! sent to every cluster that admits it.

use std::sync::Arc;

use flotilla_api::{Cluster, Role, SkippedNamespaces};
use flotilla_copies::{Desired, Observed, Target};
use flotilla_runtime::{Unknown, View};

/// `None` while that is not known.
pub(crate) fn desired<'a>(
    seen: &'a Observed,
    skipped: &SkippedNamespaces,
    view: View<'_>,
) -> Result<Option<Desired<'a>>, Unknown> {
    let Some(namespace) = seen.living_template().filter(|_| seen.id.is_namespace()) else {
        return Desired::by_binding(seen, view);
    };
    let labels = namespace.labels();
    if !skipped.sends(namespace.name(), &labels) {
        // One that was sent everywhere and no longer is has no target left.
        let was_sent = (seen.copies.iter()).all(|copy| copy.origin.role == Role::Namespace);
        return match seen.binding() {
            None if was_sent => Desired::new(seen, namespace, None, []).map(Some),
            _ => Desired::by_binding(seen, view),
        };
    }
    let admits = |cluster: &Arc<Cluster>| {
        // A malformed limit admits nothing new, and takes nothing away.
        let has_it = || seen.copy_in(cluster.name()).is_some();
        cluster.metadata.deletion_timestamp.is_none()
            && cluster
                .admits_namespace(&labels)
                .unwrap_or_else(|_| has_it())
    };
    let clusters = view.spec().list::<Cluster>("")?.into_iter().filter(admits);
    let targets = clusters.map(|cluster| Target {
        cluster,
        role: Role::Namespace,
        replicas: None,
    });
    Desired::new(seen, namespace, None, targets).map(Some)
}
