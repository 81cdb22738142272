//! What a user who may edit one namespace cannot do outside it, and what the roles allow.

mod budgets;
mod limits;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Output, eventually, holds};
use serde_json::{Value, json};

const HERE: &[(&str, i64)] = &[("cluster1", 1)];
const RBAC: &str = "rbac.authorization.k8s.io";

/// A user with Kubernetes' `admin` and `flotilla-editor` in one namespace, and a neighbour.
struct Tenant<'a> {
    app: App<'a>,
    neighbour: App<'a>,
}

impl Tenant<'_> {
    fn kubectl(&self, args: &[&str], stdin: &str) -> Result<Output> {
        let user = format!("--as={}", self.app.namespace);
        self.app
            .hub()
            .output(&[args, &[user.as_str()]].concat(), stdin)
    }

    fn apply(&self, objects: &[Value]) -> Result<Output> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.kubectl(&["apply", "--filename=-"], &list.to_string())
    }

    /// The neighbour's namespace in the member holds nothing of the tenant's, nor its own Secret.
    fn has_not_crossed(&self) -> Result<()> {
        let theirs = self.neighbour.member("cluster1");
        ensure!(theirs.list("secrets")?.is_empty() && theirs.list("deployments")?.is_empty());
        self.app.member("cluster1").absent("secret", "private")?;
        self.neighbour.hub().absent("rb", "private-secret")
    }
}

#[track_caller]
fn refused(output: Result<Output>, words: &str) -> Result<()> {
    let message = output?.failure()?;
    ensure!(message.contains(words), "expected {words:?} in {message}");
    Ok(())
}

fn role_binding(name: &str, role: &str, user: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    })
}

#[test]
fn a_tenant_reaches_nothing_outside_its_namespace() -> Result<()> {
    let fleet = Fleet::shared();
    let (app, neighbour) = (App::new(&fleet, "tenant")?, App::new(&fleet, "neighbour")?);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "private", "labels": {"app": "private"}}, "stringData": {"k": "v"}});
    neighbour.apply(&[secret])?;
    app.apply(&["admin", "flotilla-editor"].map(|role| role_binding(role, role, &app.namespace)))?;
    let tenant = Tenant { app, neighbour };
    eventually("the roles are in force", || {
        tenant.kubectl(&["get", "pp,deploy"], "")?.success()
    });

    overrides_change_neither_place_nor_kind_nor_grants(&tenant)?;
    selectors_and_bindings_stay_beside_their_templates(&tenant)?;
    dependencies_stay_beside_their_workloads(&tenant)?;
    tenant.has_not_crossed()
}

fn overrides_change_neither_place_nor_kind_nor_grants(tenant: &Tenant) -> Result<()> {
    let cases = [
        ("moved", "/metadata/namespace", &*tenant.neighbour.namespace),
        ("kind", "/kind", "StatefulSet"),
        ("version", "/apiVersion", "example.com/v1"),
        ("granted", "/roleRef/name", "cluster-admin"),
    ];
    let template = |name: &str| match name {
        "granted" => role_binding(name, "view", "someone"),
        _ => tenant.app.sibling(name).deployment(1),
    };
    let text = |object: &Value, field: &str| object[field].as_str().unwrap_or_default().to_owned();
    let mut objects = Vec::new();
    for (name, path, value) in cases {
        let template = template(name);
        let (version, kind) = (text(&template, "apiVersion"), text(&template, "kind"));
        let mut policy = tenant.app.sibling(name).policy_for(&version, &kind, HERE);
        policy["spec"]["dependentOverrides"] = json!([name]);
        let overriders =
            json!({"plaintext": [{"path": path, "operator": "replace", "value": value}]});
        let changes = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": name},
            "spec": {"resourceSelectors": policy["spec"]["resourceSelectors"], "overrideRules": [{"overriders": overriders}]},
        });
        objects.extend([changes, policy, template]);
    }
    tenant.apply(&objects)?.success()?;
    for (name, path, _) in cases {
        let kind = text(&template(name), "kind").to_lowercase();
        let why = format!("may change {}", path.trim_end_matches("/name"));
        let hub = tenant.app.hub();
        hub.await_condition(
            "rb",
            &format!("{name}-{kind}"),
            "Rendered",
            &["False", &why],
        );
        ensure!(
            tenant.app.sibling(name).works()?.is_empty(),
            "{name} has a Work"
        );
    }
    Ok(())
}

fn selectors_and_bindings_stay_beside_their_templates(tenant: &Tenant) -> Result<()> {
    let (app, theirs) = (&tenant.app, &tenant.neighbour.namespace);
    let mut reaching = app.sibling("private").policy_for("v1", "Secret", HERE);
    reaching["spec"]["resourceSelectors"][0]["namespace"] = json!(theirs);
    refused(tenant.apply(&[reaching]), "must be the policy's own")?;

    let wide = app
        .sibling("view")
        .policy_for(&format!("{RBAC}/v1"), "ClusterRole", HERE);
    tenant.apply(&[wide])?.success()?;
    app.hub().await_condition("pp", "view", "Ready", &["False"]);
    app.fleet.hub().absent("crb", "view-clusterrole")?;

    let binding = [json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"name": "by-hand"},
        "spec": {
            "resource": {"apiVersion": "v1", "kind": "Secret", "namespace": theirs, "name": "private"},
            "clusters": [{"name": "cluster1"}],
        },
    })];
    refused(tenant.apply(&binding), "cannot create")?;
    // Nor can someone who may write bindings.
    refused(
        app.hub().try_apply(&binding[0].to_string()),
        "must be the binding's own",
    )
}

