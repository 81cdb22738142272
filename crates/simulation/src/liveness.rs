//! What must hold once the faults have stopped.

use flotilla_api::{ResourceBinding, Work, keys};
use flotilla_runtime::{Site, Target, Typed};
use serde_json::{Value, json};

use crate::data::Claims;
use crate::history::{Action, CLUSTERS};
use crate::kinds::{self, NAMESPACE};
use crate::server::{Cascade, remove_finalizer};
use crate::surroundings::replicas;
use crate::user::HOLD;
use crate::world::World;

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl World {
    /// Touches the policy only if it asks for a standstill, since an edit could wake what is stuck.
    pub(crate) fn end_faults(&mut self) {
        self.note(|| "the faults stop".to_owned());
        (self.is_down, self.is_full, self.is_lossy) = ([false; 3], [false; 3], false);
        self.is_garbled = [false; 3];
        for cluster in 0..CLUSTERS.len() {
            let taint = self
                .servers
                .get(&kinds::cluster(cluster))
                .map(|it| &it["spec"]["taints"][0]);
            if taint.is_some_and(Value::is_object) {
                self.act(Action::ToggleTaint(cluster));
            }
        }
        self.servers
            .delete(&kinds::broad_policy(), Cascade::Background);
        if self
            .servers
            .get(&kinds::binding())
            .is_some_and(|binding| crate::server::finalizers(binding).contains(&HOLD))
        {
            self.servers
                .edit(&kinds::binding(), |binding| remove_finalizer(binding, HOLD));
        }
        let policy = self.servers.get(&kinds::policy());
        let is_suspended =
            policy.is_some_and(|policy| policy["spec"]["suspension"]["dispatching"] == true);
        if policy.is_none() || self.weights == [0; 3] {
            self.act(Action::Place(self.setup.weights));
        }
        if is_suspended {
            self.act(Action::Suspend(false));
        }
    }

    /// Does what a workload with data rightly waits for a person to do: it neither fails back nor
    /// moves by itself.
    pub(crate) fn release_moves(&mut self) -> Result<(), String> {
        if self.setup.hazards.claims == Claims::None {
            return Ok(());
        }
        if self.permits.may_avoid_a_cluster() {
            let now = json!(flotilla_api::conditions::whole_seconds(self.servers.now));
            (self.servers).edit(&kinds::binding(), |it| {
                it["spec"]["rescheduleTriggeredAt"] = now
            });
            self.settle()?;
        }
        // A confirmation is for one count, so a copy whose share then changes may need a second.
        for _ in 0..2 * CLUSTERS.len() {
            self.write_data();
            if (0..CLUSTERS.len()).any(|cluster| self.confirm(cluster)) {
                self.settle()?;
            }
        }
        Ok(())
    }

    pub(crate) fn check_convergence(&self) -> Result<(), String> {
        let template = self.servers.get(&kinds::deployment(Site::Hub));
        let total_weight: i64 = self.weights.iter().copied().map(i64::from).sum();
        let mut placed = 0;
        for (cluster, name) in CLUSTERS.iter().enumerate() {
            let site = kinds::member(cluster);
            let (copy, dependency) = (
                self.managed(&kinds::deployment(site.clone()), cluster)?,
                self.managed(&kinds::config_map(site), cluster)?,
            );
            require(
                dependency.is_some() == (copy.is_some() && self.setup.has_dependency),
                || format!("stuck: the workload and its dependency disagree in {name}"),
            )?;
            let Some(template) = template.filter(|_| self.weights[cluster] > 0) else {
                require(copy.is_none(), || format!("leak: {name} keeps a copy"))?;
                continue;
            };
            let share = copy.map_or(0, replicas);
            let exact = replicas(template) * i64::from(self.weights[cluster]);
            require((share * total_weight - exact).abs() < total_weight, || {
                format!("stuck: {name} has a share of {share}")
            })?;
            let is_current = |copy: &Value| {
                copy["spec"]["template"] == template["spec"]["template"]
                    && copy["metadata"]["annotations"][keys::TEMPLATE_UID]
                        == template["metadata"]["uid"]
            };
            require(copy.is_none_or(is_current), || {
                format!("stuck: {name} has an old revision")
            })?;
            placed += share;
        }

        let binding = self.servers.get(&kinds::binding());
        let Some(template) = template else {
            return require(binding.is_none(), || "leak: the binding is left".to_owned());
        };
        require(placed == replicas(template), || {
            format!(
                "stuck: {placed} of {} replicas are placed",
                replicas(template)
            )
        })?;
        let binding: ResourceBinding =
            serde_json::from_value(binding.cloned().ok_or("stuck: there is no binding")?)
                .map_err(|it| it.to_string())?;
        let conditions = binding.status.unwrap_or_default().conditions;
        let is_well = |type_: &str, status: &str| {
            (status == "True")
                == ["Scheduled", "FullyApplied", "Healthy", "RolledOut"].contains(&type_)
        };
        require(
            conditions.len() >= 2 && conditions.iter().all(|it| is_well(&it.type_, &it.status)),
            || format!("stuck: the binding says {conditions:?}"),
        )?;
        let status = &template["status"];
        let is_reported = status["readyReplicas"].as_i64().unwrap_or_default() == placed
            && status["observedGeneration"] == template["metadata"]["generation"];
        require(is_reported, || {
            format!("stuck: the template's status is {status}")
        })
    }

    /// A copy that has its Work. One without the other is a leak, unless its Work went with no mark.
    fn managed(&self, at: &Target, cluster: usize) -> Result<Option<&Value>, String> {
        let copy = self
            .servers
            .get(at)
            .filter(|copy| copy["metadata"]["labels"][keys::MANAGED] == "true");
        let work = self.servers.get(&kinds::work(at));
        match (copy, work) {
            (Some(_), None) if self.permits.may_stray[cluster] => Ok(None),
            (Some(_), None) => Err(format!("leak: {at} has no Work")),
            (None, Some(_)) => Err(format!("stuck: the Work of {at} has no copy")),
            (_, Some(work)) if work["metadata"]["annotations"][keys::REMOVAL].is_string() => {
                Err(format!("stuck: the Work of {at} is still marked"))
            }
            _ => Ok(copy),
        }
    }

    /// Works under any other name than the expected one would escape the checks above.
    pub(crate) fn check_names(&self) -> Result<(), String> {
        let expected = |cluster| {
            [
                kinds::deployment(kinds::member(cluster)),
                kinds::config_map(kinds::member(cluster)),
            ]
            .map(|copy| kinds::work(&copy))
        };
        let expected: Vec<Target> = (0..CLUSTERS.len()).flat_map(expected).collect();
        let stray = self
            .servers
            .list(&Site::Hub, Work::kind_in(NAMESPACE))
            .find(|(work, _)| !expected.contains(work));
        stray.map_or(Ok(()), |(work, _)| Err(format!("leak: {work} is left")))
    }
}
