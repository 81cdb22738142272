//! The eight things that a script can define.

use std::fmt;

use flotilla_api::Customizations;

/// Named, and displayed, as the Lua function that implements it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    GetReplicas,
    GetComponents,
    ReviseReplica,
    Retain,
    ReflectStatus,
    AggregateStatus,
    InterpretHealth,
    GetDependencies,
}

impl Operation {
    pub const ALL: [Self; 8] = [
        Self::GetReplicas,
        Self::GetComponents,
        Self::ReviseReplica,
        Self::Retain,
        Self::ReflectStatus,
        Self::AggregateStatus,
        Self::InterpretHealth,
        Self::GetDependencies,
    ];

    /// The script for this operation, if there is one.
    pub fn source(self, scripts: &Customizations) -> Option<&str> {
        let script = match self {
            Self::GetReplicas => &scripts.replica_resource,
            Self::GetComponents => &scripts.component_resource,
            Self::ReviseReplica => &scripts.replica_revision,
            Self::Retain => &scripts.retention,
            Self::ReflectStatus => &scripts.status_reflection,
            Self::AggregateStatus => &scripts.status_aggregation,
            Self::InterpretHealth => &scripts.health_interpretation,
            Self::GetDependencies => &scripts.dependency_interpretation,
        };
        script.as_ref().map(|script| script.lua_script.as_str())
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
