//! Chooses, for each operation on one kind, between a script, a built-in rule and convention.

use std::collections::BTreeMap;

use flotilla_api::{Component, Dependency, Health, KindRules, group_of, keys};
use jiff::Timestamp;
use serde_json::Value;

use crate::health::as_generation;
use crate::json::{COUNT, Json, as_count, follow, keys_of};
use crate::kind::Kind;
use crate::replicas::{self, Replicas};
use crate::script::Script;
use crate::status::{self, Fleet, custom};
use crate::{Error, Operation, dependencies, health, reflect, retain};

/// Interprets the objects of one kind.
#[derive(Clone, Debug)]
pub struct Interpreter {
    rules: KindRules,
    kind: Kind,
}

impl Interpreter {
    pub fn new(mut rules: KindRules) -> Self {
        // Where two customizations define one operation, the first by name wins.
        (rules.scripts).sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let kind = Kind::new(group_of(&rules.api_version), &rules.kind);
        Self { rules, kind }
    }

    /// `None` for a kind without replicas.
    pub fn replicas(&self, template: &Value) -> Result<Option<Replicas>, Error> {
        if let Some(script) = self.script(Operation::GetReplicas) {
            return script.replicas(template).map(Some);
        }
        let Some(count) = self.read_replicas(template)? else {
            return Ok(None);
        };
        let pod = self.kind.pod_spec(template);
        let requirements = pod.map_or(Ok(None), replicas::requirements)?;
        Ok(Some(Replicas {
            count,
            requirements,
        }))
    }

    /// The count alone, of a template, a manifest or a copy.
    pub fn read_replicas(&self, object: &Value) -> Result<Option<i32>, Error> {
        if let Some(script) = self.script(Operation::GetReplicas) {
            return Ok(Some(script.replicas(object)?.count));
        }
        let path = self.replicas_path();
        let written = path.map_or(Ok(None), |path| count_at(object, &path))?;
        Ok(match self.kind {
            Kind::Pod => Some(1),
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet => written.or(Some(1)),
            Kind::Job => {
                let completions = count_at(object, &["spec", "completions"])?;
                Some(written.unwrap_or(1).min(completions.unwrap_or(i32::MAX)))
            }
            _ => written,
        })
    }

    /// The parts of a workload that has several pod templates.
    pub fn components(&self, template: &Value) -> Result<Vec<Component>, Error> {
        self.script(Operation::GetComponents)
            .map_or(Ok(Vec::new()), |script| script.components(template))
    }

    /// Whether a share can be written into a manifest.
    pub fn can_revise_replicas(&self) -> bool {
        self.kind == Kind::Pod
            || self.script(Operation::ReviseReplica).is_some()
            || self.replicas_path().is_some()
    }

    /// Whether a copy can rest at 0 replicas. A Pod has no count to lower.
    pub fn can_idle(&self) -> bool {
        self.kind != Kind::Pod && self.can_revise_replicas()
    }

    /// Writes a cluster's share into its manifest. Does nothing where there is no place for it.
    pub fn revise_replicas(&self, manifest: &mut Value, replicas: i32) -> Result<(), Error> {
        if let Some(script) = self.script(Operation::ReviseReplica) {
            *manifest = script.rewrite(manifest, &replicas.into())?;
        } else if let Some(path) = self.replicas_path()
            && !manifest.put(&path, replicas.into())
        {
            let parents = format!("every parent of {}", path.join("."));
            return Err(Error::field(parents, "an object"));
        }
        Ok(())
    }

    /// Whether [`retain`](Self::retain) could change this manifest.
    pub fn retains(&self, desired: &Value) -> bool {
        self.script(Operation::Retain).is_some()
            || retain::applies(self.kind, desired)
            || self.retains_replicas(desired)
    }

    /// Carries into a manifest what the member owns in its live copy.
    pub fn retain(&self, desired: &mut Value, live: &Value) -> Result<(), Error> {
        // An autoscaler does not act at 0, so a count of 0 that was retained would never rise.
        if self.retains_replicas(desired)
            && let Some(count @ 1..) = self.read_replicas(live)?
        {
            self.revise_replicas(desired, count)?;
        }
        match self.script(Operation::Retain) {
            Some(script) => *desired = script.rewrite(desired, live)?,
            None => retain::retain(self.kind, desired, live),
        }
        Ok(())
    }

    /// The part of a copy's status to report to the hub.
    pub fn reflect_status(&self, copy: &Value) -> Result<Option<Value>, Error> {
        let script = self.script(Operation::ReflectStatus);
        let mut reflected = match &script {
            Some(script) => Some(script.reflect(copy)?),
            None => reflect::reflect(self.kind, copy),
        };
        if let Some(reflected) = reflected.as_mut().filter(|_| self.has_status_subresource()) {
            let path = self.replicas_path().filter(|_| script.is_none());
            reflect::mark_custom(reflected, copy, path.map(|path| follow(copy, &path)));
        }
        Ok(reflected)
    }

