//! An eviction takes no right from a workload that stays behind, though another policy placed it.

use flotilla_api::{ObjectId, ResourceBinding};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;
use serde_json::Value;

use crate::scene::{Copy, Scene};

const RBAC: &str = "rbac.authorization.k8s.io";

/// What still uses a ClusterRole or a ClusterRoleBinding in a copy's cluster.
pub(crate) fn user_of(copy: &Copy, scene: &Scene<'_>) -> Result<Option<ObjectId>, Unknown> {
    let view = scene.view.spec();
    let manifest_of = |id: &ObjectId| -> Result<Option<Value>, Unknown> {
        let works = lookup::works(view, id)?;
        let beside = works
            .iter()
            .find(|it| it.cluster() == Some(&copy.cluster_name));
        Ok(beside.and_then(|work| work.spec.workload.manifests.first().cloned()))
    };
    if scene.id.is(RBAC, "ClusterRoleBinding") {
        let manifests = copy.work.spec.workload.manifests.iter();
        let subjects = manifests
            .filter_map(|it| it["subjects"].as_array())
            .flatten();
        for subject in subjects.filter(|it| it["kind"] == "ServiceAccount") {
            let [namespace, name] =
                ["namespace", "name"].map(|it| subject[it].as_str().unwrap_or_default());
            let account = ObjectId::new("", "ServiceAccount", namespace, name);
            if manifest_of(&account)?.is_some() {
                return Ok(Some(account));
            }
        }
    } else if scene.id.is(RBAC, "ClusterRole") {
        let bindings = view.list::<ResourceBinding>("")?;
        let templates = bindings.iter().map(|binding| binding.spec.resource.id());
        for grant in templates.filter(|id| id.is(RBAC, "ClusterRoleBinding")) {
            if manifest_of(&grant)?.is_some_and(|it| it["roleRef"]["name"] == *scene.id.name) {
                return Ok(Some(grant));
            }
        }
    }
    Ok(None)
}
