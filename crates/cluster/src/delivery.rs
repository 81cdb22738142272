//! Sums up, in a Cluster's condition `Delivering`, whatever keeps every change from that member.

use flotilla_api::conditions::{self, DELIVERING, HUB_BEHIND, READY, WRITES_REFUSED};
use flotilla_api::{Cluster, ObjectId, SyncMode, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;

/// Twice the time for which a Lease is taken, which leaves room for a handover and a wrong clock.
const LAPSE: SignedDuration = SignedDuration::from_secs(30);
/// Leases change every 2 s, which must not wake every Cluster.
const BETWEEN_LOOKS: SignedDuration = SignedDuration::from_secs(10);

/// Runs in every controller process. That of the role `cluster` writes the condition, and any
/// other only while that role has no leader.
pub struct Delivery {
    /// Those that this process runs.
    pub roles: Vec<&'static str>,
    /// Without an election, Leases say nothing of the other roles.
    pub is_elected: bool,
}

impl Controller for Delivery {
    fn name(&self) -> &'static str {
        "delivery"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        (feed.is_whole() && feed.kind.is::<Cluster>()).then(|| (object.id(), Lane::default()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(cluster) = view.get::<Cluster>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        let (mut plan, mut vacant) = (Plan::idle(), Vec::new());
        if self.is_elected && self.roles.len() < names::ROLES.len() {
            vacant = self.vacant_roles(view)?;
            plan.recheck_at(view.now() + BETWEEN_LOOKS);
        }
        let is_the_writer = self.roles.contains(&"cluster") || vacant.contains(&"cluster");
        // Until it has been probed there is nothing to sum up, unless nobody will probe it.
        let is_new = conditions::find(cluster.conditions(), READY).is_none() && vacant.is_empty();
        if !is_the_writer || is_new || cluster.metadata.deletion_timestamp.is_some() {
            return Ok(plan);
        }
        if cluster.spec.sync_mode == SyncMode::Pull {
            vacant.retain(|role| *role != "execution");
        }
        let obstacle = obstacle(&cluster, &vacant, lookup::hub(view)?.paused);
        let delivers = obstacle.is_none();
        let (reason, message) =
            obstacle.unwrap_or_else(|| ("Active".into(), "Changes reach this cluster.".into()));
        let mut after = (*cluster).clone();
        let all = &mut after.status.get_or_insert_default().conditions;
        conditions::set(
            all,
            DELIVERING,
            delivers,
            &reason,
            message,
            None,
            view.now(),
        );
        plan.writes.extend(Write::status(&*cluster, &after));
        Ok(plan)
    }
}

impl Delivery {
    fn vacant_roles(&self, view: View<'_>) -> Result<Vec<&'static str>, Unknown> {
        let mut vacant = names::ROLES.to_vec();
        vacant.retain(|role| !self.roles.contains(role));
        let feed = Feed::within::<Lease>(names::SYSTEM_NAMESPACE);
        for object in view.unwatched().objects(&feed)? {
            let lease = object.typed::<Lease>()?;
            let renewed = lease.spec.as_ref().and_then(|it| it.renew_time.as_ref());
            if renewed.is_some_and(|at| view.now().duration_since(at.0) < LAPSE) {
                let led = names::roles_of_lease(object.name());
                vacant.retain(|role| !led.contains(role));
            }
        }
        Ok(vacant)
    }
}

/// The reason and message of what has to be dealt with first.
fn obstacle(cluster: &Cluster, vacant: &[&str], is_paused: bool) -> Option<(String, String)> {
    if !vacant.is_empty() {
        let roles = vacant.join(",");
        let message =
            format!("No process runs {roles}: start `flotilla controller --controllers {roles}`.");
        return Some(("NoLeader".into(), message));
    }
    let find = |type_| conditions::find(cluster.conditions(), type_);
    if let Some(ready) = find(READY).filter(|ready| ready.status != "True") {
        return Some((ready.reason.clone(), ready.message.clone()));
    }
    if is_paused {
        let message = "Writes to members are paused: run `flotilla resume`.";
        return Some(("Paused".into(), message.into()));
    }
    let mut raised = [HUB_BEHIND, WRITES_REFUSED].into_iter().filter_map(find);
    let raised = raised.find(|condition| condition.status == "True")?;
    Some((raised.type_.clone(), raised.message.clone()))
}

#[cfg(test)]
mod tests {
    use flotilla_lookup::Hub;
    use flotilla_runtime::{Action, Fixture};
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
    use serde_json::json;

    use super::*;

    /// The reason that a process with these roles writes, beside a Lease of this name and age.
    fn check(roles: &[&'static str], lease: (&str, i64), raised: &str, paused: &str) -> String {
        let mut fixture = Fixture::default();
        let condition = |type_| json!({"type": type_, "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        fixture.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"},
            "spec": {"syncMode": "Push"}, "status": {"conditions": [condition(READY), condition(raised)]},
        }));
        let renewed = MicroTime(fixture.now - SignedDuration::from_secs(lease.1));
        fixture.put(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"namespace": Hub::NAMESPACE, "name": lease.0}, "spec": {"renewTime": renewed},
        }));
        fixture.put(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": Hub::NAMESPACE, "name": Hub::NAME},
            "data": {Hub::ID_KEY: "hub", Hub::PAUSED_KEY: paused},
        }));
        let delivery = Delivery {
            roles: roles.to_vec(),
            is_elected: true,
        };
        let key = ObjectId::new("cluster.karmada.io", "Cluster", "", "a");
        let plan = fixture.plan(delivery, &key).unwrap();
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
