//! The Lua contract, and the limits that scripts run under.

use flotilla_api::ResourceInterpreterCustomization;
use flotilla_interpreter::{Interpreter, check_scripts};
use serde_json::{Value, json};

use crate::Situation::{Good, Lost, Stale};
use crate::{aggregate_at, object, rules, yaml};

fn customization(kind: &str, field: &str, source: &str) -> ResourceInterpreterCustomization {
    let spec = json!({"target": {"apiVersion": "v1", "kind": kind}, "customizations": {field: {"luaScript": source}}});
    serde_json::from_value(json!({"metadata": {"name": "mine"}, "spec": spec}))
        .expect("a customization")
}

fn scripted(kind: &str, scripts: &[(&str, &str)]) -> Interpreter {
    let mut rules = rules(kind);
    rules.scripts = scripts
        .iter()
        .map(|(field, source)| customization(kind, field, source).into())
        .collect();
    Interpreter::new(rules)
}

fn widget() -> Value {
    object(
        "Widget",
        "metadata: {name: w, namespace: shop, generation: 5}, spec: {count: 3, big: 9007199254740993, none: [], items: [{emptyDir: {}}],
            template: {spec: {containers: [{resources: {requests: {cpu: 500m}}, envFrom: [{secretRef: {name: s}}]}]}}}",
    )
}

/// Runs statements as the body of `ReflectStatus`.
fn run(body: &str) -> Result<Value, String> {
    let source = format!("local kube = require('kube') function ReflectStatus(obj) {body} end");
    let reflected = scripted("Widget", &[("statusReflection", &source)]).reflect_status(&widget());
    reflected
        .map(Option::unwrap_or_default)
        .map_err(|error| error.to_string())
}

#[track_caller]
fn check_error(body: &str, expected: &str) {
    let error = run(body).expect_err(body);
    assert!(
        error.starts_with("ResourceInterpreterCustomization mine: ReflectStatus: "),
        "{error}"
    );
    assert!(error.contains(expected), "{body}: {error}");
}

#[test]
fn expressions_give_what_scripts_expect() {
    for (expression, expected) in [
        ("obj.spec.count * 2 / 3", json!(2)),
        ("obj.spec.count / 2", json!(1.5)),
        ("obj.spec.big", json!(9_007_199_254_740_993_i64)),
        ("'n' .. obj.spec.count + '1'", json!("n4")),
        ("{a = {}, b = {1, {}, 2}}", json!({"b": [1, 2]})),
        ("kube.resourceAdd('500m', nil, '1', 2)", json!("3500m")),
        (
            "{kube.getResourceQuantity('500m'), kube.getResourceQuantity('1Ki'), kube.getResourceQuantity(nil)}",
            json!([0.5, 1024, 0]),
        ),
        (
            "kube.accuratePodRequirements(obj.spec.template)",
            json!({"resourceRequest": {"cpu": "500m"}}),
        ),
        (
            "kube.getPodDependencies(obj.spec.template)[1].namespace",
            json!("default"),
        ),
        ("kube.getPodDependencies({}, 'a') == nil", json!(true)),
        (
            "string.format('%s %v %d%% %5.1f', nil, true, 3, 0.25 * 2)",
            json!("nil true 3%   0.5"),
        ),
        ("{('a=12'):match('(%w+)=(%d+)')}", json!(["a", "12"])),
        (
            "{string.match('abc', 'b.'), string.find('a.b', '.', 1, true)}",
            json!(["bc", 2, 2]),
        ),
        (
            "(function() local t = {} for w in ('a,bc,'):gmatch('[^,]*') do table.insert(t, 1, w) end return t end)()",
            json!(["", "", "bc", "", "a"]),
        ),
        (
            "(function() local t = {3, 1, 2} table.sort(t) table.remove(t) return {unpack(t)} end)()",
            json!([1, 2]),
        ),
        ("{pcall(error, 'x')}", json!([false, "x"])),
        (
            "{xpcall(function() error('x', 0) end, function(e) return e .. '!' end)}",
            json!([false, "x!"]),
        ),
        ("os.date('!%Y', 0)", json!("1970")),
        (
            "{type(io), type(debug), type(package), type(coroutine), type(os.execute), type(os.getenv)}",
            json!(vec!["nil"; 6]),
        ),
    ] {
        assert_eq!(
            run(&format!("return {{it = {expression}}}")),
            Ok(json!({"it": expected})),
            "{expression}"
        );
    }
}

