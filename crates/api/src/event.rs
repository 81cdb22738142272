//! Kubernetes events, as planners ask for them.

use crate::{Kind, ObjectId, Reason, ResourceBinding, Site, Target, TemplateRef, Typed, Uid};

/// A Kubernetes event about an object on the hub.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub about: Target,
    pub uid: Uid,
    pub is_warning: bool,
    pub reason: Reason,
    pub message: String,
}

impl Event {
    pub fn normal(about: Target, uid: Uid, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            about,
            uid,
            is_warning: false,
            reason,
            message: message.into(),
        }
    }

    /// A Normal event about an object of a known type.
    pub fn on<T: Typed>(object: &T, reason: Reason, message: impl Into<String>) -> Self {
        let uid = Uid(object.meta().uid.clone().unwrap_or_default());
        Self::normal(Target::of(object), uid, reason, message)
    }

    /// A Normal event about the template that a binding names.
    pub fn on_template_of(
        binding: &ResourceBinding,
        reason: Reason,
        message: impl Into<String>,
    ) -> Self {
        let named = &binding.spec.resource;
        let about = template(&named.api_version, &named.id());
        Self::normal(about, named.uid.clone(), reason, message)
    }

    /// The same Normal event about a binding and about its template.
    pub fn on_both(
        binding: &ResourceBinding,
        reason: Reason,
        message: impl Into<String>,
    ) -> [Self; 2] {
        let message = message.into();
        [
            Self::on(binding, reason.clone(), &message),
            Self::on_template_of(binding, reason, message),
        ]
    }

    /// This event, about a Work's template.
    #[must_use]
    pub fn also_on(&self, named: &TemplateRef) -> Self {
        Self {
            about: template(&named.api_version, &named.id()),
            uid: named.uid.clone(),
            ..self.clone()
        }
    }

    pub fn as_warning(self) -> Self {
        Self {
            is_warning: true,
            ..self
        }
    }
}

/// An event names no resource, so the kind needs no plural.
fn template(api_version: &str, id: &ObjectId) -> Target {
    let kind = Kind::new(api_version, &id.kind, "", !id.namespace.is_empty());
    Target::new(Site::Hub, &kind, &id.namespace, &id.name)
}
