//! Finds the policies that may select a template, without reading the others.

use std::sync::Arc;

use flotilla_api::{ObjectId, PropagationPolicy};

use crate::{Feed, Tag, Typed, Unknown, View};

impl View<'_> {
    /// The policies in reach of a template that may select it: by its name, by one of its labels, or
    /// with a selector that requires neither.
    pub fn candidate_policies(
        self,
        template: &ObjectId,
    ) -> Result<Vec<Arc<PropagationPolicy>>, Unknown> {
        let mut scopes = vec![template.namespace.as_str(), ""];
        scopes.dedup();
        let mut found = Vec::new();
        for namespace in scopes {
            let feed = Feed::hub(PropagationPolicy::kind_in(namespace));
            let [named, any] = [template.name.as_str(), ""]
                .map(|name| ObjectId::new(&template.group, &template.kind, namespace, name));
            found.extend(self.objects_tagged(&feed, Tag::Selects(&named))?);
            found.extend(self.objects_tagged(&feed, Tag::Selects(&any))?);
            if self.has_tagged(&feed, Tag::SelectsLabel(&any, None))?
                && let Some(object) = self.template_as(template, "")?.present()
            {
                for (key, value) in &object.labels() {
                    let tag = Tag::SelectsLabel(&any, Some((key, value)));
                    found.extend(self.objects_tagged(&feed, tag)?);
                }
            }
        }
        let alive = found.iter().filter(|policy| !policy.is_terminating());
        Ok(alive.filter_map(|policy| policy.typed().ok()).collect())
    }
}
