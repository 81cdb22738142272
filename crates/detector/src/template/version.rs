//! Reads a template in the version that its policy's selector names.

use flotilla_api::{ObjectId, ResourceBinding, keys};
use flotilla_lookup as lookup;
use flotilla_lookup::Template;
use flotilla_runtime::{Object, Unknown, View};

use super::fields;
use crate::policy::{Policy, claim_by};

/// A template that no policy selects stays in the version of its binding.
pub(super) fn read(
    view: View<'_>,
    id: &ObjectId,
    policies: &[Policy],
    binding: Option<&ResourceBinding>,
) -> Result<Template, Unknown> {
    let found = lookup::template_as(view, id, "")?;
    let labels = match &found {
        Template::Present(template)
            if lookup::hub_versions(view, &id.group, &id.kind)?.len() > 1 =>
        {
            template.labels()
        }
        _ => return Ok(found),
    };
    let holder = binding.and_then(ResourceBinding::claim);
    let policy =
        flotilla_api::choose_policy(policies, id, &labels, |it| Some(claim_by(it)) == holder);
    let selector = policy.and_then(|policy| {
        let namespace = policy.policy_ref().namespace;
        let selectors = policy.spec.resource_selectors.iter().rev();
        selectors.max_by_key(|selector| selector.rank(&namespace, id, &labels))
    });
    let named = selector.map(|it| &it.api_version);
    match named.or(binding.map(|it| &it.spec.resource.api_version)) {
        Some(api_version) => lookup::template_as(view, id, api_version),
        None => Ok(found),
    }
}

/// Tells the scheduler in which other versions a cluster could be given the template.
pub(super) fn list_others(
    binding: &mut ResourceBinding,
    template: &Object,
    view: View<'_>,
) -> Result<(), Unknown> {
    let own = template.kind();
    let versions = lookup::hub_versions(view, own.group(), own.name())?;
    let others = versions.iter().filter(|kind| *kind != own);
    let others: Vec<&str> = others.map(|kind| kind.api_version()).collect();
    let others = Some(others.join(",")).filter(|it| !it.is_empty());
    fields::annotate(binding, keys::VERSIONS, others);
    Ok(())
}
