//! Decides which revision of a template each cluster is due, stage by stage.
//!
//! It writes the binding's `status.rollout` and the revisions in `karmada-system`, and never a
//! Work. The `binding` controller renders what a cluster is due; see [`flotilla_copies::revisions`].
//!
//! | Module | Its job |
//! |---|---|
//! | `controller` | Finds the templates that have a rollout |
//! | `template` | Takes one template's rollout a step on: stores its inputs, gathers the facts, and writes the result |
//! | `baseline`, `health` | What copies run before a rollout knows them, and how they are doing |
//! | `stages` | The rules, as a pure function of the facts. It knows nothing of templates or Works. |
//! | `report`, `cleanup` | The binding's status and events; deleting what is no longer needed |

mod baseline;
mod cleanup;
mod controller;
mod health;
mod question;
mod report;
mod stages;
mod template;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![Arc::new(controller::Rollouts)]
}
