//! The templates of a policy that is deleted while a broader one exists.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet};
use serde_json::json;

const HOME: &[(&str, i64)] = &[("cluster1", 1)];
const ELSEWHERE: &[(&str, i64)] = &[("cluster2", 1)];

#[test]
fn a_deleted_policys_templates_wait_for_its_successor_across_a_restart() -> Result<()> {
    let fleet = Fleet::exclusive();
    let app = App::running(&fleet, "succession", HOME)?;
    let mut broad = app.sibling("broad").policy(ELSEWHERE);
    broad["spec"]["priority"] = json!(9);
    broad["spec"]["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    app.apply(&[broad])?;
    let (hub, copy) = (app.hub(), app.uid_in("cluster1")?);
    let release = ["annotate", "rb", "web-deployment", "flotilla.dev/vacancy-"];

    let mut file = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&mut file, &app.policy(HOME))?;
    let path = file.path().display().to_string();
    let plan = fleet.flotilla(&["plan", "--delete", "-f", &path, "-n", &app.namespace])?;
    ensure!(plan.stdout.contains(release[3]), "{plan}");

    hub.delete("pp", "web")?;
    app.await_condition("Waiting", "True", "only a policy of that name");
    fleet.controller().restart(&[])?;
    fleet.controller().wait_until_ready()?;
    app.apply(&[app.policy(HOME)])?;
    let successor = hub.object("pp", "web")?["metadata"]["uid"].take();
    let holder = "/metadata/labels/propagationpolicy.karmada.io~1permanent-id";
    hub.await_field("rb", "web-deployment", holder, successor);
    app.await_split(HOME);
    assert_eq!(app.uid_in("cluster1")?, copy);

    hub.delete("pp", "web")?;
    app.await_condition("Waiting", "True", "only a policy of that name");
    let explained = fleet.explain(&app.namespace, "deploy/web")?;
    ensure!(explained.stdout.contains(release[3]), "{explained}");
    hub.run(&release)?;
    app.await_split(ELSEWHERE);
    Ok(())
}
