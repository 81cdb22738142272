//! Data in a member, which no indirect reason deletes or leaves behind.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, Split, eventually, holds, says};
use serde_json::{Value, json};

const EVEN: Split<'_> = &[("cluster1", 2), ("cluster2", 2)];
const UNEVEN: Split<'_> = &[("cluster1", 1), ("cluster2", 3)];

pub(crate) fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// The StatefulSet `db`, with a claim for each pod.
pub(crate) fn database(app: &App, replicas: i64, retention: Value) -> Value {
    let mut set = app.deployment(replicas);
    set["kind"] = "StatefulSet".into();
    set["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = retention;
    set
}

fn running<'a>(
    fleet: &'a Fleet,
    prefix: &str,
    retention: Value,
    split: Split<'_>,
) -> Result<App<'a>> {
    let app = App::new(fleet, prefix)?.sibling("db");
    let total = split.iter().map(|(_, share)| share).sum();
    app.apply(&[policy(&app, split), database(&app, total, retention)])?;
    eventually("it runs", || runs(&app, split));
    // `plan` and the gate go by what the hub has heard of the copies.
    (app.hub()).await_condition("rb", "db-statefulset", "Healthy", &["True"]);
    Ok(app)
}

fn policy(app: &App, weights: Split<'_>) -> Value {
    app.policy_for("apps/v1", "StatefulSet", weights)
}

/// Fails unless exactly these clusters have the StatefulSet, each with that many pods.
pub(crate) fn runs(app: &App, split: Split<'_>) -> Result<()> {
    for member in app.fleet.members() {
        let set = member.ns(&app.namespace).get("sts", &app.name)?;
        let counts = |set: Value| {
            [
                &set["spec"]["replicas"],
                &set["status"]["replicas"],
                &set["status"]["readyReplicas"],
            ]
            .map(|it| it.as_i64().unwrap_or(0))
        };
        let wanted = split.iter().find(|(name, _)| *name == member.name());
        let found = set.map(counts);
        ensure!(
            found == wanted.map(|(_, share)| [*share; 3]),
            "{}: {found:?}",
            member.name()
        );
    }
    Ok(())
}

/// The names of the claims that are not being deleted.
pub(crate) fn claims(member: &Kubectl) -> Result<BTreeSet<String>> {
    let all = member
        .list("pvc")?
        .into_iter()
        .map(|mut it| it["metadata"].take());
    let living = all.filter(|meta| meta["deletionTimestamp"].is_null());
    Ok(living
        .filter_map(|meta| meta["name"].as_str().map(str::to_owned))
        .collect())
}

pub(crate) fn plan(app: &App, change: &Value) -> Result<String> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(change.to_string().as_bytes())?;
    let path = file.path().display().to_string();
    let said = app
        .fleet
        .flotilla(&["plan", "-f", &path, "-n", &app.namespace, "-o", "json"])?;
    ensure!(said.code == Some(1), "{said}");
    Ok(said.stdout)
}

/// Waits until the binding, `explain` and `deletions list` all say what is held, and give the
/// command that lets it go. Returns that command's arguments.
pub(crate) fn await_hold(app: &App, kind: &str, cluster: &str, words: &str) -> Vec<String> {
    let command = format!(
        "deletions confirm {cluster} {kind}/{} -n {}",
        app.name, app.namespace
    );
    let tells = |said: &str| {
        let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(said.contains(words) && said.contains(&command), "{said}");
        Ok(())
    };
    let binding = format!("{}-{}", app.name, kind.split('.').next().unwrap_or(kind));
    eventually("everything tells of the hold", || {
        tells(&app.hub().object("rb", &binding)?["status"]["conditions"].to_string())?;
        let subject = format!("{kind}/{}", app.name);
        tells(&app.fleet.explain(&app.namespace, &subject)?.stdout)?;
        tells(
            &app.fleet
                .flotilla(&["deletions", "list", "-n", &app.namespace])?
                .success()?,
        )
    });
    command.split(' ').map(str::to_owned).collect()
}

pub(crate) fn run(fleet: &Fleet, command: &[String]) -> Result<()> {
    let args: Vec<&str> = command.iter().map(String::as_str).collect();
    fleet.flotilla(&args)?.success().map(drop)
}

