//! Precedence, stickiness and preemption.

use flotilla_lookup as lookup;
use serde_json::{Value, json};

use super::*;
use crate::template::Templates;
use crate::testing::{Hub, cluster_policy, deployment, deployments, id, merged, policy};

fn winner(policies: &[Value], holder: &str) -> String {
    let typed = |policy: &Value| {
        let policy = merged(policy.clone(), json!({"kind": "PropagationPolicy"}));
        Arc::new(serde_json::from_value(policy).expect("a policy"))
    };
    let policies: Vec<Policy> = policies.iter().map(typed).collect();
    let template = ObjectId::new("apps", "Deployment", "shop", "web");
    let labels = [("app".to_owned(), "web".to_owned())].into();
    let chosen = flotilla_api::choose_policy(&policies, &template, &labels, |policy| {
        policy.policy_ref().name == holder
    });
    chosen
        .map(|policy| policy.policy_ref().name)
        .unwrap_or_default()
}

fn spec(selector: Value, priority: i32, preemption: &str) -> Value {
    json!({"resourceSelectors": [deployments(selector)], "priority": priority, "preemption": preemption})
}

fn exact() -> Value {
    json!({"namespace": "shop", "name": "web"})
}

#[test]
fn scope_then_priority_then_closeness_then_name_decides() {
    let pp = |name, selector, priority| policy(name, spec(selector, priority, "Never"));
    let labelled = |app| json!({"labelSelector": {"matchLabels": {"app": app}}});
    for (loser, better) in [
        (
            cluster_policy("a", spec(exact(), 9, "Never")),
            pp("b", json!({}), -1),
        ),
        (pp("a", exact(), 0), pp("b", json!({}), 1)),
        (pp("a", labelled("web"), 0), pp("b", exact(), 0)),
        (pp("a", json!({}), 0), pp("b", labelled("web"), 0)),
        (pp("c", exact(), 0), pp("b", exact(), 0)),
        (pp("a", labelled("other"), 9), pp("b", json!({}), 0)),
    ] {
        assert_eq!(winner(&[loser.clone(), better], ""), "b", "against {loser}");
    }
}

#[test]
fn a_holder_yields_only_to_a_higher_policy_that_preempts_by_name() {
    let (pp, cpp) = (policy, cluster_policy);
    let holds = || spec(json!({}), 5, "Never");
    for (holder, challenger, expected) in [
        (
            pp("old", holds()),
            pp("new", spec(exact(), 9, "Never")),
            "old",
        ),
        (
            pp("old", holds()),
            pp("new", spec(exact(), 6, "Always")),
            "new",
        ),
        (
            pp("old", holds()),
            pp("new", spec(exact(), 5, "Always")),
            "old",
        ),
        (
            pp("old", holds()),
            pp("new", spec(json!({}), 6, "Always")),
            "old",
        ),
        (
            pp("old", holds()),
            cpp("new", spec(exact(), 9, "Always")),
            "old",
        ),
        (
            cpp("old", holds()),
            pp("new", spec(json!({"name": "web"}), 0, "Always")),
            "new",
        ),
        (
            cpp("old", holds()),
            cpp("new", spec(exact(), 6, "Always")),
            "new",
        ),
        (
            cpp("old", holds()),
            cpp("new", spec(json!({"name": "web"}), 6, "Always")),
            "old",
        ),
    ] {
        assert_eq!(
            winner(&[holder, challenger.clone()], "old"),
            expected,
            "{challenger}"
        );
    }
}

#[test]
fn the_choice_ignores_the_order_of_policies_and_is_kept_when_made_again() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let mut any = |name: &str| {
            let selector = [
                json!({}),
                exact(),
                json!({"name": "web"}),
                json!({"name": "other"}),
            ][random.usize(..4)]
            .clone();
            let spec = spec(
                selector,
                random.i32(0..3),
                ["Never", "Always"][random.usize(..2)],
            );
            [policy, cluster_policy][random.usize(..2)](name, spec)
        };
        let mut policies = ["a", "b", "c", "d"].map(&mut any);
        let holder = ["", "a"][random.usize(..2)];
        let chosen = winner(&policies, holder);
        random.shuffle(&mut policies);
        assert_eq!(winner(&policies, holder), chosen);
        assert_eq!(winner(&policies, &chosen), chosen);
    }
}

#[test]
fn of_many_policies_a_template_reads_only_those_that_may_select_it() {
    let selecting = |name: &str, selector| policy(name, spec(selector, 0, "Never"));
    let labelled = |app: &str| json!({"labelSelector": {"matchLabels": {"app": app}}});
    let mut hub = Hub::with([
        deployment("web"),
        selecting("any", json!({})),
        selecting("by-label", labelled("web")),
        selecting("by-name", exact()),
    ]);
    for number in 0..50 {
        let other = format!("other{number}");
        hub.put(selecting(&format!("{other}-a"), labelled(&other)));
        hub.put(selecting(&format!("{other}-b"), json!({"name": other})));
    }
    let template = id(&deployment("web"));
    let read = hub
        .model
        .look(|view| lookup::candidate_policies(view, &template));
    let mut names: Vec<_> = (read.unwrap().iter().map(|it| it.policy_ref().name)).collect();
    names.sort();
    assert_eq!(names, ["any", "by-label", "by-name"]);

    let is_woken = |policy| (hub.model).wakes(Templates(hub.settings.clone()), &template, policy);
    assert_eq!(is_woken(selecting("new", labelled("api"))), Ok(false));
    assert_eq!(is_woken(selecting("new", labelled("web"))), Ok(true));
}
