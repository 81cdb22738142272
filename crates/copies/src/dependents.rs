//! Finds the Works that refer to a template, and so need its copy beside them.

use std::sync::Arc;

use flotilla_api::{ObjectId, Work};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};

use crate::copy::Copy;
use crate::observed::Observed;

/// The Works in a cluster that refer to the template, by name or by label.
pub fn dependents_in(
    cluster: &str,
    seen: &Observed,
    view: View<'_>,
) -> Result<Vec<Arc<Work>>, Unknown> {
    let by_label = ObjectId {
        name: String::new(),
        ..seen.id.clone()
    };
    let mut works = view.spec().by_index::<Work>(lookup::Needs(&seen.id))?;
    works.extend(view.spec().by_index::<Work>(lookup::Needs(&by_label))?);
    let labels = (seen.template.as_ref().map(|it| it.labels())).unwrap_or_default();
    works.retain(|work| {
        let mut references = work.origin().into_iter().flat_map(|it| it.references());
        work.cluster() == Some(cluster) && references.any(|it| it.selects(&seen.id, &labels))
    });
    Ok(works)
}

/// For a copy that has been following a rollout: its dependents that have one of their own.
pub fn staged_dependents(
    copy: &Copy,
    seen: &Observed,
    view: View<'_>,
) -> Result<Vec<Arc<Work>>, Unknown> {
    if !copy.origin.staged.as_ref().is_some_and(|it| it.follows) {
        return Ok(Vec::new());
    }
    let mut works = dependents_in(&copy.cluster_name, seen, view)?;
    works.retain(|work| work.staged().is_some_and(|it| !it.follows));
    Ok(works)
}