#[test]
fn a_change_of_weights_deletes_no_claim_until_it_is_confirmed_but_scaling_does() -> Result<()> {
    let fleet = Fleet::shared();
    let app = running(&fleet, "weights", json!({"whenScaled": "Delete"}), EVEN)?;
    let words = "PersistentVolumeClaim data-db-1 would be deleted";
    let planned = plan(&app, &policy(&app, UNEVEN))?;
    assert!(
        planned.contains(words) && planned.contains("deletions confirm"),
        "{planned}"
    );

    app.place(UNEVEN)?;
    let confirm = await_hold(&app, "statefulset.apps", "cluster1", words);
    runs(&app, EVEN)?;
    run(&fleet, &confirm)?;
    eventually("it has moved", || {
        runs(&app, UNEVEN)?;
        holds!(claims(&app.member("cluster1"))?.len() == 1)
    });

    app.hub().run(&["scale", "sts/db", "--replicas=3"])?;
    eventually("it has scaled, as in one cluster", || {
        runs(&app, &[("cluster1", 1), ("cluster2", 2)])?;
        holds!(claims(&app.member("cluster2"))?.len() == 2)
    });
    Ok(())
}

#[test]
fn a_database_does_not_start_elsewhere_on_empty_claims_until_that_is_confirmed() -> Result<()> {
    let fleet = Fleet::shared();
    let (from, to) = (&[("cluster1", 1)], &[("cluster2", 1)]);
    let app = running(&fleet, "left-behind", json!({}), from)?;
    app.place(to)?;
    let words = "PersistentVolumeClaim data-db-0 would be left behind";
    let confirm = await_hold(&app, "statefulset.apps", "cluster1", words);

    // The Work is all that keeps its successor waiting, so deleting it by hand must change nothing.
    let work = app.work_in("cluster1")?["metadata"]["name"].take();
    let name = work.as_str().unwrap_or_default();
    (fleet.hub().ns("karmada-es-cluster1")).delete("work", name)?;
    eventually("the deletion has been seen", || {
        holds!(app.work_in("cluster1")?["metadata"]["deletionTimestamp"].is_string())
    });
    await_hold(&app, "statefulset.apps", "cluster1", words);
    runs(&app, from)?;
    run(&fleet, &confirm)?;
    eventually("it has moved", || runs(&app, to));
    holds!(claims(&app.member("cluster1"))?.contains("data-db-0"))
}

#[test]
fn a_move_that_the_policy_asks_for_leaves_every_claim_where_it_is() -> Result<()> {
    let fleet = Fleet::shared();
    let retention = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    let app = running(&fleet, "asked-for", retention, EVEN)?;
    let old = app.member("cluster1");
    let before = claims(&old)?;
    app.edit_policy(json!({"flotilla": {"move": "BreakBeforeMake"}}))?;
    app.place(UNEVEN)?;
    eventually("a replica has moved", || runs(&app, UNEVEN));
    app.place(&[("cluster2", 1)])?;
    eventually("all have", || runs(&app, &[("cluster2", 4)]));
    assert_eq!(claims(&old)?, before);
    for claim in old.list("pvc")? {
        let owners = &claim["metadata"]["ownerReferences"];
        let is_kept = owners.is_null() || owners.to_string().contains(r#""kind":"Namespace""#);
        assert!(is_kept, "it would be collected with {owners}");
    }
    Ok(())
}

#[test]
fn adopting_a_larger_database_deletes_no_claim_until_it_is_confirmed() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "adopted-larger")?.sibling("db");
    let (member, retention) = (app.member("cluster1"), json!({"whenScaled": "Delete"}));
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    member.apply(&database(&app, 2, retention.clone()).to_string())?;
    eventually("it runs", || runs(&app, &[("cluster1", 2)]));
    let mut policy = policy(&app, &[("cluster1", 1)]);
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    app.apply(&[policy, database(&app, 1, retention)])?;

    let confirm = await_hold(
        &app,
        "statefulset.apps",
        "cluster1",
        "data-db-1 would be deleted",
    );
    runs(&app, &[("cluster1", 2)])?;
    run(&fleet, &confirm)?;
    eventually("it has shrunk", || runs(&app, &[("cluster1", 1)]));
    Ok(())
}

#[test]
fn a_secret_stays_with_its_workload_when_a_policy_without_dependencies_takes_that_over()
-> Result<()> {
    let fleet = Fleet::shared();
    let (app, here) = (App::new(&fleet, "referred")?, &[("cluster1", 1)]);
    let (mut narrow, mut deployment) = (app.policy(here), app.deployment(1));
    narrow["spec"]["propagateDeps"] = true.into();
    let mut broad = app.sibling("broad").policy(here);
    broad["spec"]["resourceSelectors"][0]["name"].take();
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "keys"}}]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}});
    app.apply(&[secret, narrow, deployment])?;
    app.await_split(here);
    let member = app.member("cluster1");
    eventually("it has followed", || member.object("secret", "keys"));
    app.apply(&[broad])?;

    app.hub().delete("pp", "web")?;
    (app.hub()).await_condition("rb", "keys-secret", "Moving", &["web still needs it there"]);
    member.object("secret", "keys")?;
    app.apply(&[app.deployment(1)])?;
    eventually("it goes once nothing refers to it", || {
        member.absent("secret", "keys")
    });
    Ok(())
}

