//! The scripts that shape a copy, which a staged rollout keeps as they were at the copy's revision.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    CustomizationSpec, CustomizationTarget, Customizations, KindRules,
    ResourceInterpreterCustomization, Script,
};
use crate::{Work, json_annotation, keys};

/// What errors call the customization that stands in for those of an earlier revision.
const PINNED: &str = "(as of the copy's revision)";

/// The scripts of one kind that have a say in what is written to a member.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CopyScripts {
    retention: Option<Script>,
    replica_resource: Option<Script>,
    replica_revision: Option<Script>,
}

impl KindRules {
    /// Where two customizations define one of them, the first by name wins.
    pub fn copy_scripts(&self) -> CopyScripts {
        let first = |of: fn(&Customizations) -> &Option<Script>| {
            let defining = (self.scripts.iter())
                .filter_map(|it| Some((&it.metadata.name, of(&it.spec.customizations).as_ref()?)));
            let (_, script) = defining.min_by_key(|(name, _)| *name)?;
            Some(script.clone())
        };
        CopyScripts {
            retention: first(|it| &it.retention),
            replica_resource: first(|it| &it.replica_resource),
            replica_revision: first(|it| &it.replica_revision),
        }
    }

    /// With these scripts in place of the present ones.
    pub fn pinned(mut self, scripts: Option<CopyScripts>) -> Self {
        let Some(scripts) = scripts.filter(|it| *it != self.copy_scripts()) else {
            return self;
        };
        for present in &mut self.scripts {
            let present = &mut Arc::make_mut(present).spec.customizations;
            present.retention = None;
            (present.replica_resource, present.replica_revision) = (None, None);
        }
        let spec = CustomizationSpec {
            customizations: Customizations {
                retention: scripts.retention,
                replica_resource: scripts.replica_resource,
                replica_revision: scripts.replica_revision,
                ..Customizations::default()
            },
            // The errors of a Secret's scripts are masked by it.
            target: CustomizationTarget {
                api_version: self.api_version.clone(),
                kind: self.kind.clone(),
            },
        };
        let pinned = ResourceInterpreterCustomization::new(PINNED, spec);
        self.scripts.push(Arc::new(pinned));
        self
    }
}

impl Work {
    /// `None` unless a rollout says which scripts its copy is written with.
    pub fn pinned_scripts(&self) -> Option<CopyScripts> {
        json_annotation::read(&self.metadata, keys::SCRIPTS)
    }

    pub fn set_pinned_scripts(&mut self, scripts: Option<&CopyScripts>) {
        json_annotation::write(&mut self.metadata, keys::SCRIPTS, scripts);
    }
}
