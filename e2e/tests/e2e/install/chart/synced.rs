//! The chart as Argo CD applies it: rendered without a cluster, its hooks first.

use anyhow::{Context, Result};
use flotilla_e2e::{Helm, Output, eventually, flotilla, holds};
use serde_json::{Value, json};

use super::hub::Hub;
use super::release::{DURABLE, NAMESPACE, Release};
use crate::shared::kubeconfigs::read;
use crate::shared::takeover::list;

fn render() -> Result<Vec<Value>> {
    Helm::without_cluster(NAMESPACE)?.render("flotilla", "flotilla", &Release::values())
}

/// Applies the hooks, and runs the Job's command with the Job's account in place of its pod.
fn run_hooks(release: &Release) -> Result<Output> {
    let mut hooks = render()?;
    hooks.retain(|it| it["metadata"]["annotations"]["helm.sh/hook"].is_string());
    let job = hooks.extract_if(.., |it| it["kind"] == "Job").next();
    let pod = &job.context("no Job")?["spec"]["template"]["spec"];
    release.host.apply(&list(&hooks))?;
    let account = pod["serviceAccountName"].as_str().context("no account")?;
    let mut config = read(&release.host)?;
    let token = release.host.run(&["create", "token", account])?;
    config["users"][0]["user"] = json!({"token": token.trim()});
    let config = (release.fleet.scratch()).write("renewal.yaml", &config.to_string())?;
    let words: Vec<String> = serde_json::from_value(pod["containers"][0]["command"].clone())?;
    let mut command = flotilla()?;
    Output::of(
        command.args(&words[1..]).args(["--kubeconfig", &config]),
        "",
    )
}

/// Returns what the Job said.
fn sync(release: &Release) -> Result<String> {
    let said = run_hooks(release)?.success()?;
    let mut objects = render()?;
    objects.retain(|it| it["kind"] != "Job");
    release.host.apply(&list(&objects))?;
    Ok(said)
}

pub(super) fn a_sync_leaves_the_secrets_that_helm_made(release: &Release) -> Result<()> {
    let before = release.secrets()?;
    assert_eq!(run_hooks(release)?.success()?, "");
    holds!(release.secrets()? == before)
}

/// The release has lost its keys, and still has its volumes.
pub(super) fn no_new_key_is_made_for_data_that_exists(release: &Release) -> Result<()> {
    let error = run_hooks(release)?.failure()?;
    assert!(error.contains("apply it from your backup"), "{error}");
    release.host.absent("secret", "flotilla-keys")
}

/// Only the authorities are left of the release, as Helm made them.
pub(super) fn a_sync_makes_what_is_missing_and_replaces_only_what_is_due(
    release: &Release,
) -> Result<()> {
    let (host, ours) = (&release.host, "app.kubernetes.io/instance=flotilla");
    release.helm.run(&["uninstall", "flotilla"])?.success()?;
    eventually("its pods are gone", || {
        holds!(host.list_labelled("pods", ours)?.is_empty())
    });
    host.run(&["delete", "pvc", "--selector", ours])?;
    let authorities = release.secrets()?["flotilla-ca"].clone();

    sync(release)?;
    let (first, pods) = (release.secrets()?, release.pod_templates()?);
    assert!(first.len() == 4 && first["flotilla-ca"] == authorities);
    assert_eq!(sync(release)?, "");
    assert!(release.secrets()? == first && release.pod_templates()? == pods);
    release.await_pods()?;
    Hub::start(release, &first)?.serves_its_names()?;

    let expired = json!({"metadata": {"annotations": {"flotilla.dev/expires": "1"}}});
    host.patch("secret", "flotilla-certificates", &expired)?;
    sync(release)?;
    for (name, data) in release.secrets()? {
        assert_eq!(
            data == first[&name],
            DURABLE.contains(&name.as_str()),
            "{name}"
        );
    }
    assert!(release.pod_templates()?.iter().all(|it| !pods.contains(it)));
    assert_eq!(sync(release)?, "");

    host.delete("secret", "flotilla-ca")?;
    assert!(sync(release)?.contains("flotilla-ca created"));
    let replaced = release.secrets()?;
    assert!(replaced["flotilla-certificates"]["ca.crt"] == replaced["flotilla-ca"]["ca.crt"]);
    holds!(replaced["flotilla-keys"] == first["flotilla-keys"])
}