#[test]
fn a_database_that_is_scaled_to_0_or_installed_again_starts_where_its_claims_are() -> Result<()> {
    let fleet = Fleet::shared();
    let app = running(&fleet, "resumed", json!({}), &[("cluster2", 1)])?;
    let scale = |replicas| app.hub().run(&["scale", "sts/db", "--replicas", replicas]);
    // Left to itself, this would choose the first cluster.
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    let mut first_choice = policy(&app, &[]);
    first_choice["spec"]["placement"] =
        json!({"clusterAffinities": [term("cluster1"), term("cluster2")]});
    app.hub().delete("sts", "db")?;
    eventually("it has gone", || holds!(app.works()?.is_empty()));
    app.apply(&[first_choice, database(&app, 1, json!({}))])?;
    eventually("it is back", || runs(&app, &[("cluster2", 1)]));

    scale("0")?;
    eventually("it has stopped", || runs(&app, &[("cluster2", 0)]));
    app.apply(&[policy(&app, &[("cluster1", 9), ("cluster2", 1)])])?;
    scale("1")?;
    await_hold(
        &app,
        "statefulset.apps",
        "cluster2",
        "data-db-0 would be left behind",
    );
    eventually("it runs with its data, and the hold shows", || {
        runs(&app, &[("cluster2", 1)])?;
        let status = fleet
            .flotilla(&["status", "-n", &app.namespace])?
            .success()?;
        ensure!(status.matches("DeletionsHeld").count() >= 2, "{status}");
        Ok(())
    });
    app.hub().delete("sts", "db")?;
    holds!(claims(&app.member("cluster1"))?.is_empty())
}

#[test]
fn neither_an_override_nor_a_repair_of_the_ordinals_deletes_a_claim_unasked() -> Result<()> {
    let (fleet, here) = (Fleet::shared(), &[("cluster1", 2)]);
    let app = running(&fleet, "ordinals", json!({"whenScaled": "Delete"}), here)?;
    let renumber = json!({"path": "/spec/ordinals", "operator": "add", "value": {"start": 1}});
    app.apply(&[json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "later"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "StatefulSet"}],
            "overrideRules": [{"overriders": {"plaintext": [renumber]}}],
        },
    })])?;
    let words = "(PersistentVolumeClaim data-db-0 would be deleted)";
    let confirm = await_hold(&app, "statefulset.apps", "cluster1", words);
    holds!(claims(&app.member("cluster1"))?.contains("data-db-0"))?;
    run(&fleet, &confirm)?;
    eventually("its pods have their new numbers", || {
        holds!(
            claims(&app.member("cluster1"))?
                .iter()
                .eq(["data-db-1", "data-db-2"])
        )
    });

    eventually("the approval is used up", || {
        holds!(app.work_in("cluster1")?["spec"]["flotilla"]["mayShrinkFrom"].is_null())
    });
    let member = app.member("cluster1");
    member.patch("sts", "db", &json!({"spec": {"ordinals": {"start": 2}}}))?;
    eventually("the drift is told", || {
        says(
            &app.work_in("cluster1")?,
            "Applied",
            "False",
            "numbered from 2",
        )
    });
    assert_eq!(member.object("sts", "db")?["spec"]["ordinals"]["start"], 2);
    Ok(())
}

#[test]
fn undoing_a_held_move_leaves_no_empty_claim_where_it_was_to_go() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "undone-move")?;
    let (from, to) = (&[("cluster1", 1)], &[("cluster2", 1)]);
    let (mut policy, mut deployment) = (app.policy(from), app.deployment(1));
    policy["spec"]["propagateDeps"] = true.into();
    deployment["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    app.apply(&[claim("data"), policy, deployment])?;
    app.await_split(from);
    let (target, words) = (app.member("cluster2"), "data would be left behind");
    let list = ["deletions", "list", "-n", &app.namespace];

    app.place(to)?;
    await_hold(&app, "deployment.apps", "cluster1", words);
    app.place(from)?;
    eventually("nothing is held", || {
        holds!(app.works()?.len() == 1)?;
        holds!(fleet.flotilla(&list)?.success()?.is_empty())
    });
    target.absent("pvc", "data")?;

    app.place(to)?;
    run(
        &fleet,
        &await_hold(&app, "deployment.apps", "cluster1", words),
    )?;
    app.await_split(to);
    eventually("it has a claim", || target.object("pvc", "data"));
    eventually("the old claim is held in its turn", || {
        let advice = fleet.flotilla(&list)?.success()?;
        ensure!(advice.contains("which deletes the data itself"), "{advice}");
        Ok(())
    });
    Ok(())
}
