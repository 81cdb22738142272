//! The defaults and rules of propagation policies, and of the bindings that copy from them.

use super::schema::Node;
use crate::names::DEFAULT_SCHEDULER;
use crate::policy::DEFAULT_TOLERATION_SECONDS;

const MAX_AFFINITY_NAME: i64 = 32;

pub(super) fn policy(mut root: Node) {
    let mut spec = root
        .at("spec")
        .rule(
            "self.preemption != 'Always' || self.resourceSelectors.all(s, has(s.name) && s.name != '')",
            "with preemption: Always, each of resourceSelectors needs a name: add the names, or remove preemption",
        )
        .rule(
            "!has(self.failover) || !has(self.failover.application) \
             || (has(self.propagateDeps) && self.propagateDeps) \
             || self.resourceSelectors.exists(s, \
             s.kind == 'ServiceImport' && s.apiVersion.startsWith('multicluster.x-k8s.io/'))",
            "failover.application moves a workload with its dependencies: set propagateDeps to true",
        );
    resource_selectors(spec.at("resourceSelectors").non_empty());
    spec.at("schedulerName")
        .default_to(DEFAULT_SCHEDULER)
        .max_size(1024)
        .rule(
            "self == oldSelf",
            "cannot be changed: delete the policy and create it again",
        );
    shared_with_bindings(&mut spec);
    suspension(spec.at("suspension"));
    failover(spec.at("failover"));
    placement(spec.at("placement"));
    extensions(spec.at("flotilla"));
}

/// The parts copied from a policy were checked there, so a binding adds no rules to them.
pub(super) fn binding(mut root: Node) {
    let mut spec = root.at("spec");
    shared_with_bindings(&mut spec);
    spec.at("resource.namespace").max_size(253);
    spec.at("components")
        .max_size(256)
        .unique_by(&["name"])
        .at("*.name")
        .non_empty()
        .max_size(32);
    let mut task = spec.at("gracefulEvictionTasks.*");
    task.at("message").max_size(1024);
    task.at("reason").non_empty().max_size(32).0.pattern =
        Some("^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$".to_owned());
}

pub(super) fn resource_selectors(list: Node) {
    let mut list = list.max_size(4096);
    for field in ["*.apiVersion", "*.kind", "*.namespace", "*.name"] {
        list.at(field).max_size(1024);
    }
}

/// Karmada checks the field selectors of some affinities, and must not be outdone on the others.
pub(super) fn checked_affinity(mut affinity: Node) {
    let mut requirement = affinity.at("fieldSelector.matchExpressions.*");
    requirement
        .at("key")
        .one_of(&["provider", "region", "zone"]);
    requirement.at("operator").one_of(&["In", "NotIn"]);
}

fn shared_with_bindings(spec: &mut Node) {
    spec.at("failover.application.decisionConditions.tolerationSeconds")
        .default_to(DEFAULT_TOLERATION_SECONDS);
    spec.at("failover.cluster.purgeMode")
        .one_of(&["Directly", "Gracefully"]);
    spec.at("placement.replicaScheduling.weightPreference.staticWeightList.*.weight")
        .at_least(1);
    let mut term = spec.at("placement.clusterAffinities.*");
    for name in ["affinityName", "overflowAffinities.*.affinityName"] {
        term.at(name).non_empty().max_size(MAX_AFFINITY_NAME);
    }
}

fn suspension(suspension: Node) {
    let mut suspension = suspension.rule(
        "!(has(self.dispatching) && self.dispatching && has(self.dispatchingOnClusters) \
         && has(self.dispatchingOnClusters.clusterNames) && size(self.dispatchingOnClusters.clusterNames) > 0)",
        "dispatching: true already suspends every cluster: remove it, or dispatchingOnClusters",
    );
    suspension
        .at("dispatchingOnClusters.clusterNames")
        .max_size(16384);
    suspension.without("scheduling");
}

fn failover(mut failover: Node) {
    let mut application = failover.at("application").rule(
        "!has(self.gracePeriodSeconds) || self.purgeMode in ['Gracefully', 'Graciously']",
        "gracePeriodSeconds applies only to purgeMode: Gracefully: remove it, or change the mode",
    );
    application
        .at("decisionConditions.tolerationSeconds")
        .at_least(0);
    application.at("gracePeriodSeconds").at_least(1);
    for rules in [
        "application.statePreservation.rules",
        "cluster.statePreservation.rules",
    ] {
        failover
            .at(rules)
            .max_size(256)
            .at("*.aliasLabelName")
            .label_key();
    }
}

fn placement(placement: Node) {
    let mut placement = placement
        .rule(
            "!has(self.clusterAffinity) || !has(self.clusterAffinities) || size(self.clusterAffinities) == 0",
            "clusterAffinity and clusterAffinities exclude each other: keep one",
        )
        .rule(
            "!has(self.clusterAffinities) \
             || self.clusterAffinities.all(t, !has(t.overflowAffinities) || size(t.overflowAffinities) == 0) \
             || (has(self.replicaScheduling) && self.replicaScheduling.replicaSchedulingType == 'Divided' \
             && (self.replicaScheduling.?replicaDivisionPreference.orValue('') == 'Aggregated' \
             || self.replicaScheduling.?weightPreference.?dynamicWeight.hasValue()))",
            "overflowAffinities need replicas that are divided by room: set replicaScheduling to \
             Divided, with Aggregated or a dynamicWeight",
        );
    checked_affinity(placement.at("clusterAffinity"));
    affinity_term(
        placement
            .at("clusterAffinities")
            .max_size(256)
            .unique_by(&["affinityName"])
            .at("*"),
    );
    placement
        .at("clusterTolerations")
        .max_size(1024)
        .at("*.operator")
        .max_size(64)
        .rule(
            "self != 'Lt' && self != 'Gt'",
            "Lt and Gt are not supported: use Equal or Exists",
        );
    spread_constraints(placement.at("spreadConstraints"));
    let mut related = placement.at("workloadAffinity").rule(
        "!has(self.affinity) || !has(self.antiAffinity) || self.affinity.groupByLabelKey != self.antiAffinity.groupByLabelKey",
        "affinity and antiAffinity have the same groupByLabelKey: use two different labels",
    );
    related.at("affinity.groupByLabelKey").label_key();
    related.at("antiAffinity.groupByLabelKey").label_key();
}

