//! When a policy's settings reach the binding that it has claimed: laziness, and dependentOverrides.

use flotilla_api::{OverridePolicy, PropagationPolicy, ResourceBinding, Revision, keys};
use flotilla_runtime::{FIELD_MANAGER, Unknown, View};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::claim::claim_by;

/// How far a claim has come. The binding keeps it, unless it is the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Activation {
    pub(super) stage: Stage,
    /// Under a Lazy policy: a digest of what the template's author wrote, as last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    authored: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// None of the policy's settings have reached the binding.
    Claimed,
    /// They will, as soon as nothing else holds them back.
    Due,
    #[default]
    Applied,
}

impl Activation {
    /// Where `policy` stands with the binding, and whether its settings are to be copied now.
    pub(super) fn of(
        policy: &PropagationPolicy,
        binding: &ResourceBinding,
        template: &Value,
        revision: &Revision,
    ) -> (Self, bool) {
        let (recorded, holder) = (Self::read(binding), binding.claim());
        let stage = if holder == Some(claim_by(policy)) {
            recorded.stage
        } else {
            Stage::Claimed
        };
        if !policy.spec.is_lazy() {
            return (
                Self {
                    stage,
                    authored: None,
                },
                true,
            );
        }
        let authored = authored(template);
        let is_edited = match (holder, recorded.authored) {
            (None, _) => is_newer(template, policy),
            (Some(_), Some(seen)) => seen != authored,
            (Some(_), None) => binding
                .revision()
                .is_none_or(|seen| seen.content != revision.content),
        };
        (
            Self {
                stage,
                authored: Some(authored),
            },
            is_edited || stage == Stage::Due,
        )
    }

    fn read(binding: &ResourceBinding) -> Self {
        let text = binding
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(keys::ACTIVATION));
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub(super) fn write(&self, binding: &mut ResourceBinding) {
        let annotations = binding.metadata.annotations.get_or_insert_default();
        match serde_json::to_string(self) {
            Ok(text) if *self != Self::default() => {
                annotations.insert(keys::ACTIVATION.to_owned(), text)
            }
            _ => annotations.remove(keys::ACTIVATION),
        };
    }
}

/// The policy's dependentOverrides that do not exist.
pub(crate) fn missing_overrides(
    view: View<'_>,
    policy: &PropagationPolicy,
) -> Result<Vec<String>, Unknown> {
    let namespace = policy.metadata.namespace.as_deref().unwrap_or_default();
    let mut missing = Vec::new();
    for name in &policy.spec.dependent_overrides {
        if view.get::<OverridePolicy>(namespace, name)?.is_none() {
            missing.push(name.clone());
        }
    }
    Ok(missing)
}

/// Keys under `karmada.io` are set by tools, and changing one activates nothing.
fn authored(template: &Value) -> String {
    let mut template = template.clone();
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(entries) = template.pointer_mut(map).and_then(Value::as_object_mut) {
            entries.retain(|key, _| {
                !key.contains(".karmada.io") || key == keys::SKIP_AUTO_PROPAGATION
            });
        }
    }
    Revision::of(&template).content
}

/// Times are whole seconds, and a tie goes to the template: the two were applied together.
fn is_newer(template: &Value, policy: &PropagationPolicy) -> bool {
    let meta = ObjectMeta::deserialize(&template["metadata"]).unwrap_or_default();
    last_written(&meta) >= last_written(&policy.metadata)
}

fn last_written(meta: &ObjectMeta) -> Option<Timestamp> {
    let edits = meta.managed_fields.iter().flatten().filter(|entry| {
        entry.subresource.as_deref() != Some("status")
            && entry.manager.as_deref() != Some(FIELD_MANAGER)
    });
    let times = edits
        .filter_map(|entry| entry.time.as_ref())
        .chain(&meta.creation_timestamp);
    times.map(|time| time.0).max()
}
