//! What an administrator placed to limit a namespace, against the tenant of `docs/guides/tenants.md`.

use super::*;

const POLICY: &str = "policy.karmada.io/v1alpha1";
const NETWORKING: &str = "networking.k8s.io/v1";
const CONTAINER: &str = "/spec/template/spec/containers/0";
const PODS: &str = "/spec/hard/pods";

/// A user with Kubernetes' `edit` and `flotilla-editor` in one namespace.
fn tenant<'a>(fleet: &'a Fleet, prefix: &str) -> Result<Tenant<'a>> {
    let app = App::new(fleet, prefix)?;
    app.apply(&["edit", "flotilla-editor"].map(|role| role_binding(role, role, &app.namespace)))?;
    let tenant = Tenant {
        neighbour: app.clone(),
        app,
    };
    eventually("the roles are in force", || {
        tenant.kubectl(&["get", "pp,deploy"], "")?.success()
    });
    Ok(tenant)
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn quota(pods: &str) -> Value {
    object(
        "v1",
        "ResourceQuota",
        "limits",
        json!({"hard": {"pods": pods}}),
    )
}

fn network_policy(name: &str, spec: Value) -> Value {
    object(NETWORKING, "NetworkPolicy", name, spec)
}

fn selector(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]})
}

fn setting(name: &str, selectors: &[Value], path: &str, value: Value) -> Value {
    let overriders = json!({"plaintext": [{"path": path, "operator": "add", "value": value}]});
    let spec =
        json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": overriders}]});
    object(POLICY, "OverridePolicy", name, spec)
}

/// The same policy, as an administrator's that reaches into the app's namespace alone.
fn cluster_wide(app: &App<'_>, mut policy: Value) -> Value {
    policy["kind"] = format!("Cluster{}", policy["kind"].as_str().unwrap_or_default()).into();
    policy["metadata"]["name"] = json!(app.namespace);
    let selectors = policy["spec"]["resourceSelectors"].as_array_mut();
    for selector in selectors.into_iter().flatten() {
        selector["namespace"] = json!(app.namespace);
    }
    policy
}

fn placing(name: &str, objects: &[&Value], cluster: &str) -> Value {
    let selectors: Vec<_> = objects.iter().copied().map(selector).collect();
    let placement = json!({"clusterAffinity": {"clusterNames": [cluster]}});
    let spec = json!({"resourceSelectors": selectors, "placement": placement});
    object(POLICY, "PropagationPolicy", name, spec)
}

#[test]
fn a_tenant_cannot_override_the_administrators_quota_and_still_overrides_its_own() -> Result<()> {
    let fleet = Fleet::shared();
    let tenant = tenant(&fleet, "quota")?;
    let (app, member) = (&tenant.app, tenant.app.member("cluster1"));
    app.apply(&[
        quota("2"),
        cluster_wide(app, placing("", &[&quota("2")], "cluster1")),
    ])?;
    member.await_field("resourcequota", "limits", PODS, "2");

    let raising = setting("raise", &[selector(&quota("2"))], PODS, "999".into());
    refused(
        tenant.apply(std::slice::from_ref(&raising)),
        "you may not change resourcequotas",
    )?;
    let everything = setting("all", &[], "/metadata/labels/mine", "yes".into());
    tenant
        .apply(&[everything, app.policy(HERE), app.deployment(1)])?
        .success()?;
    member.await_field("deploy", "web", "/metadata/labels/mine", "yes");
    // As one that was stored before admission refused it.
    app.apply(&[raising])?;
    let said = ["True OverridesIgnored", "/all", "/raise"];
    app.hub()
        .await_condition("rb", "limits-resourcequota", "Rendered", &said);
    let explained = fleet
        .explain(&app.namespace, "resourcequota/limits")?
        .stdout;
    ensure!(explained.contains("ClusterOverridePolicy"), "{explained}");

    app.apply(&[quota("3")])?;
    member.await_field("resourcequota", "limits", PODS, "3");
    holds!(member.object("resourcequota", "limits")?["metadata"]["labels"]["mine"].is_null())?;
    app.hub().delete("cpp", &app.namespace)
}

