//! What must hold of a rollout, judged by what the members really run.

use flotilla_api::{ResourceBinding, Revision};
use flotilla_runtime::{Site, Target, Typed};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::ControllerRevision;
use serde_json::Value;

use super::{
    BAD, CANARY, Change, Failure, IMAGE, OVERRIDDEN, SETTING, Staging, holder, is_stuck,
    override_policy,
};
use crate::history::CLUSTERS;
use crate::kinds::{self, NAMESPACE};
use crate::server::is_terminating;
use crate::surroundings::replicas;
use crate::world::World;

impl World {
    /// After anything has happened.
    pub(crate) fn check_stages(&mut self) -> Result<(), String> {
        self.check_failure()?;
        let ledger = &self.ledger;
        let staging = self
            .setup
            .staging
            .filter(|_| !ledger.is_void && !ledger.changes.is_empty());
        let Some(staging) = staging else {
            return Ok(());
        };
        let binding = self.binding();
        let mut changes = std::mem::take(&mut self.ledger.changes);
        for change in &mut changes {
            for (cluster, name) in CLUSTERS.into_iter().enumerate() {
                change.is_steady[cluster] &= self.takes_part(cluster, binding.as_ref());
                let at = holder(change.pointer, kinds::member(cluster));
                if self
                    .servers
                    .get(&at)
                    .and_then(|it| it.pointer(change.pointer))
                    != Some(&change.value)
                {
                    continue;
                }
                if !std::mem::replace(&mut change.has_arrived[cluster], true)
                    && change.is_steady[cluster]
                {
                    self.check_arrival(change, cluster, staging)
                        .map_err(|fault| format!("{name} got {} {fault}", change.value))?;
                }
                let is_tried = cluster != CANARY || self.pods[cluster] > 0;
                if is_tried && (change.pointer == SETTING || self.is_healthy(cluster)) {
                    change.healthy_since[cluster].get_or_insert(self.servers.now);
                }
            }
        }
        self.ledger.changes = changes;
        Ok(())
    }

    /// An image that has failed reaches no more clusters, whatever becomes of the policy or the binding.
    fn check_failure(&mut self) -> Result<(), String> {
        if self.ledger.failure.is_none() && self.setup.staging.is_some() {
            self.ledger.failure = self.present_failure();
        }
        let Some(failure) = &self.ledger.failure else {
            return Ok(());
        };
        let mut spared = (0..CLUSTERS.len()).filter(|it| failure.is_spared[*it]);
        if let Some(cluster) = spared.find(|it| self.image_sent_to(*it) == Some(&failure.image)) {
            let name = CLUSTERS[cluster];
            return Err(format!("{name} got {} after it had failed", failure.image));
        }
        if self.hub_image() != Some(&failure.image) {
            self.ledger.failure = None;
        }
        Ok(())
    }

    fn hub_image(&self) -> Option<&Value> {
        self.servers
            .get(&kinds::deployment(Site::Hub))?
            .pointer(IMAGE)
    }

    fn image_sent_to(&self, cluster: usize) -> Option<&Value> {
        let work = kinds::work(&kinds::deployment(kinds::member(cluster)));
        self.servers.get(&work)?["spec"]["workload"]["manifests"][0].pointer(IMAGE)
    }

    fn present_failure(&self) -> Option<Failure> {
        let is_bad = |image: &&Value| image.as_str().is_some_and(|it| it.starts_with(BAD));
        let (image, binding) = (self.hub_image().filter(is_bad)?, self.binding()?);
        let rollout = binding.rollout().filter(|it| it.phase.has_failed())?;
        let template = Revision::of(self.servers.get(&kinds::deployment(Site::Hub))?);
        let is_spared = |cluster: usize| {
            let entry = rollout.cluster(CLUSTERS[cluster]);
            entry.is_some_and(|it| it.revision == rollout.stable_revision)
                && self.image_sent_to(cluster).is_some_and(|it| it != image)
        };
        let mut changes = self.ledger.changes.iter();
        // One that went on untried may be the last good revision itself.
        let is_waived = changes.any(|it| it.value == *image && it.is_waived);
        let is_retried = binding.rollout_requests().about(rollout).retry;
        (rollout.template == template && !is_retried && !is_waived).then(|| Failure {
            image: image.clone(),
            at: self.servers.now,
            is_spared: [0, 1, 2].map(is_spared),
        })
    }

