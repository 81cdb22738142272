//! Kubernetes' own kinds, which need no discovery, and the manifests that commands write of them.

use flotilla_api::{ObjectMeta, keys};
use flotilla_client::{Kind, Object, Site, Target};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::{Metadata, Resource};
use serde::Serialize;
use serde_json::{Value, json};

/// The name of every object that is written only to see what a server does with it.
pub(crate) const PROBE: &str = "flotilla-probe";

/// An object to write: where, and its content, which may leave out its type and name.
pub(crate) type Manifest = (Target, Value);

pub(crate) fn target<T: Resource<Scope: 'static>>(
    site: &Site,
    namespace: &str,
    name: &str,
) -> Target {
    Target::new(site.clone(), &Kind::of::<T>(), namespace, name)
}

/// Typed objects as manifests for the hub.
pub(crate) fn manifests<T>(objects: &[T]) -> Vec<Manifest>
where
    T: Metadata<Ty = ObjectMeta, Scope: 'static> + Serialize,
{
    let manifest = |object: &T| {
        let meta = object.metadata();
        let [namespace, name] = [&meta.namespace, &meta.name].map(|it| it.as_deref().unwrap_or(""));
        (target::<T>(&Site::Hub, namespace, name), json!(object))
    };
    objects.iter().map(manifest).collect()
}

/// A manifest or a merge patch as a whole object, with the type and name of its target.
pub(crate) fn whole(target: &Target, mut body: Value) -> Value {
    flotilla_api::drop_nulls(&mut body);
    body["apiVersion"] = target.kind.api_version().into();
    body["kind"] = target.kind.name().into();
    body["metadata"]["name"] = target.name.as_str().into();
    body
}

/// The content of a binding that gives `role` to `account`.
pub(crate) fn role_binding(metadata: &Value, role: &Target, account: &Target) -> Value {
    json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": ClusterRole::GROUP, "kind": role.kind.name(), "name": role.name},
        "subjects": [{"kind": ServiceAccount::KIND, "namespace": account.namespace, "name": account.name}],
    })
}

/// A ServiceAccount, a ClusterRole that allows everything, and their binding. Flotilla applies
/// whatever kinds users place in a member, roles included, so nothing less would do.
pub(crate) fn administrator(account: Target, role: &str, metadata: &Value) -> [Manifest; 3] {
    let binding = target::<ClusterRoleBinding>(&account.site, "", role);
    let role = target::<ClusterRole>(&account.site, "", role);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let grant = role_binding(metadata, &role, &account);
    [
        (account, json!({"metadata": metadata})),
        (role, json!({"metadata": metadata, "rules": rules})),
        (binding, grant),
    ]
}

/// A namespace of Flotilla's own.
pub(crate) fn system_namespace(site: &Site, name: &str) -> Manifest {
    let body = json!({"metadata": {"labels": {keys::SYSTEM: "true"}}});
    (target::<Namespace>(site, "", name), body)
}

pub(crate) fn owner_reference(owner: &Object) -> Value {
    let kind = owner.kind();
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": owner.name(), "uid": owner.uid()})
}
