//! Costly overrides and scripts. How soon others are served meanwhile is in the benchmark.

use super::*;

#[test]
fn a_thousand_rules_on_four_large_documents_arrive_and_an_alias_bomb_fails_alone() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "costly")?;
    let large: String = (0..10_000).map(|n| format!("key{n}: {n}\n")).collect();
    let bomb = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(50_000),
        ["*a"; 10_000].join(",")
    );
    let rule = |n| {
        let patch = json!({"operator": "add", "subPath": format!("/key{n}"), "value": "changed"});
        json!({"overriders": {"fieldOverrider": [{"fieldPath": "/data/text", "yaml": [patch]}]}})
    };
    let mut policy = app.policy_for("v1", "ConfigMap", HERE);
    policy["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    policy["spec"]["dependentOverrides"] = json!(["rules"]);
    let rules = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "rules"},
        "spec": {"overrideRules": (0..1000).map(rule).collect::<Value>()},
    });
    let map = |name, text| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}});
    let names = ["a", "b", "c", "d"];
    let mut objects = vec![rules, policy, map("bomb", &bomb)];
    objects.extend(names.map(|name| map(name, &large)));
    app.apply(&objects)?;

    let said = ["False", "passes the limit of 500000 values"];
    app.hub()
        .await_condition("rb", "bomb-configmap", "Rendered", &said);
    for name in names {
        eventually("every rule has been applied", || {
            let copy = app.member("cluster1").object("cm", name)?;
            let text = copy["data"]["text"].as_str().unwrap_or_default();
            holds!(text.matches("changed").count() == 1000)
        });
    }
    fleet.controller().get("/healthz")?;
    // Every later look at these would take CPU from the other tests.
    fleet.hub().delete("namespace", &app.namespace)
}

#[test]
fn an_object_on_which_a_script_overruns_holds_up_no_other_of_its_kind() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "overrun")?;
    let script =
        "function GetDependencies(o) for i = 1, tonumber(o.metadata.labels.work) do end end";
    let customization = json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": app.namespace},
        "spec": {
            "target": {"apiVersion": "v1", "kind": "PodTemplate"},
            "customizations": {"dependencyInterpretation": {"luaScript": script}},
        },
    });
    let template = |name: &str, work: &str| {
        let pod = app.deployment(1)["spec"]["template"].take();
        json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name, "labels": {"work": work}}, "template": pod})
    };
    let mut policy = app.policy_for("v1", "PodTemplate", HERE);
    policy["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "PodTemplate"}]);
    policy["spec"]["propagateDeps"] = true.into();
    app.apply(&[customization, policy, template("huge", "1e15")])?;
    let (hub, member) = (app.hub(), app.member("cluster1"));
    hub.await_condition(
        "rb",
        "huge-podtemplate",
        "Waiting",
        &["more than 1 s of CPU time"],
    );

    app.apply(&[template("small", "1")])?;
    member.await_field("podtemplate", "small", "/metadata/labels/work", "1");
    holds!(flotilla_e2e::condition(&hub.object("rb", "small-podtemplate")?, "Waiting").is_null())?;
    app.apply(&[template("huge", "2")])?;
    member.await_field("podtemplate", "huge", "/metadata/labels/work", "2");
    hub.delete("resourceinterpretercustomization", &app.namespace)
}
