//! Finds a template's binding on the hub.

use anyhow::{Result, anyhow};
use flotilla_api::{ObjectId, ResourceBinding, names};
use flotilla_client::Connection;

use crate::objects;

pub(crate) async fn of(hub: &Connection, template: &ObjectId) -> Result<Option<ResourceBinding>> {
    for name in [names::binding(template), names::binding_fallback(template)] {
        let found = objects::get::<ResourceBinding>(hub, &template.namespace, &name).await?;
        if let Some(binding) = found.filter(|it| it.spec.resource.id() == *template) {
            return Ok(Some(binding));
        }
    }
    Ok(None)
}

pub(crate) fn missing(template: &ObjectId) -> anyhow::Error {
    let explain = explain_command(template);
    anyhow!("{template} has no binding, so no policy has placed it: `{explain}` says why")
}

pub(crate) fn explain_command(template: &ObjectId) -> String {
    format!("flotilla explain {}", template.as_arguments())
}