    /// Its place in a rollout is known to the binding and to its Work, and either is enough.
    fn takes_part(&self, cluster: usize, binding: Option<&ResourceBinding>) -> bool {
        let name = CLUSTERS[cluster];
        let work = self
            .servers
            .get(&kinds::work(&kinds::deployment(kinds::member(cluster))));
        let has_work = work.is_some_and(|it| !is_terminating(it));
        let is_recorded = binding.and_then(|it| it.rollout()?.cluster(name)).is_some();
        binding.is_none_or(|it| it.spec.clusters.iter().any(|target| target.name == name))
            && (has_work || is_recorded)
    }

    fn is_healthy(&self, cluster: usize) -> bool {
        let copy = self.servers.get(&kinds::deployment(kinds::member(cluster)));
        copy.is_some_and(|copy| {
            copy["status"]["observedGeneration"] == copy["metadata"]["generation"]
                && self.pods[cluster] >= replicas(copy)
                && !is_stuck(copy)
        })
    }

    fn check_arrival(
        &self,
        change: &Change,
        cluster: usize,
        staging: Staging,
    ) -> Result<(), &'static str> {
        if cluster == CANARY {
            return Ok(());
        }
        let is_witness = |other: usize| change.is_steady[other] && !self.ledger.is_tampered[other];
        let soak = SignedDuration::from_secs(staging.soak_seconds.into());
        let has_soaked =
            change.healthy_since[CANARY].is_some_and(|at| at + soak <= self.servers.now);
        let has_run = change.healthy_since[CANARY].is_some() || self.ledger.is_tampered[CANARY];
        if !has_run && !change.is_waived {
            return Err("before its stage: the canary has run no pod of it");
        }
        if is_witness(CANARY) && !has_soaked && !change.is_waived {
            return Err("before its stage: the canary has not soaked with it");
        }
        if staging.is_manual && !change.is_approved {
            return Err("before its stage: no one has approved it");
        }
        let is_updating = |other: usize| {
            let work = self
                .servers
                .get(&kinds::work(&holder(change.pointer, kinds::member(other))));
            let wanted =
                work.and_then(|it| it["spec"]["workload"]["manifests"][0].pointer(change.pointer));
            wanted == Some(&change.value) && change.healthy_since[other].is_none()
        };
        let mut others = (0..CLUSTERS.len()).filter(|other| ![CANARY, cluster].contains(other));
        if others.any(|other| is_witness(other) && is_updating(other)) {
            return Err("while maxConcurrent clusters were updating");
        }
        Ok(())
    }

    /// Every cluster has the latest setting and override, and no revision outlives its template.
    pub(crate) fn check_rollout_convergence(&self) -> Result<(), String> {
        let value = |at: &Target, pointer: &str| self.servers.get(at).map(|it| it.pointer(pointer));
        let label = "/spec/overrideRules/0/overriders/labelsOverrider/0/value/overridden";
        let latest = [
            (SETTING, value(&kinds::config_map(Site::Hub), SETTING)),
            (OVERRIDDEN, value(&override_policy(), label)),
        ];
        for (cluster, name) in CLUSTERS.into_iter().enumerate() {
            for (pointer, wanted) in latest {
                let at = holder(pointer, kinds::member(cluster));
                let is_managed = self.servers.get(&kinds::work(&at)).is_some();
                if is_managed && value(&at, pointer).flatten() != wanted.flatten() {
                    return Err(format!("stuck: {name} has an old {pointer}"));
                }
            }
        }
        let mut kept = self
            .servers
            .list(&Site::Hub, ControllerRevision::kind_in(NAMESPACE));
        // The record of its rollout does, for an hour, and that of where its claims are.
        let has_claims = self.setup.hazards.claims != crate::data::Claims::None;
        match kept.find(|(at, it)| {
            it.value["data"]["endedAt"].is_null() && !(has_claims && at.namespace == NAMESPACE)
        }) {
            Some((left, _)) if self.binding().is_none() => Err(format!("leak: {left} is left")),
            _ => Ok(()),
        }
    }
}
