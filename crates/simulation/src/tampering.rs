//! The sabotages that undo part of what a controller has just written.

use flotilla_api::{Work, keys};
use flotilla_runtime::{Action as Verb, Write};
use serde_json::Value;

use crate::fleet::Fleet;
use crate::manifests::THEIR_ANNOTATION;
use crate::sabotage::Sabotage;

pub(crate) fn undo_part_of(write: &Write, fleet: &mut Fleet) {
    let (target, binding) = (&write.target, &fleet.objects.web.binding);
    let has = |object, pointer| fleet.get(object).and_then(|it| it.pointer(pointer));
    let (parent, field) = match fleet.sabotage {
        Sabotage::NoVacancy if target == binding => ("/metadata/annotations", keys::VACANCY),
        Sabotage::UnorderedEvictions
            if target.kind.is::<Work>()
                && matches!(write.action, Verb::Create(_))
                && has(binding, "/spec/gracefulEvictionTasks").is_some() =>
        {
            ("/spec/flotilla", "standby")
        }
        Sabotage::GreedyApply if matches!(write.action, Verb::Apply(_)) => {
            ("/metadata/annotations", THEIR_ANNOTATION)
        }
        _ => return,
    };
    fleet.model.edit(target, |object| {
        if let Some(fields) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
            fields.remove(field);
        }
    });
}
