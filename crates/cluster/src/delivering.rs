//! Sums up, in a Cluster's condition `Delivering`, whatever keeps every change from that member.

use flotilla_api::conditions::{self, DELIVERING, HUB_BEHIND, READY, WRITES_REFUSED};
use flotilla_api::{Cluster, Reason, SyncMode, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Memo, PerObject, Plan, Unknown, View};
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;

/// Twice the time for which a Lease is taken, which leaves room for a handover and a wrong clock.
const LEASE_EXPIRY: SignedDuration = SignedDuration::from_secs(30);
/// Leases change every 2 s, which must not wake every Cluster.
const BETWEEN_LOOKS: SignedDuration = SignedDuration::from_secs(10);

/// A controller process, as far as the condition depends on it.
pub struct Process {
    /// Those that it runs.
    pub roles: Vec<&'static str>,
    /// Without an election, Leases say nothing of the other roles.
    pub is_elected: bool,
}

impl Process {
    /// Runs in every process. That of the role `cluster` writes the condition, and any other does
    /// only while that role has no leader.
    pub fn delivering_controller(self) -> impl Controller {
        let plan = move |cluster: &Cluster, view: View<'_>, _: &mut Memo| self.plan(cluster, view);
        PerObject::new("delivery", plan)
    }

    fn plan(&self, cluster: &Cluster, view: View<'_>) -> Result<Plan, Unknown> {
        let (mut plan, mut leaderless) = (Plan::idle(), Vec::new());
        if self.is_elected && self.roles.len() < names::ROLES.len() {
            leaderless = self.leaderless_roles(view)?;
            plan.recheck_at(view.now() + BETWEEN_LOOKS);
        }
        let is_the_writer = self.roles.contains(&"cluster") || leaderless.contains(&"cluster");
        // Until it has been probed there is nothing to sum up, unless nobody will probe it.
        let is_new =
            conditions::find(cluster.conditions(), READY).is_none() && leaderless.is_empty();
        if !is_the_writer || is_new || cluster.metadata.deletion_timestamp.is_some() {
            return Ok(plan);
        }
        if cluster.spec.sync_mode == SyncMode::Pull {
            leaderless.retain(|role| *role != "execution");
        }
        let obstacle = obstacle(cluster, &leaderless, lookup::hub(view)?.paused);
        let is_active = obstacle.is_none();
        let cause = obstacle.or(Some((Reason::Active, "Changes reach this cluster.".into())));
        let write = lookup::write_condition(cluster, DELIVERING, is_active, cause, view);
        plan.writes.extend(write);
        Ok(plan)
    }

    fn leaderless_roles(&self, view: View<'_>) -> Result<Vec<&'static str>, Unknown> {
        let mut leaderless = names::ROLES.to_vec();
        leaderless.retain(|role| !self.roles.contains(role));
        let feed = Feed::within::<Lease>(names::SYSTEM_NAMESPACE);
        for object in view.unwatched().objects(&feed)? {
            let lease = object.typed::<Lease>()?;
            let renewed = lease.spec.as_ref().and_then(|it| it.renew_time.as_ref());
            if renewed.is_some_and(|at| view.now().duration_since(at.0) < LEASE_EXPIRY) {
                let led = names::roles_of_lease(object.name());
                leaderless.retain(|role| !led.contains(role));
            }
        }
        Ok(leaderless)
    }
}

/// Of several causes, it names the one that has to be dealt with first.
fn obstacle(cluster: &Cluster, leaderless: &[&str], is_paused: bool) -> Option<(Reason, String)> {
    if !leaderless.is_empty() {
        let roles = leaderless.join(",");
        let message =
            format!("No process runs {roles}: start `flotilla controller --controllers {roles}`.");
        return Some((Reason::NoLeader, message));
    }
    let find = |type_| conditions::find(cluster.conditions(), type_);
    if let Some(ready) = find(READY).filter(|ready| ready.status != "True") {
        return Some((Reason::of(ready), ready.message.clone()));
    }
    if is_paused {
        let message = "Writes to members are paused: run `flotilla resume`.";
        return Some((Reason::Paused, message.into()));
    }
    let mut raised = [HUB_BEHIND, WRITES_REFUSED].into_iter().filter_map(find);
    let raised = raised.find(|condition| condition.status == "True")?;
    Some((Reason::from(&raised.type_), raised.message.clone()))
}

#[cfg(test)]
mod tests {
    use flotilla_api::ObjectId;
    use flotilla_lookup::Hub;
    use flotilla_model::Model;
    use flotilla_runtime::Action;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
    use serde_json::json;

    use super::*;

    /// The reason that a process with these roles writes, beside a Lease of this name and age.
    fn check(roles: &[&'static str], lease: (&str, i64), raised: &str, paused: &str) -> String {
        let mut model = Model::default();
        let condition = |type_| json!({"type": type_, "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        model.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"},
            "spec": {"syncMode": "Push"}, "status": {"conditions": [condition(READY), condition(raised)]},
        }));
        let renewed = MicroTime(model.now - SignedDuration::from_secs(lease.1));
        model.put(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"namespace": Hub::NAMESPACE, "name": lease.0}, "spec": {"renewTime": renewed},
        }));
        model.put(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": Hub::NAMESPACE, "name": Hub::NAME},
            "data": {Hub::ID_KEY: "hub", Hub::PAUSED_KEY: paused},
        }));
        let process = Process {
            roles: roles.to_vec(),
            is_elected: true,
        };
        let key = ObjectId::new("cluster.karmada.io", "Cluster", "", "a");
        let plan = model.plan(process.delivering_controller(), &key).unwrap();
        match plan.writes.first().map(|write| &write.action) {
            Some(Action::PatchStatus(patch)) => {
                let reason = &patch["status"]["conditions"][2]["reason"];
                reason.as_str().unwrap().to_owned()
            }
            _ => "nothing".to_owned(),
        }
    }

    #[test]
    fn whatever_stops_delivery_is_named_on_the_cluster() {
        let (all, stale) = (&names::ROLES, ("flotilla-controller", 900));
        assert_eq!(check(all, stale, "Other", ""), "Active");
        assert_eq!(check(all, stale, "Other", "true"), "Paused");
        assert_eq!(check(all, stale, HUB_BEHIND, ""), HUB_BEHIND);
        assert_eq!(check(all, stale, WRITES_REFUSED, ""), WRITES_REFUSED);
    }

    #[test]
    fn a_role_with_no_leader_is_named_by_whichever_process_is_left() {
        let rest = "flotilla-detector-scheduler-binding-execution-status";
        assert_eq!(check(&["cluster"], (rest, 2), "Other", ""), "Active");
        assert_eq!(check(&["cluster"], (rest, 40), "Other", ""), "NoLeader");
        let others = &names::ROLES[..5];
        assert_eq!(
            check(others, ("flotilla-cluster", 2), "Other", ""),
            "nothing"
        );
        assert_eq!(
            check(others, ("flotilla-cluster", 40), "Other", ""),
            "NoLeader"
        );
    }
}
