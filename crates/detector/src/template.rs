//! The controller of templates: one key for each, which keeps its claim and its binding.

mod activation;
mod bind;
mod dependencies;
mod desired;
mod draft;
mod markers;
mod parents;
mod predecessor;
mod proofs;
mod reserved;
mod succession;
#[cfg(test)]
mod tests;
mod version;
mod waiting;
mod workload;

use std::sync::Arc;

use flotilla_api::{ObjectId, ResourceBinding, ResourceRef, keys};
use flotilla_lookup as lookup;
use flotilla_lookup::Template;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;

use crate::Settings;
pub(crate) use activation::missing_overrides;
use bind::Observed;
pub(crate) use draft::priority;
use waiting::Wait;

pub(crate) struct Templates(pub(crate) Settings);

impl Controller for Templates {
    fn name(&self) -> &'static str {
        "detector"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let key = if !feed.is_whole() {
            None
        } else if feed.kind.is::<ResourceBinding>() {
            template_of(object)
        } else {
            Some(object.id()).filter(|id| !self.0.skips(&feed.kind, id))
        };
        Some((key?, Lane::tenant(object.namespace())))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let (settings, whole, view) = (&self.0, view, view.spec());
        let bindings = lookup::bindings(view, key)?;
        let binding = bindings.first().map(Arc::as_ref);
        if binding.is_some_and(is_managed_elsewhere) {
            return Ok(Plan::idle());
        }
        if binding
            .is_some_and(|it| it.is_staged() && (it.spec.propagate_deps || it.spec.competes()))
        {
            // Its status says what earlier revisions need, and whether the latest has failed.
            lookup::bindings(whole, key)?;
        }
        let policies = lookup::candidate_policies(view, key)?;
        let parents = parents::candidates(view, key)?;
        if binding.is_none()
            && (policies.is_empty() && parents.is_empty() || !self.may_bind(view, key)?)
        {
            return Ok(self.unwanted(view, key, memo));
        }
        match (version::read(view, key, &policies, binding)?, binding) {
            (Template::Absent | Template::KindMissing, None) => Ok(Plan::gone()),
            (Template::KindMissing, Some(binding)) => {
                Ok(Plan::of(waiting::say(view, binding, &[Wait::KindMissing])))
            }
            (Template::Absent, Some(old)) => predecessor::retire(view, old, None),
            (Template::Present(template), Some(old)) if !is_bound_to(old, &template) => {
                predecessor::retire(view, old, Some(&template))
            }
            (Template::Present(template), _) if is_leaving(view, &template)? => Ok(Plan::idle()),
            (Template::Present(template), binding) => {
                let seen = Observed {
                    settings,
                    view,
                    id: key,
                    template: &template,
                    binding,
                };
                let mut plan = seen.bind(&policies, parents, memo)?;
                plan.writes.extend(predecessor::duplicates(&bindings));
                Ok(plan)
            }
        }
    }
}

impl Templates {
    fn may_bind(&self, view: View<'_>, key: &ObjectId) -> Result<bool, Unknown> {
        let kind = lookup::hub_kind(view, &key.group, &key.kind)?;
        Ok(kind.is_some_and(|kind| !self.0.skips(&kind, key)))
    }

    /// The key stays for a policy that may come later, but does not keep its kind's watch running.
    fn unwanted(&self, view: View<'_>, key: &ObjectId, memo: &mut Memo) -> Plan {
        match view.if_watched(key) {
            Some(object) if self.0.skips(object.kind(), key) => Plan::gone(),
            Some(object) if object.is_terminating() => Plan::idle(),
            Some(object) => Plan::of(markers::correct(view, &object, None, memo)),
            None => Plan::gone(),
        }
    }
}

/// Whether the binding can serve this incarnation of its template. Updating one that cannot would
/// leave the template with no binding once the garbage collector has done its work.
fn is_bound_to(binding: &ResourceBinding, template: &Object) -> bool {
    let uid = &binding.spec.resource.uid;
    binding.metadata.deletion_timestamp.is_none() && (uid == template.uid() || uid.is_empty())
}

fn is_managed_elsewhere(binding: &ResourceBinding) -> bool {
    let labels = binding.metadata.labels.as_ref();
    labels
        .and_then(|labels| labels.get(keys::BINDING_MANAGED_BY))
        .is_some_and(|manager| !manager.is_empty())
}

fn is_leaving(view: View<'_>, template: &Object) -> Result<bool, Unknown> {
    let namespace = view.object(&Feed::hub(Namespace::kind_in("")), "", template.namespace())?;
    Ok(template.is_terminating() || namespace.is_some_and(|namespace| namespace.is_terminating()))
}

/// A binding acts only on a template in its own namespace.
fn template_of(binding: &Object) -> Option<ObjectId> {
    #[derive(Deserialize)]
    struct Binding {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        resource: ResourceRef,
    }
    let id = match binding.typed::<ResourceBinding>() {
        Ok(binding) => binding.spec.resource.id(),
        Err(_) => binding.decode::<Binding>().ok()?.spec.resource.id(),
    };
    (id.namespace == binding.namespace()).then_some(id)
}
