//! Who claims the objects that limit a namespace.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn quota() -> Value {
    object("v1", "ResourceQuota", "limits")
}

fn preempting(template: &Value) -> Value {
    let mut spec = merged(
        selecting(template),
        json!({"preemption": "Always", "priority": 9}),
    );
    spec["resourceSelectors"][0]["name"] = template["metadata"]["name"].clone();
    policy("tenants", spec)
}

fn holder(hub: &Hub, template: &Value) -> String {
    let binding: ResourceBinding = serde_json::from_value(hub.binding(template)).unwrap();
    binding.claim().map(|it| it.policy.name).unwrap_or_default()
}

fn grant(hub: &mut Hub, user: &str, group: &str, resource: &str) {
    let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": ["patch"]}]);
    hub.put(merged(
        object(RBAC, "Role", resource),
        json!({"rules": rules}),
    ));
    let binding = json!({
        "roleRef": {"apiGroup": "", "kind": "Role", "name": resource},
        "subjects": [{"kind": "User", "name": user}],
    });
    let name = format!("{user}-{resource}");
    hub.put(merged(object(RBAC, "RoleBinding", &name), binding));
}

#[test]
fn a_cluster_wide_policy_gets_a_limit_whichever_came_first_and_keeps_it() {
    for limit in [
        quota(),
        object("v1", "LimitRange", "limits"),
        object("networking.k8s.io/v1", "NetworkPolicy", "limits"),
        object(RBAC, "Role", "limits"),
    ] {
        let policies = [
            preempting(&limit),
            cluster_policy("admins", selecting(&limit)),
        ];
        for order in [[0, 1], [1, 0]] {
            let mut hub = Hub::with([limit.clone()]);
            for index in order {
                hub.put(policies[index].clone());
                hub.settle(&limit);
            }
            assert_eq!(holder(&hub, &limit), "admins", "{limit} {order:?}");
        }
    }
}

#[test]
fn a_custom_kind_is_reserved_only_while_a_tenant_may_not_change_it() {
    let fence = object("example.com/v1", "Fence", "limits");
    let tenant = ("shop", "policy.karmada.io", "propagationpolicies");
    for (grants, expected) in [
        (vec![], "tenants"),
        (vec![tenant], "admins"),
        (
            vec![tenant, ("operator", "example.com", "fences")],
            "admins",
        ),
        (vec![tenant, ("shop", "example.com", "fences")], "tenants"),
    ] {
        let admins = cluster_policy("admins", selecting(&fence));
        let mut hub = Hub::with([fence.clone(), admins, preempting(&fence)]);
        for (user, group, resource) in &grants {
            grant(&mut hub, user, group, resource);
        }
        hub.settle(&fence);
        assert_eq!(holder(&hub, &fence), expected, "{grants:?}");
    }
}

#[test]
fn a_claim_that_an_earlier_release_made_beside_a_cluster_wide_policy_stands() {
    let limit = quota();
    let mut hub = Hub::with([limit.clone(), policy("own", selecting(&limit))]);
    hub.settle(&limit);
    hub.edit_binding(
        &limit,
        json!({"metadata": {"annotations": {keys::UNCONTESTED: null}}}),
    );
    hub.put(cluster_policy("admins", selecting(&limit)));
    hub.put(preempting(&limit));
    assert_eq!(hub.settle(&limit), NOTHING);
    assert_eq!(holder(&hub, &limit), "own");
}

#[test]
fn a_limit_whose_cluster_wide_policy_is_deleted_waits_for_an_administrator() {
    let (limit, admins) = (quota(), cluster_policy("admins", selecting(&quota())));
    let mut hub = Hub::with([limit.clone(), admins.clone(), preempting(&limit)]);
    hub.settle(&limit);
    hub.remove(&admins);
    hub.settle(&limit);
    hub.model.now += Vacancy::DURATION * 2;
    assert_eq!(hub.settle(&limit), NOTHING);
    assert_has(
        &hub.waiting(&limit),
        &[
            "True ReservedForAdministrators",
            "shop/tenants",
            "kubectl annotate rb",
        ],
    );

    hub.edit_binding(
        &limit,
        json!({"metadata": {"annotations": {keys::VACANCY: null}}}),
    );
    hub.settle(&limit);
    assert_eq!(holder(&hub, &limit), "tenants");
}