#[test]
fn a_tenant_cannot_touch_an_administrators_namespaced_policy_for_a_quota() -> Result<()> {
    let fleet = Fleet::shared();
    let tenant = tenant(&fleet, "own-policy")?;
    let (app, member) = (&tenant.app, tenant.app.member("cluster1"));
    let per_cluster = setting("limits", &[selector(&quota("2"))], PODS, "5".into());
    app.apply(&[
        quota("2"),
        placing("limits", &[&quota("2")], "cluster1"),
        per_cluster,
    ])?;
    member.await_field("resourcequota", "limits", PODS, "5");

    let why = "you may not change resourcequotas";
    refused(
        tenant.apply(&[placing("rival", &[&quota("2")], "cluster2")]),
        why,
    )?;
    refused(
        tenant.apply(&[placing("limits", &[&app.deployment(1)], "cluster1")]),
        why,
    )?;
    for policy in ["pp/limits", "op/limits"] {
        refused(tenant.kubectl(&["delete", policy], ""), why)?;
    }
    tenant
        .apply(&[setting("z", &[], PODS, "999".into())])?
        .success()?;
    app.hub().await_condition(
        "rb",
        "limits-resourcequota",
        "Rendered",
        &["True OverridesIgnored"],
    );
    member.await_field("resourcequota", "limits", PODS, "5");
    let may_rebalance = tenant.kubectl(
        &["auth", "can-i", "create", "workloadrebalancers", "-A"],
        "",
    )?;
    assert_eq!(may_rebalance.stdout.trim(), "no");

    // Admission must not keep the hub from emptying the namespace.
    fleet.hub().delete("namespace", &app.namespace)?;
    eventually("the namespace is gone", || {
        fleet.hub().absent("namespace", &app.namespace)
    });
    Ok(())
}

#[test]
fn a_tenant_neither_claims_nor_overwrites_an_administrators_network_policy() -> Result<()> {
    let fleet = Fleet::shared();
    let tenant = tenant(&fleet, "network")?;
    let (app, member) = (&tenant.app, tenant.app.member("cluster2"));
    let closed = json!({"podSelector": {}, "policyTypes": ["Ingress"]});
    let (placed, local) = (
        network_policy("placed", closed.clone()),
        network_policy("local", closed),
    );
    eventually("the member has the namespace", || {
        member.apply(&local.to_string())
    });

    let open = network_policy("local", json!({"podSelector": {}, "ingress": [{}]}));
    let mut grabbing = placing("grab", &[&placed, &open], "cluster2");
    grabbing["spec"]["preemption"] = "Always".into();
    grabbing["spec"]["conflictResolution"] = "Overwrite".into();
    tenant.apply(&[grabbing, open])?.success()?;
    app.apply(std::slice::from_ref(&placed))?;
    fleet.await_copies(&app.namespace, "networkpolicy", "placed", &["cluster2"]);

    app.apply(&[cluster_wide(app, placing("", &[&placed], "cluster1"))])?;
    let holder = "/metadata/annotations/clusterpropagationpolicy.karmada.io~1name";
    app.hub()
        .await_field("rb", "placed-networkpolicy", holder, &*app.namespace);
    app.member("cluster1")
        .await_field("networkpolicy", "placed", "/metadata/name", "placed");
    app.hub()
        .await_condition("pp", "grab", "Ready", &["placed to limit its namespace"]);

    let hub = app.hub();
    hub.await_condition(
        "rb",
        "local-networkpolicy",
        "Rendered",
        &["True OverwriteIgnored"],
    );
    hub.await_condition(
        "rb",
        "local-networkpolicy",
        "FullyApplied",
        &["False", "conflict"],
    );
    holds!(member.object("networkpolicy", "local")?["spec"]["ingress"].is_null())?;
    hub.delete("cpp", &app.namespace)
}

#[test]
fn a_tenants_override_passes_neither_a_cluster_wide_one_nor_pod_security() -> Result<()> {
    let fleet = Fleet::shared();
    let tenant = tenant(&fleet, "pods")?;
    let (app, member) = (&tenant.app, tenant.app.member("cluster1"));
    let level = "pod-security.kubernetes.io/enforce=baseline";
    fleet
        .hub()
        .run(&["label", "namespace", &app.namespace, level])?;
    let (web, resources) = (
        [selector(&app.deployment(1))],
        format!("{CONTAINER}/resources"),
    );
    let capped = setting("", &web, &resources, json!({"limits": {"cpu": "100m"}}));
    app.apply(&[cluster_wide(app, capped)])?;
    tenant
        .apply(&[app.policy(HERE), app.deployment(1)])?
        .success()?;
    member.await_field("deploy", "web", &format!("{resources}/limits/cpu"), "100m");
    let before = app.copy("cluster1")?["spec"].take();

    let context = format!("{CONTAINER}/securityContext");
    for (path, value, why) in [
        (
            &resources,
            json!({}),
            "what a ClusterOverridePolicy sets is final",
        ),
        (
            &context,
            json!({"privileged": true}),
            "Pod Security level baseline",
        ),
    ] {
        tenant
            .apply(&[setting("mine", &web, path, value)])?
            .success()?;
        app.await_condition("Rendered", "False", why);
        assert_eq!(app.copy("cluster1")?["spec"], before);
    }
    app.hub().delete("cop", &app.namespace)
}