    /// Whether a copy is doing its job. A kind with no rule is healthy once it is applied.
    pub fn health(&self, copy: &Value) -> Result<Health, Error> {
        if let Some(script) = self.script(Operation::InterpretHealth) {
            return script.is_healthy(copy).map(health::from_bool);
        }
        Ok(match health::is_healthy(self.kind, copy) {
            Some(is_healthy) => health::from_bool(is_healthy),
            None if self.rules.definition.is_none() => Health::Healthy,
            None if self.has_status_subresource() && !health::is_configuration(&self.rules) => {
                health::by_convention(copy)
            }
            None => health::by_ready_condition(copy),
        })
    }

    /// Whether a reflected status shows a rollout that is under way and within its deadline.
    pub fn is_rolling_out(&self, reflected: &Value) -> bool {
        status::is_rolling_out(self.kind, reflected)
    }

    /// Whether a Job or Pod has run to its end, well or badly.
    pub fn is_finished(&self, object: &Value) -> bool {
        match self.kind {
            Kind::Job => status::is_job_finished(&object["status"]),
            Kind::Pod => matches!(object.text("/status/phase"), "Succeeded" | "Failed"),
            _ => false,
        }
    }

    /// The template's new `status`, or `None` to leave it alone.
    pub fn aggregate_status(
        &self,
        template: &Value,
        fleet: &Fleet,
    ) -> Result<Option<Value>, Error> {
        if let Some(script) = self.script(Operation::AggregateStatus) {
            let mut status = script.aggregate(template, &custom::script_items(fleet))?;
            if let Some(status) = &mut status {
                custom::guard_generation(status, template, fleet);
            }
            return Ok(status);
        }
        Ok(match &self.rules.definition {
            Some(definition) if definition.has_status => {
                let divided = fleet.divided && matches!(self.read_replicas(template), Ok(Some(_)));
                custom::aggregate(template, definition, &Fleet { divided, ..*fleet })
            }
            _ => status::aggregate(self.kind, template, fleet),
        })
    }

    /// The sums of the counts that the members report, by the names of their fields.
    pub fn totals(&self, fleet: &Fleet) -> BTreeMap<String, i64> {
        status::totals(self.rules.definition.as_ref(), fleet)
    }

    /// When the template's status will change, even if no report does.
    pub fn status_deadline(&self, template: &Value, fleet: &Fleet) -> Option<Timestamp> {
        status::deadline(self.kind, template, fleet)
    }

    /// Whether the template's status says that it is up to date, and `status` no longer does.
    pub fn retracts(&self, template: &Value, status: &Value) -> bool {
        let is_up_to_date = |status: &Value| match as_generation(&status["observedGeneration"]) {
            Some(observed) => observed >= template.count("/metadata/generation"),
            None => status.holds("Ready"),
        };
        is_up_to_date(&template["status"]) && !is_up_to_date(status)
    }

    /// What the template needs, sorted and unique. A script may name objects in other namespaces,
    /// which must not follow it.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        let scripts = self.scripts(Operation::GetDependencies);
        let scripted: Result<Vec<_>, _> = scripts.map(|it| it.dependencies(template)).collect();
        Ok(dependencies::sorted(match scripted?.as_slice() {
            [] => dependencies::built_in(self.kind, template),
            lists => lists.concat(),
        }))
    }

    /// The dependencies that the workload can start without: those that are gone once every
    /// reference with `optional: true` is.
    pub fn optional_dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        let (mut all, mut rest) = (self.dependencies(template)?, template.clone());
        dependencies::drop_optional(&mut rest);
        let required = self.dependencies(&rest)?;
        all.retain(|it| !required.contains(it));
        Ok(all)
    }

    fn scripts(&self, operation: Operation) -> impl Iterator<Item = Script<'_>> {
        let customizations = self.rules.scripts.iter();
        customizations.filter_map(move |it| Script::find(it, operation))
    }

    fn script(&self, operation: Operation) -> Option<Script<'_>> {
        self.scripts(operation).next()
    }

    fn has_status_subresource(&self) -> bool {
        (self.rules.definition.as_ref()).is_some_and(|it| it.has_status)
    }

    /// The field that holds the count. A script may count something else than the scale
    /// subresource does, so its count is never written there.
    fn replicas_path(&self) -> Option<Vec<&str>> {
        let path = match self.kind {
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet => ".spec.replicas",
            Kind::Job => ".spec.parallelism",
            _ if self.script(Operation::GetReplicas).is_some() => return None,
            _ => &(self.rules.definition.as_ref()?.scale.as_ref()?).spec_replicas,
        };
        Some(keys_of(path)).filter(|keys| !keys.is_empty())
    }

    fn retains_replicas(&self, desired: &Value) -> bool {
        desired.at("/metadata/labels")[keys::RETAIN_REPLICAS] == "true" && self.can_idle()
    }
}

fn count_at(object: &Value, path: &[&str]) -> Result<Option<i32>, Error> {
    match follow(object, path) {
        Value::Null => Ok(None),
        value => as_count(value)
            .map(Some)
            .ok_or_else(|| Error::field(path.join("."), COUNT)),
    }
}
