//! Where a key queues.

use std::sync::Arc;

use flotilla_api::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    /// Pools share no workers, so a slow one delays no other. The unnamed one is for keys that
    /// wait only for the hub.
    pub pool: Arc<str>,
    /// Usually a namespace. Within a pool, tenants take turns.
    pub tenant: Arc<str>,
    /// Within a tenant, higher goes first.
    pub priority: i32,
}

impl Lane {
    pub fn tenant(namespace: &str) -> Self {
        Self {
            tenant: namespace.into(),
            ..Self::default()
        }
    }

    /// That of a template's tenant. A Namespace belongs to the tenant that waits for it.
    pub fn of(template: &ObjectId) -> Self {
        match template.is_namespace() {
            true => Self::tenant(&template.name),
            false => Self::tenant(&template.namespace),
        }
    }

    pub fn pool(name: &str) -> Self {
        Self {
            pool: name.into(),
            ..Self::default()
        }
    }
}