#[test]
fn mistakes_are_named() {
    for (body, expected) in [
        ("return obj.a.b", "script:1: attempt to index"),
        ("return nil", "must be a table"),
        ("return {a = {[2] = 1}}", "a list with a gap"),
        ("return {1, a = 2}", "both names and list positions"),
        ("return {a = print}", "no JSON form"),
        ("return {a = 0/0}", "not finite"),
        ("local t = {} t.t = t return t", "nested more than 100"),
        (
            "local t = {1} for i = 1, 40 do t = {t, t} end return {t = t}",
            "larger than 6 MiB",
        ),
        ("loadstring('return 1')", "loadstring is not available"),
        ("setmetatable({}, {})", "setmetatable is not available"),
        ("('a'):rep(2)", "string.rep is not available"),
        ("require('io')", "no module io"),
        ("kube.getResourceQuantity('-1')", "negative"),
        ("table.insert({}, -2^31, 1)", "positions must be"),
        ("unpack({}, 1, 2^31)", "positions must be"),
        (
            "local p = 'a?' for i = 1, 16 do p = p .. p end p:find(p)",
            "too complex",
        ),
        (
            "local function f() return 1 + f() end f()",
            "stack overflow",
        ),
        ("local function f() assert(pcall(f)) end f()", "script:1"),
    ] {
        check_error(body, expected);
    }
}

#[test]
fn limits_hold_even_when_caught() {
    let (time, memory) = ("ran for more than 1 s", "more than 64 MiB");
    std::thread::scope(|scope| {
        for (body, expected) in [
            ("while true do end", time),
            (
                "while true do pcall(function() while true do end end) end",
                time,
            ),
            (
                "local function f() while true do end end xpcall(f, f) return {}",
                time,
            ),
            (
                "local s = 'a' for i = 1, 12 do s = s .. s end pcall(s.find, s, '.*.*.*.*.*.*b') return {}",
                time,
            ),
        ] {
            scope.spawn(move || check_error(body, expected));
        }
    });
    check_error("local s = 'a' while true do s = s .. s end", memory);
    check_error(
        "pcall(function() local s = 'a' while true do s = s .. s end end) return {}",
        memory,
    );
}

#[test]
fn nothing_leaks_between_calls() {
    for _ in 0..2 {
        assert_eq!(
            run("calls = (calls or 0) + 1 return {calls = calls}"),
            Ok(json!({"calls": 1}))
        );
    }
}

#[test]
fn checking_compiles_and_does_not_run() {
    let check = |source| {
        check_scripts(&customization("Widget", "retention", source))
            .map_err(|error| error.to_string())
    };
    assert_eq!(check("error('ran')"), Ok(()));
    assert!(
        check("\nfunction (")
            .unwrap_err()
            .contains("mine: Retain: script:2:")
    );
    assert!(check("\x1bLuaQ").unwrap_err().contains("bytecode"));
}

