//! When a policy's settings reach the binding that it has claimed. `activationPreference: Lazy`
//! makes them wait for an edit of the template, and `dependentOverrides` for those policies.

use flotilla_api::{PropagationPolicy, ResourceBinding, Revision, json_annotation, keys};
use flotilla_runtime::FIELD_MANAGER;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::policy::claim_by;

/// How far a claim has come. It is stored in an annotation of the binding, unless it is the default.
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
        let recorded = json_annotation::read::<Self>(&binding.metadata, keys::ACTIVATION);
        let (recorded, holder) = (recorded.unwrap_or_default(), binding.claim());
        let stage = if holder == Some(claim_by(policy)) {
            recorded.stage
        } else {
            Stage::Claimed
        };
        if !policy.spec.is_lazy() {
            let authored = None;
            return (Self { stage, authored }, true);
        }
        let authored = Some(authored(template));
        let is_edited = match (holder, &recorded.authored) {
            (None, _) => is_newer(template, policy),
            (Some(_), Some(_)) => recorded.authored != authored,
            (Some(_), None) => (binding.revision()).is_none_or(|it| it.content != revision.content),
        };
        (Self { stage, authored }, is_edited || stage == Stage::Due)
    }

    pub(super) fn write(&self, binding: &mut ResourceBinding) {
        let stored = (*self != Self::default()).then_some(self);
        json_annotation::write(&mut binding.metadata, keys::ACTIVATION, stored);
    }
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
