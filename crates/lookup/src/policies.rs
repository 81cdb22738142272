//! Finds the policies that may select a template, without reading the others.

use std::sync::Arc;

use flotilla_api::{ObjectId, PropagationPolicy};
use flotilla_runtime::{Feed, Index, Keys, Object, Typed, Unknown, View};

use crate::templates::template_as;

/// The policies with a selector for a kind. The namespace of each ID is the policy's own.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Selects<'a> {
    /// By this name or, if it is empty, by no name and no label.
    Name(&'a ObjectId),
    /// By labels. Each such selector is filed under one of its labels.
    Label(&'a ObjectId, (&'a str, &'a str)),
    AnyLabel(&'a ObjectId),
}

impl Index for Selects<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        let Some(policy) = object.of_type::<PropagationPolicy>() else {
            return;
        };
        for selector in &policy.spec.resource_selectors {
            let (group, namespace) = (selector.group(), object.namespace());
            let selected = &ObjectId::new(group, &selector.kind, namespace, &selector.name);
            match selector.telling_label(object.name()) {
                None => keys.add(Selects::Name(selected)),
                Some(label) => {
                    keys.add(Selects::Label(selected, label));
                    keys.add(Selects::AnyLabel(selected));
                }
            }
        }
    }
}

/// The policies in reach of a template that may select it: by its name, by one of its labels, or
/// with a selector that requires neither.
pub fn candidate_policies(
    view: View<'_>,
    template: &ObjectId,
) -> Result<Vec<Arc<PropagationPolicy>>, Unknown> {
    let cached = || Ok(template_as(view, template, "")?.present());
    candidate_policies_given(view, template, cached)
}

/// The same, where `read` gives the template. It is called only if a policy selects by label.
pub fn candidate_policies_given(
    view: View<'_>,
    template: &ObjectId,
    read: impl Fn() -> Result<Option<Arc<Object>>, Unknown>,
) -> Result<Vec<Arc<PropagationPolicy>>, Unknown> {
    let mut scopes = vec![template.namespace.as_str(), ""];
    scopes.dedup();
    let mut found = Vec::new();
    for namespace in scopes {
        let feed = Feed::hub(PropagationPolicy::kind_in(namespace));
        let [named, any] = [template.name.as_str(), ""]
            .map(|name| ObjectId::new(&template.group, &template.kind, namespace, name));
        found.extend(view.objects_by_index(&feed, Selects::Name(&named))?);
        found.extend(view.objects_by_index(&feed, Selects::Name(&any))?);
        if view.has_by_index(&feed, Selects::AnyLabel(&any))?
            && let Some(object) = read()?
        {
            for (key, value) in &object.labels() {
                let key = Selects::Label(&any, (key, value));
                found.extend(view.objects_by_index(&feed, key)?);
            }
        }
    }
    let alive = found.iter().filter(|policy| !policy.is_terminating());
    Ok(alive.filter_map(|policy| policy.typed().ok()).collect())
}
