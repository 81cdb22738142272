//! What the hub's RBAC lets the tenants of a namespace change. A tenant is whoever a RoleBinding
//! there lets write policies.

use flotilla_api::ObjectId;
use flotilla_runtime::{Feed, Unknown, View};
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use serde::Deserialize;

use crate::templates::template;
use crate::versions::hub_kind;

const RBAC: &str = "rbac.authorization.k8s.io";

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    role_ref: RoleRef,
    subjects: Option<Vec<Subject>>,
}

/// A Role or a ClusterRole.
#[derive(Deserialize)]
struct Role {
    rules: Option<Vec<PolicyRule>>,
}

pub fn has_tenants(view: View<'_>, namespace: &str) -> Result<bool, Unknown> {
    Ok(!tenants(view, namespace)?.is_empty())
}

/// Whether namespaced policies must leave this object alone if a cluster-wide one places it.
pub fn is_reserved(view: View<'_>, id: &ObjectId) -> Result<bool, Unknown> {
    Ok(id.is_a_limit() || is_beyond_a_tenant(view, id)?)
}

/// Whether its namespace has a tenant that may not change objects of its kind. The hub does
/// not know who is in a group, so only what is granted to the same subject counts.
pub fn is_beyond_a_tenant(view: View<'_>, id: &ObjectId) -> Result<bool, Unknown> {
    if !id.may_limit_a_tenant() {
        return Ok(false);
    }
    let mut lacking = tenants(view, &id.namespace)?;
    let Some(kind) = hub_kind(view, &id.group, &id.kind)? else {
        return Ok(!lacking.is_empty());
    };
    for scope in [id.namespace.as_str(), ""] {
        if lacking.is_empty() {
            break;
        }
        for grant in grants(view, scope)? {
            let names = |tenant: &Subject| grant.subjects().any(|it| covers(it, tenant));
            if lacking.iter().any(names)
                && lets_write(view, &grant, scope, &id.group, &[kind.plural()])?
            {
                lacking.retain(|tenant| !names(tenant));
            }
        }
    }
    Ok(!lacking.is_empty())
}

fn tenants(view: View<'_>, namespace: &str) -> Result<Vec<Subject>, Unknown> {
    let policies = ["propagationpolicies", "overridepolicies"];
    let mut tenants = Vec::new();
    if namespace.is_empty() {
        return Ok(tenants);
    }
    for grant in grants(view, namespace)? {
        if lets_write(view, &grant, namespace, "policy.karmada.io", &policies)? {
            tenants.extend(grant.subjects().cloned());
        }
    }
    Ok(tenants)
}

/// The RoleBindings of a namespace or, given none, the ClusterRoleBindings.
fn grants(view: View<'_>, namespace: &str) -> Result<Vec<Grant>, Unknown> {
    let kind = match namespace {
        "" => "ClusterRoleBinding",
        _ => "RoleBinding",
    };
    let Some(kind) = hub_kind(view, RBAC, kind)? else {
        return Ok(Vec::new());
    };
    let found = view.objects_in(&Feed::hub(&kind), namespace)?;
    Ok(found
        .iter()
        .map(|it| it.decode())
        .collect::<Result<_, _>>()?)
}

fn lets_write(
    view: View<'_>,
    grant: &Grant,
    namespace: &str,
    group: &str,
    resources: &[&str],
) -> Result<bool, Unknown> {
    let RoleRef { kind, name, .. } = &grant.role_ref;
    let home = if kind == "Role" { namespace } else { "" };
    let role = template(view, &ObjectId::new(RBAC, kind, home, name))?;
    let role = role.present().map(|it| it.decode::<Role>()).transpose()?;
    let has = |listed: &[String], wanted: &[&str]| {
        (listed.iter()).any(|it| it == "*" || wanted.contains(&it.as_str()))
    };
    let rules = role.and_then(|role| role.rules).unwrap_or_default();
    Ok(rules.iter().any(|rule| {
        has(&rule.verbs, &["create", "update", "patch"])
            && has(rule.api_groups.as_deref().unwrap_or_default(), &[group])
            && has(rule.resources.as_deref().unwrap_or_default(), resources)
            && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
    }))
}

impl Grant {
    fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.subjects.iter().flatten()
    }
}

fn covers(granted: &Subject, tenant: &Subject) -> bool {
    granted == tenant || (granted.kind == "Group" && granted.name == "system:authenticated")
}
