//! What must hold once the faults have stopped: the members run what the policies say, the hub
//! reports that, and nothing is left over.

use flotilla_api::keys;
use flotilla_runtime::{Site, Typed};
use k8s_openapi::api::apps::v1::ControllerRevision;
use serde_json::Value;

use crate::fleet::Fleet;
use crate::manifests::{CLUSTER_LABEL, OPTIONAL_LABEL, is_complete, replicas};
use crate::objects::{NAMESPACE, Placed, works_kind};
use crate::setup::{CLUSTERS, Claims};

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// `may_stray` are the clusters in which a copy may have lost its Work.
pub(crate) fn check(fleet: &Fleet, may_stray: [bool; 3]) -> Result<(), String> {
    let end = End { fleet, may_stray };
    end.check_web()?;
    end.check_dependency()?;
    end.check_neighbours()?;
    end.check_leftovers()
}

/// While one cluster stays down, all replicas run in the others.
pub(crate) fn check_failover(fleet: &Fleet, down: usize) -> Result<(), String> {
    let wanted = fleet.template().map_or(0, replicas);
    let elsewhere = fleet.ready_pods() - fleet.members[down].pods;
    require(elsewhere >= wanted, || {
        format!(
            "stuck: only {elsewhere} of {wanted} replicas have failed over from {}",
            CLUSTERS[down]
        )
    })
}

struct End<'a> {
    fleet: &'a Fleet,
    may_stray: [bool; 3],
}

