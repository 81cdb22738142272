//! The controller of templates: one key for each, which keeps its claim and its binding.

mod activation;
mod bind;
mod dependencies;
mod desired;
mod events;
mod fields;
mod holder;
mod markers;
mod observed;
mod parents;
mod predecessor;
#[cfg(test)]
mod tests;
mod version;
mod waiting;
mod workload;

use std::sync::Arc;

use flotilla_api::{ObjectId, ResourceBinding, ResourceRef};
use flotilla_lookup::{self as lookup, Template};
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;

use self::observed::Observed;
use self::parents::Parents;
use self::waiting::Wait;
use crate::Settings;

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

    fn plan(&self, id: &ObjectId, whole: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let (settings, view) = (&self.0, whole.spec());
        let bindings = lookup::bindings(view, id)?;
        let binding = bindings.first().map(Arc::as_ref);
        if binding.is_some_and(ResourceBinding::is_managed_elsewhere) {
            return Ok(Plan::idle());
        }
        if binding.is_some_and(depends_on_its_rollout) {
            lookup::bindings(whole, id)?;
        }
        let policies = &lookup::candidate_policies(view, id)?;
        let parents = parents::candidates(view, id)?;
        let may_be_wanted = !policies.is_empty() || !parents.is_empty();
        if binding.is_none() && !(may_be_wanted && self.may_bind(view, id)?) {
            return Ok(self.unwanted(view, id, memo));
        }
        let template = &*match (version::read(view, id, policies, binding)?, binding) {
            (Template::Absent | Template::KindMissing, None) => return Ok(Plan::gone()),
            (Template::KindMissing, Some(it)) => {
                return Ok(Plan::of(waiting::report(view, it, &[Wait::KindMissing])));
            }
            (Template::Absent, Some(old)) => return predecessor::retire(view, old, None),
            // Updating it would leave the template with none, once the garbage collector has run.
            (Template::Present(new), Some(old)) if !old.is_alive_for(new.uid()) => {
                return predecessor::retire(view, old, Some(&new));
            }
            (Template::Present(it), _) if is_leaving(view, &it)? => return Ok(Plan::idle()),
            (Template::Present(template), _) => template,
        };

        // A binding that was rebuilt while its policy was gone has yet to be given its clusters.
        let has_begun = |it: &ResourceBinding| it.spec.placement.is_some() || it.claim().is_some();
        let works = match binding.is_some_and(has_begun) {
            true => Vec::new(),
            false => fields::placed_works(view, id)?,
        };
        let labels = template.labels();
        let parents = match settings.skips(template.kind(), id) {
            true => Parents::default(),
            false => Parents::among(&parents, id, &labels),
        };
        let seen = Observed {
            settings,
            view,
            id,
            template,
            labels,
            binding,
            policies,
            works,
        };
        let mut plan = bind::plan(&seen, &parents, memo)?;
        plan.writes.extend(predecessor::duplicates(&bindings));
        Ok(plan)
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

/// Its status then says what earlier revisions need, and whether the latest has failed.
fn depends_on_its_rollout(binding: &ResourceBinding) -> bool {
    binding.is_staged() && (binding.spec.propagate_deps || binding.spec.competes())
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