fn affinity_term(term: Node) {
    let mut term = term
        .rule(
            "!has(self.overflowAffinities) || self.overflowAffinities.all(o, o.affinityName != self.affinityName)",
            "one of overflowAffinities has the affinityName of its term: rename it",
        )
        .rule(
            "!has(self.overflowAffinities) || size(self.overflowAffinities) == 0 \
             || has(self.labelSelector) || has(self.fieldSelector) \
             || (has(self.clusterNames) && size(self.clusterNames) > 0) \
             || (has(self.exclude) && size(self.exclude) > 0)",
            "a term with overflowAffinities must select clusters of its own: add clusterNames, \
             exclude, labelSelector or fieldSelector",
        );
    term.at("clusterNames").max_size(16384);
    term.at("exclude").max_size(16384);
    named_affinity(
        term.at("overflowAffinities")
            .max_size(32)
            .unique_by(&["affinityName"])
            .at("*"),
    );
    named_affinity(term);
}

fn named_affinity(mut affinity: Node) {
    affinity
        .at("affinityName")
        .label_key()
        .max_size(MAX_AFFINITY_NAME);
    checked_affinity(affinity);
}

fn spread_constraints(list: Node) {
    // The field that the constraint `c` groups by, which is empty if it groups by a label.
    let field = "c.?spreadByField.orValue(c.?spreadByLabel.orValue('') == '' ? 'cluster' : '')";
    let mut list = list
        .max_size(64)
        .rule(
            &format!("['cluster', 'region', 'zone', 'provider'].all(f, self.filter(c, {field} == f).size() <= 1)"),
            "two constraints have the same spreadByField, which is cluster if unset: merge them",
        )
        .rule(
            &format!("self.all(c, {field} == '') || self.exists(c, {field} == 'cluster')"),
            "spreading by region, zone or provider also needs a constraint with spreadByField: cluster",
        );
    let mut constraint = list
        .at("*")
        .rule(
            "!has(self.spreadByField) || !has(self.spreadByLabel) || self.spreadByLabel == ''",
            "spreadByField and spreadByLabel exclude each other: keep one",
        )
        .rule(
            "!has(self.minGroups) || !has(self.maxGroups) || self.maxGroups <= 0 || self.maxGroups >= self.minGroups",
            "maxGroups is below minGroups: raise it, or remove it for no limit",
        );
    constraint.at("spreadByLabel").max_size(1024);
    constraint.at("minGroups").at_least(0);
    constraint.at("maxGroups").at_least(0);
}

fn extensions(mut block: Node) {
    block.at("failbackAfterSeconds").at_least(0);
    ignored_field(block.at("ignoreFields").max_size(256).at("*"));
    replica_limit(block.at("replicaLimits").max_size(4096).at("*"));
    block.at("rollout.progressDeadlineSeconds").at_least(1);
    stage(
        block
            .at("rollout.stages")
            .max_size(256)
            .unique_by(&["name"])
            .at("*"),
    );
}

fn ignored_field(pointer: Node) {
    pointer
        .max_size(1024)
        .rule(
            "self.matches('^/([^~]|~[01])*$')",
            "must be a JSON pointer such as /spec/replicas, with ~0 for '~' and ~1 for '/' in a key",
        )
        .rule(
            "self != '/apiVersion' && self != '/kind' && self != '/metadata' \
             && (!self.startsWith('/metadata/') || self.startsWith('/metadata/labels/') \
             || self.startsWith('/metadata/annotations/'))",
            "apiVersion, kind and metadata identify a copy and cannot be ignored: name a single \
             label or annotation, such as /metadata/labels/team",
        )
        .rule(
            "!self.matches('^/metadata/.*[/.](karmada[.]io|flotilla[.]dev)~1')",
            "labels and annotations under karmada.io and flotilla.dev mark a copy and cannot be \
             ignored: remove this pointer",
        );
}

fn replica_limit(limit: Node) {
    let mut limit = limit.rule(
        "!has(self.min) || !has(self.max) || self.min <= self.max",
        "min is above max: lower min, or raise max",
    );
    limit.at("min").at_least(0);
    limit.at("max").at_least(0);
    checked_affinity(limit.at("targetCluster"));
}

fn stage(mut stage: Node) {
    stage.at("name").non_empty().max_size(63).rule(
        &format!("self != '{}'", crate::LAST_STAGE),
        "is the name of the stage that the clusters in no other form: choose another",
    );
    stage.at("maxConcurrent").at_least(1);
    stage.at("soakSeconds").at_least(0);
    checked_affinity(stage.at("targetCluster"));
}
