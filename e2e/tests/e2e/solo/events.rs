//! What `kubectl describe` shows. The tests of a shared fleet could add up to a burst.

use anyhow::Result;
use flotilla_e2e::{App, Fleet};
use serde_json::json;

use crate::shared::clients::{BOTH, await_events, image_in, settings, with_settings};

#[test]
fn describe_tells_what_happened_under_karmadas_reasons() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::new(&fleet, "events")?;
    let (hub, template, binding) = (app.hub(), ("deploy", "web"), ("rb", "web-deployment"));
    let mut policy = app.policy(BOTH);
    policy["spec"]["propagateDeps"] = true.into();
    let deployment = with_settings(app.deployment(2));
    app.apply(&[
        settings(),
        image_in("cluster2", "app:2"),
        policy.clone(),
        deployment,
    ])?;
    app.await_split(BOTH);
    let on_both = [
        ("ScheduleBindingSucceed", "cluster1=1, cluster2=1"),
        ("SyncWorkSucceed", ""),
        ("AggregateStatusSucceed", "all 2 clusters"),
    ];
    let on_the_template = [
        ("ApplyPolicySucceed", "/web claims it"),
        ("GetDependenciesSucceed", "ConfigMap settings"),
        (
            "ApplyOverridePolicySucceed",
            "image applies in cluster cluster2",
        ),
        ("SyncSucceed", "cluster1"),
        ("SyncSucceed", "cluster2"),
    ];
    await_events(&hub, template, &[&on_both[..], &on_the_template].concat());
    let followed = [("SyncScheduleResultToDependenciesSucceed", "/settings")];
    await_events(&hub, binding, &[&on_both[..], &followed].concat());

    policy["metadata"]["name"] = "urgent".into();
    policy["spec"]["priority"] = 1.into();
    policy["spec"]["preemption"] = "Always".into();
    policy["spec"]["suspension"] = json!({"dispatchingOnClusters": {"clusterNames": ["cluster1"]}});
    app.apply(&[policy])?;
    let taken = [
        ("PreemptPolicySucceed", "/urgent preempts"),
        ("WorkDispatching", "cluster1 is suspended"),
    ];
    await_events(&hub, template, &taken);
    let work = app.work_in("cluster1")?;
    await_events(
        &hub.ns("karmada-es-cluster1"),
        (
            "work",
            work["metadata"]["name"].as_str().unwrap_or_default(),
        ),
        &[
            ("SyncSucceed", ""),
            ("WorkDispatching", "in a suspended state"),
        ],
    );
    hub.patch("pp", "urgent", &json!({"spec": {"suspension": null}}))?;

    app.apply(&[json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterTaintPolicy", "metadata": {"name": "events"},
        "spec": {
            "targetClusters": {"clusterNames": ["cluster2"]},
            "addOnConditions": [{"conditionType": "Ready", "operator": "In", "statusValues": ["True"]}],
            "taints": [{"key": "retired", "effect": "NoExecute"}],
        },
    })])?;
    let (cluster, tainted) = (("cluster", "cluster2"), "TaintClusterSucceed");
    await_events(&hub, cluster, &[(tainted, "gains taint retired")]);
    for object in [template, binding] {
        await_events(
            &hub,
            object,
            &[("EvictWorkloadFromClusterSucceed", "cluster2")],
        );
    }
    hub.delete("clustertaintpolicy", "events")?;
    await_events(&hub, cluster, &[(tainted, "loses taint retired")]);
    Ok(())
}