/// The script is an administrator's, and believes what the tenant's object says.
fn dependencies_stay_beside_their_workloads(tenant: &Tenant) -> Result<()> {
    let (app, version) = (tenant.app.sibling("needy"), "networking.k8s.io/v1");
    let script = r#"function GetDependencies(object)
      local notes = object.metadata.annotations or {}
      if notes.from == nil then return {} end
      return {
        {apiVersion = "v1", kind = "ConfigMap", name = "own"},
        {apiVersion = "v1", kind = "Secret", namespace = notes.from, name = "private"},
        {apiVersion = "v1", kind = "Secret", namespace = notes.from, labelSelector = {matchLabels = {app = "private"}}},
        {apiVersion = "rbac.authorization.k8s.io/v1", kind = "ClusterRole", name = "view"},
      }
    end"#;
    let customization = json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": app.namespace},
        "spec": {
            "target": {"apiVersion": version, "kind": "NetworkPolicy"},
            "customizations": {"dependencyInterpretation": {"luaScript": script}},
        },
    });
    app.apply(&[customization])?;

    let needy = json!({
        "apiVersion": version, "kind": "NetworkPolicy",
        "metadata": {"name": "needy", "annotations": {"from": tenant.neighbour.namespace}}, "spec": {"podSelector": {}},
    });
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}});
    // These names have no field for a namespace, so one tries a path.
    let mut web = tenant.app.deployment(1);
    let pod = &mut web["spec"]["template"]["spec"];
    let path = format!("../../{}/secrets/private", tenant.neighbour.namespace);
    pod["imagePullSecrets"] = json!([{"name": path}]);
    pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "private"}}]);
    let mut policies = [
        app.policy_for(version, "NetworkPolicy", HERE),
        tenant.app.policy(HERE),
    ];
    for policy in &mut policies {
        policy["spec"]["propagateDeps"] = true.into();
    }
    tenant
        .apply(&[policies.to_vec(), vec![needy, own, web]].concat())?
        .success()?;

    let hub = app.hub();
    hub.await_condition(
        "rb",
        "needy-networkpolicy",
        "Waiting",
        &["Secret", "ClusterRole", "own namespace"],
    );
    hub.await_condition(
        "rb",
        "web-deployment",
        "Waiting",
        &[&format!("{}/private", app.namespace)],
    );
    app.fleet
        .await_copies(&app.namespace, "cm", "own", &["cluster1"]);
    tenant.has_not_crossed()?;
    app.fleet.hub().absent("crb", "view-clusterrole")?;
    hub.delete("resourceinterpretercustomization", &app.namespace)
}

#[test]
fn the_shipped_roles_stop_short_of_what_would_take_over_the_fleet() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.hub();
    let holds_word = |rule: &Value, field: &str, words: &[&str]| {
        let mut all = rule[field].as_array().into_iter().flatten();
        all.any(|word| *word == "*" || words.iter().any(|wanted| word == wanted))
    };
    let writes = ["create", "update", "patch", "delete", "deletecollection"];
    for name in ["flotilla-viewer", "flotilla-editor"] {
        let role = hub.object("clusterrole", name)?;
        for rule in role["rules"].as_array().into_iter().flatten() {
            let guarded = ["clusters", "resourcebindings", "clusterresourcebindings"];
            let is_guarded = name == "flotilla-viewer" || holds_word(rule, "resources", &guarded);
            holds!(!holds_word(rule, "resources", &["works", "secrets"]))?;
            holds!(!(is_guarded && holds_word(rule, "verbs", &writes)))?;
        }
    }

    let as_controller = |args: &str| {
        let args: Vec<_> = args
            .split(' ')
            .chain(["--as=system:flotilla-controller"])
            .collect();
        hub.output(&args, "")
    };
    for request in [
        "escalate clusterroles",
        "bind clusterroles",
        "impersonate users",
        "patch validatingadmissionpolicybindings",
        "patch mutatingwebhookconfigurations",
        "patch apiservices",
        "patch crds",
        "create secrets --namespace=kube-system",
        "create serviceaccounts --subresource=token",
    ] {
        let answer = as_controller(&format!("auth can-i {request}"))?;
        assert_eq!(answer.stdout.trim(), "no", "{request}");
    }
    let own = fleet.namespace("kept")?;
    refused(
        as_controller(&format!("delete namespace {own} --dry-run=server")),
        "only karmada-es-",
    )?;
    refused(
        as_controller("create namespace other --dry-run=server"),
        "only karmada-es-",
    )
}
