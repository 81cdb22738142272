//! Finds the clusters in which a companion's policy has workloads.

use flotilla_api::ResourceBinding;
use flotilla_runtime::{Feed, Index, Unknown, View};

use crate::context::Context;
use crate::inputs::Inputs;
use crate::{companion, filter, index};

/// The clusters with a workload of the binding's policy, among those for which that matters. Those
/// of its own namespace count, and for a cluster-scoped object those of all.
pub(super) fn clusters(view: View<'_>, inputs: &Inputs) -> Result<Vec<String>, Unknown> {
    let (binding, view) = (&inputs.binding, view.spec());
    let claim = binding.claim().filter(|_| binding.spec.is_companion());
    let Some((claim, placement)) = claim.zip(binding.spec.placement.as_ref()) else {
        return Ok(Vec::new());
    };
    let (policy, namespace) = (&claim.policy, &binding.spec.resource.namespace);
    let cx = &Context::new(inputs, placement);
    let filtered = filter::filter(cx);
    let matters = |it: &usize| companion::depends_on_workloads(cx, &filtered, *it);
    let mut hosts = Vec::new();
    for index in (0..cx.clusters.len()).filter(matters) {
        let cluster = cx.name(index);
        let key = index::Workload {
            policy,
            namespace,
            cluster,
        };
        for feed in Feed::of::<ResourceBinding>() {
            if has_any(view, &feed, key)? {
                hosts.push(cluster.to_owned());
                break;
            }
        }
    }
    Ok(hosts)
}

/// Subscribes to one of the objects under an index key, or to the key if there is none. So the
/// other workloads of a large policy come and go without waking each of its objects.
fn has_any(view: View<'_>, feed: &Feed, key: impl Index) -> Result<bool, Unknown> {
    if let Some(first) = view.unwatched().objects_by_index(feed, key)?.first()
        && let Some(watched) = view.object(feed, first.namespace(), first.name())?
        && key.finds(&watched)
    {
        return Ok(true);
    }
    Ok(!view.objects_by_index(feed, key)?.is_empty())
}
