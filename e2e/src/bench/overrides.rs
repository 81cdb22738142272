//! What a tenant's costly overrides cost its neighbour.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flotilla_sandbox::Workloads;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::Report;
use super::load::{self, STALL};
use super::rig::{Rig, median, millis};
use crate::block_on;
use crate::wait::poll;

const MAPS: [&str; 4] = ["a", "b", "c", "d"];
const KEYS: usize = 10_000;
const RULES: usize = 1000;
const GLANCE: Duration = Duration::from_millis(10);
const TARGET_MILLIS: f64 = 2000.0;

pub(super) fn run(report: &mut Report) -> Result<()> {
    let rig = Rig::start(3, Workloads::Stored, report)?;
    let document: String = (0..KEYS).map(|n| format!("key{n}: {n}\n")).collect();
    place(&rig, "noisy", &MAPS, &document)?;
    place(&rig, "quiet", &["own"], "first")?;
    let overrides = "/apis/policy.karmada.io/v1alpha1/namespaces/noisy/overridepolicies";

    report.progress(format_args!(
        "{RULES} rules on {} documents of {KEYS} keys",
        MAPS.len()
    ));
    block_on(load::create(&rig.hub, overrides, rules("first")))?;
    measure(&rig, "first", "", report)?;

    report.progress("the same rules, changed while no controller runs");
    rig.fleet.controller().kill();
    let noisy = rig.fleet.hub().ns("noisy");
    noisy.run(&["delete", "overridepolicy", "rules"])?;
    block_on(load::create(&rig.hub, overrides, rules("second")))?;
    rig.fleet.controller().restart(&[])?;
    rig.fleet.controller().wait_until_ready()?;
    measure(&rig, "second", "after a restart: ", report)
}

/// Creates ConfigMaps in a new namespace, and waits until every member has them.
fn place(rig: &Rig, namespace: &str, names: &[&str], text: &str) -> Result<()> {
    rig.namespace(namespace)?;
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "all"},
        "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}]},
    });
    block_on(load::create(&rig.hub, &load::policies(namespace), policy))?;
    for name in names {
        let map = json!({"metadata": {"name": name}, "data": {"text": text}});
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        block_on(load::create(&rig.hub, &maps, map))?;
    }
    poll(STALL, || {
        ensure!(have_arrived(rig, namespace, names, |found| found == text)?);
        Ok(())
    })
}

fn rules(value: &str) -> Value {
    let rule = |n| {
        let patch = json!({"operator": "replace", "subPath": format!("/key{n}"), "value": value});
        json!({"overriders": {"fieldOverrider": [{"fieldPath": "/data/text", "yaml": [patch]}]}})
    };
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "rules"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}],
            "overrideRules": (0..RULES).map(rule).collect::<Value>(),
        },
    })
}

/// Edits the neighbour's ConfigMap and asks for `/healthz`, again and again, until every copy of the
/// tenant's has `value` under each rule's key.
fn measure(rig: &Rig, value: &str, prefix: &str, report: &mut Report) -> Result<()> {
    let quiet = Api::<ConfigMap>::namespaced(rig.hub.clone(), "quiet");
    let (began, mut edits, mut probes) = (Instant::now(), Vec::new(), Vec::new());
    loop {
        let (edited, text) = (Instant::now(), format!("{value} {}", edits.len()));
        let patch = Patch::Merge(json!({"data": {"text": text}}));
        block_on(quiet.patch("own", &PatchParams::default(), &patch))?;
        loop {
            ensure!(began.elapsed() < STALL, "the copies have stopped arriving");
            let asked = Instant::now();
            rig.fleet.controller().get("/healthz")?;
            probes.push(asked.elapsed());
            if have_arrived(rig, "quiet", &["own"], |found| found == text)? {
                break;
            }
            std::thread::sleep(GLANCE);
        }
        edits.push(edited.elapsed());
        if have_arrived(rig, "noisy", &MAPS, |found| {
            found.matches(value).count() == RULES
        })? {
            break;
        }
    }
    let worst = |times: &[Duration]| millis(times.iter().max().copied().unwrap_or_default());
    let mut add = |name: &str, value, unit| {
        report.add(format!("{prefix}{name}"), value, unit);
    };
    add(
        "the rules have reached every copy",
        millis(began.elapsed()),
        "ms",
    );
    add(
        "edits in another namespace meanwhile",
        edits.len() as f64,
        "",
    );
    add("such an edit, median", millis(median(edits.clone())), "ms");
    for (name, times) in [("such an edit, worst", edits), ("/healthz, worst", probes)] {
        (report.add(format!("{prefix}{name}"), worst(&times), "ms")).at_most(TARGET_MILLIS);
    }
    Ok(())
}

fn have_arrived(
    rig: &Rig,
    namespace: &str,
    names: &[&str],
    is_right: impl Fn(&str) -> bool,
) -> Result<bool> {
    for member in &rig.members {
        let maps = Api::<ConfigMap>::namespaced(member.clone(), namespace);
        for name in names {
            let data = block_on(maps.get_opt(name))?.and_then(|map| map.data);
            if !data.is_some_and(|data| data.get("text").is_some_and(|text| is_right(text))) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
