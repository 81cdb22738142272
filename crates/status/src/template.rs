//! The template that a binding stands for.

use std::sync::Arc;

use flotilla_api::{ResourceBinding, Revision};
use flotilla_lookup as lookup;
use flotilla_runtime::{Object, Unknown, View};
use serde_json::Value;

/// The very object that a binding names.
pub(crate) struct Template {
    pub(crate) object: Arc<Object>,
    pub(crate) value: Value,
    pub(crate) revision: Revision,
}

impl Template {
    /// `None` if it is gone, going, unreadable or another incarnation. The binding's own status
    /// does not wait for it.
    pub(crate) fn of(binding: &ResourceBinding, view: View<'_>) -> Result<Option<Self>, Unknown> {
        let named = &binding.spec.resource;
        let found = match lookup::template(view, &named.id()) {
            Ok(found) => found.present(),
            Err(Unknown::Failed(_)) => None,
            Err(pending) => return Err(pending),
        };
        let is_named = |object: &Arc<Object>| named.uid.is_empty() || *object.uid() == named.uid;
        let object = found
            .filter(is_named)
            .filter(|object| !object.is_terminating());
        Ok(object.and_then(|object| {
            Some(Self {
                value: object.value().ok()?,
                revision: object.revision().ok()?.clone(),
                object,
            })
        }))
    }
}