#[test]
fn errors_never_quote_a_secret() {
    let interpreter = scripted(
        "Secret",
        &[(
            "healthInterpretation",
            "function InterpretHealth(obj) error(obj.data.key) end",
        )],
    );
    let error = interpreter
        .health(&object("Secret", "data: {key: hunter2}"))
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("InterpretHealth") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn replicas_and_components_come_from_scripts() {
    let needs = "{resourceRequest = {cpu = 0.5, memory = '1024Mi'}, nodeClaim = {}}";
    let get = format!("function GetReplicas(obj) return obj.spec.count, {needs} end");
    let parts = format!(
        "function GetComponents(obj) return {{{{name = 'a', replicas = 2, replicaRequirements = {needs}}}}} end"
    );
    let interpreter = scripted(
        "Widget",
        &[("replicaResource", &get), ("componentResource", &parts)],
    );
    let expected = yaml("{resourceRequest: {cpu: 500m, memory: 1Gi}}");
    let replicas = interpreter.replicas(&widget()).unwrap().unwrap();
    assert_eq!(
        (replicas.count, &json!(replicas.requirements)),
        (3, &expected)
    );
    assert_eq!(
        json!(interpreter.components(&widget()).unwrap()),
        json!([{"name": "a", "replicas": 2, "replicaRequirements": expected}])
    );
    assert!(!interpreter.can_revise_replicas());
}

#[test]
fn a_rewritten_object_keeps_its_empty_values_and_identity() {
    let revise = "function ReviseReplica(obj, n) obj.spec.count = n obj.spec.new = {} obj.spec.items[2] = {emptyDir = {}} return obj end";
    let retain = "function Retain(desired, live) desired.spec.theirs = live.spec.theirs desired.metadata.name = live.metadata.name return desired end";
    let interpreter = scripted(
        "Widget",
        &[("replicaRevision", revise), ("retention", retain)],
    );
    let (mut manifest, mut expected) = (widget(), widget());
    interpreter.revise_replicas(&mut manifest, 7).unwrap();
    interpreter
        .retain(
            &mut manifest,
            &object("Widget", "metadata: {name: w}, spec: {theirs: []}"),
        )
        .unwrap();
    expected["spec"]["count"] = 7.into();
    expected["spec"]["items"] = yaml("[{emptyDir: {}}, {emptyDir: {}}]");
    expected["spec"]["theirs"] = json!([]);
    assert_eq!(manifest, expected);

    let renamed = interpreter.retain(
        &mut manifest,
        &object("Widget", "metadata: {name: other}, spec: {}"),
    );
    assert!(renamed.unwrap_err().to_string().contains("name unchanged"));
}

#[test]
fn dependency_scripts_are_united_and_checked() {
    let returning = |list: &str| {
        format!("local kube = require('kube') function GetDependencies(obj) return {list} end")
    };
    let find = |lists: &[&str]| {
        let sources: Vec<_> = lists.iter().map(|list| returning(list)).collect();
        let scripts: Vec<_> = sources
            .iter()
            .map(|source| ("dependencyInterpretation", source.as_str()))
            .collect();
        scripted("Widget", &scripts)
            .dependencies(&widget())
            .map_err(|error| error.to_string())
    };
    let own = "{{apiVersion = 'v1', kind = 'Secret', name = 's'}, {apiVersion = 'v1', kind = 'ConfigMap', name = 'c'}}";
    assert_eq!(
        json!(
            find(&[
                own,
                "kube.getPodDependencies(obj.spec.template, 'shop')",
                "{}",
                "nil"
            ])
            .unwrap()
        ),
        yaml(
            "[{apiVersion: v1, kind: ConfigMap, namespace: shop, name: c}, {apiVersion: v1, kind: Secret, namespace: shop, name: s}]"
        )
    );
    let foreign = "{{apiVersion = 'v1', kind = 'Secret', name = 's', namespace = 'other'}}";
    assert_eq!(find(&[foreign]).unwrap()[0].namespace, "other");
    for (list, expected) in [
        (
            "{{apiVersion = 'v1', kind = 'Secret'}}",
            "needs a name or a labelSelector",
        ),
        ("true", "not a list"),
    ] {
        assert!(find(&[list]).unwrap_err().contains(expected), "{list}");
    }
}

#[test]
fn an_aggregation_script_cannot_count_lost_clusters_or_run_ahead() {
    let source = "function AggregateStatus(obj, items)
        obj.status = {ready = 0, observedGeneration = obj.metadata.generation}
        for _, item in ipairs(items or {}) do
          if item.status then obj.status.ready = obj.status.ready + item.status.ready end
        end
        return obj
      end";
    let interpreter = scripted("Widget", &[("statusAggregation", source)]);
    let copy = object("Widget", "status: {ready: 2}");
    for (situation, ready, observed) in [(Good, 4, 5), (Lost, 2, 5), (Stale, 4, 0)] {
        let status = aggregate_at(
            0,
            &interpreter,
            &widget(),
            &[(Good, copy.clone()), (situation, copy.clone())],
            true,
        );
        assert_eq!(
            status,
            Some(json!({"ready": ready, "observedGeneration": observed})),
            "{situation:?}"
        );
    }
}

#[test]
fn an_object_on_which_a_sound_script_overruns_fails_alone() {
    let script = "function GetReplicas(o) for i = 1, o.spec.work do end return 1 end";
    let interpreter = scripted("Widget", &[("replicaResource", script)]);
    let count = |work: u64| {
        let widget = object("Widget", &format!("spec: {{work: {work}}}"));
        (interpreter.read_replicas(&widget)).map_err(|error| error.to_string())
    };
    let error = count(1 << 50).expect_err("it overruns");
    assert!(error.contains("more than 1 s of CPU time"), "{error}");
    assert_eq!(count(10), Ok(Some(1)));
}
