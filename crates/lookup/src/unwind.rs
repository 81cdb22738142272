//! Lets go of Flotilla's objects while one of its CRDs is being removed, and touches no member.

use flotilla_api::{Cluster, ObjectId, PropagationPolicy, ResourceBinding, Work, keys};
use flotilla_runtime::{
    Controller, Feed, Kind, Lane, Memo, Object, Plan, Site, Typed, Unknown, View, Write,
};

use crate::installation::{is_installed, is_installed_live};

/// The only controller that acts while the others stand still for a missing CRD.
pub struct Unwind;

impl Unwind {
    /// The kinds that may carry one of Flotilla's finalizers.
    pub fn kinds() -> impl Iterator<Item = &'static Kind> {
        [
            Work::kinds(),
            ResourceBinding::kinds(),
            Cluster::kinds(),
            PropagationPolicy::kinds(),
        ]
        .into_iter()
        .flatten()
    }

    /// Removes Flotilla's finalizers from an object, if it has any.
    pub fn let_go(object: &Object) -> Option<Write> {
        let before = object.meta();
        let mut after = before.clone();
        after
            .finalizers
            .as_mut()?
            .retain(|finalizer| !keys::FINALIZERS.contains(&finalizer.as_str()));
        Write::metadata(&Site::Hub, object, &before, &after)
    }
}

impl Controller for Unwind {
    fn name(&self) -> &'static str {
        "unwind"
    }

    /// It serves the feeds that the other controllers of the process run.
    fn sources(&self) -> Vec<Feed> {
        vec![Feed::definitions()]
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let is_ours = || feed.is_whole() && Self::kinds().any(|kind| *kind == feed.kind);
        (object.is_terminating() && is_ours()).then(|| (object.id(), Lane::default()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(kind) = Self::kinds().find(|kind| kind.name() == key.kind) else {
            return Ok(Plan::gone());
        };
        let found = view
            .spec()
            .object(&Feed::hub(kind), &key.namespace, &key.name);
        let object = match found {
            Ok(Some(object)) if object.is_terminating() => object,
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            _ => return Ok(Plan::gone()),
        };
        if is_installed(view)? || is_installed_live(view)? {
            return Ok(Plan::idle());
        }
        Ok(Plan::of(Self::let_go(&object)))
    }

    fn needs_installation(&self) -> bool {
        false
    }
}