impl End<'_> {
    fn check_web(&self) -> Result<(), String> {
        let (fleet, web) = (self.fleet, &self.fleet.objects.web);
        let total_weight: i64 = fleet.weights.iter().copied().map(i64::from).sum();
        let overrides = fleet.get(&fleet.objects.override_policy);
        let label = "/spec/overrideRules/0/overriders/labelsOverrider/0/value/overridden";
        let overridden = overrides
            .and_then(|it| it.pointer(label))
            .unwrap_or(&Value::Null);
        let mut placed = 0;
        for (cluster, name) in CLUSTERS.iter().enumerate() {
            let copy = self.managed(web, cluster)?;
            let Some(template) = fleet.template().filter(|_| fleet.weights[cluster] > 0) else {
                require(copy.is_none(), || format!("leak: {name} keeps a copy"))?;
                continue;
            };
            let share = copy.map_or(0, replicas);
            let exact = replicas(template) * i64::from(fleet.weights[cluster]);
            require((share * total_weight - exact).abs() < total_weight, || {
                format!("stuck: {name} has a share of {share}")
            })?;
            let is_up_to_date = |copy: &Value| {
                is_copy_of(copy, template)
                    && copy["metadata"]["labels"]["overridden"] == *overridden
            };
            require(copy.is_none_or(is_up_to_date), || {
                format!("stuck: {name} has an old revision")
            })?;
            placed += share;
        }
        let wanted = fleet.template().map_or(0, replicas);
        require(placed == wanted, || {
            format!("stuck: {placed} of {wanted} replicas are placed")
        })?;
        self.check_status(web)
    }

    fn check_dependency(&self) -> Result<(), String> {
        let (fleet, objects) = (self.fleet, &*self.fleet.objects);
        let wanted = fleet
            .get(&objects.dependency.template)
            .map(|it| &it["data"]);
        for (cluster, name) in CLUSTERS.iter().enumerate() {
            let found = self
                .managed(&objects.dependency, cluster)?
                .map(|it| &it["data"]);
            require(
                found == self.managed(&objects.web, cluster)?.and(wanted),
                || format!("stuck: the workload and its dependency disagree in {name}"),
            )?;
        }
        Ok(())
    }

    fn check_neighbours(&self) -> Result<(), String> {
        let (fleet, objects) = (self.fleet, &*self.fleet.objects);
        for neighbour in &objects.neighbours {
            for (cluster, at) in objects.clusters.iter().enumerate() {
                let is_labelled = |it: &Value| it["metadata"]["labels"][CLUSTER_LABEL].is_string();
                let is_selected = fleet.get(at).is_some_and(is_labelled);
                let template = fleet.get(&neighbour.template).filter(|_| is_selected);
                let is_right = match (self.managed(neighbour, cluster)?, template) {
                    (Some(copy), Some(template)) => is_copy_of(copy, template),
                    (copy, template) => copy.or(template).is_none(),
                };
                require(is_right, || {
                    format!("stuck: {} is wrong", neighbour.copies[cluster])
                })?;
            }
            self.check_status(neighbour)?;
        }
        let job = objects
            .job
            .as_ref()
            .and_then(|job| fleet.get(&job.template));
        require(job.is_none_or(|job| is_complete(&job["status"])), || {
            "stuck: the Job has not finished on the hub".to_owned()
        })
    }

    fn check_status(&self, placed: &Placed) -> Result<(), String> {
        let (name, binding) = (&placed.template.name, self.fleet.get(&placed.binding));
        let Some(template) = self.fleet.get(&placed.template) else {
            return require(binding.is_none(), || {
                format!("leak: the binding of {name} is left")
            });
        };
        let conditions = binding.map_or(&Value::Null, |it| &it["status"]["conditions"]);
        let is_well = |condition: &Value| {
            let should_hold = ["Scheduled", "FullyApplied", "Healthy", "RolledOut"];
            (condition["status"] == "True") == should_hold.iter().any(|it| condition["type"] == *it)
        };
        let all = conditions.as_array().map_or(&[][..], Vec::as_slice);
        require(all.len() >= 2 && all.iter().all(is_well), || {
            format!("stuck: the binding of {name} says {conditions}")
        })?;
        let status = &template["status"];
        let is_reported = status["readyReplicas"].as_i64().unwrap_or_default()
            == replicas(template)
            && status["observedGeneration"] == template["metadata"]["generation"];
        require(is_reported, || {
            format!("stuck: the status of {name} is {status}")
        })
    }

    /// A copy that has its Work. One without the other is a fault, unless its Work went with no mark.
    fn managed(&self, placed: &Placed, cluster: usize) -> Result<Option<&Value>, String> {
        let at = &placed.copies[cluster];
        let copy = self
            .fleet
            .get(at)
            .filter(|it| it["metadata"]["labels"][keys::MANAGED] == "true");
        match (copy, self.fleet.get(&placed.works[cluster])) {
            (Some(_), None) if self.may_stray[cluster] => Ok(None),
            (Some(_), None) => Err(format!("leak: {at} has no Work")),
            (None, Some(_)) => Err(format!("stuck: the Work of {at} has no copy")),
            (_, Some(work)) if work["metadata"]["annotations"][keys::REMOVAL].is_string() => {
                Err(format!("stuck: the Work of {at} is still marked"))
            }
            _ => Ok(copy),
        }
    }

    /// Works under other names would escape the checks above. A rollout's revisions go with their
    /// template, but its record stays for an hour, and that of where its claims are for good.
    fn check_leftovers(&self) -> Result<(), String> {
        let (fleet, model) = (self.fleet, &self.fleet.model);
        for (at, work) in model.list(&Site::Hub, works_kind()) {
            let is_known = fleet.objects.all().any(|placed| placed.works.contains(at));
            let is_a_namespace = work.value["spec"]["flotilla"]["role"] == "Namespace";
            require(is_known || is_a_namespace, || format!("leak: {at} is left"))?;
        }
        for (at, kept) in model.list(&Site::Hub, ControllerRevision::kind_in(NAMESPACE)) {
            let is_a_record = !kept.value["data"]["endedAt"].is_null()
                || (fleet.setup.claims != Claims::None && at.namespace == NAMESPACE);
            require(is_a_record || fleet.template().is_some(), || {
                format!("leak: {at} is left")
            })?;
        }
        Ok(())
    }
}

fn is_copy_of(copy: &Value, template: &Value) -> bool {
    let [theirs, ours] = [copy, template].map(|it| &it["metadata"]);
    copy["spec"]["template"] == template["spec"]["template"]
        && theirs["annotations"][keys::TEMPLATE_UID] == ours["uid"]
        && theirs["labels"][OPTIONAL_LABEL] == ours["labels"][OPTIONAL_LABEL]
}
