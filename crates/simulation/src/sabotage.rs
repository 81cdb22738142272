//! The sabotages that undo what a controller has just written.

use flotilla_api::{Work, keys};
use flotilla_runtime::{Action, Write};

use crate::world::World;
use crate::{Sabotage, kinds};

impl World {
    pub(crate) fn sabotage_after(&mut self, write: &Write) {
        let is_evicting = || {
            let binding = self.servers.get(&kinds::binding());
            binding.is_some_and(|it| it["spec"]["gracefulEvictionTasks"].is_array())
        };
        let is_a_new_work =
            write.target.kind.is::<Work>() && matches!(write.action, Action::Create(_));
        let (parent, field) = match self.sabotage {
            Sabotage::NoVacancy if write.target == kinds::binding() => {
                ("/metadata/annotations", keys::VACANCY)
            }
            Sabotage::UnorderedEvictions if is_a_new_work && is_evicting() => {
                ("/spec/flotilla", "standby")
            }
            _ => return,
        };
        self.servers.edit(&write.target, |object| {
            if let Some(fields) = object.pointer_mut(parent).and_then(|it| it.as_object_mut()) {
                fields.remove(field);
            }
        });
    }
}
