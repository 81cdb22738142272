# What the hub's API server accepts and refuses. A case without `refused` must be accepted;
# otherwise the error must contain that text. `before` is created first, and `manifest` then
# updates it. Manifests have no namespace: namespaced kinds go into the test's own.

# Propagation policies

- name: policy-minimal
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: policy-minimal}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]

- name: policy-with-every-field
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterPropagationPolicy
    metadata: {name: policy-with-every-field}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget, namespace: elsewhere, name: a}]
      association: true
      propagateDeps: true
      priority: -5
      preemption: Always
      dependentOverrides: [a]
      schedulerName: other
      conflictResolution: Overwrite
      activationPreference: Lazy
      suspension: {dispatching: false, dispatchingOnClusters: {clusterNames: [a]}}
      preserveResourcesOnDeletion: true
      schedulePriority: {priorityClassSource: KubePriorityClass, priorityClassName: high}
      failover:
        application:
          decisionConditions: {tolerationSeconds: 0}
          purgeMode: Graciously
          gracePeriodSeconds: 1
          statePreservation: {rules: [{aliasLabelName: example.com/job, jsonPath: "{"}]}
        cluster: {purgeMode: Directly}
      placement:
        clusterAffinities:
          - {affinityName: main, clusterNames: [a], overflowAffinities: [{affinityName: spare, exclude: [a]}]}
          - {affinityName: spare, fieldSelector: {matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}}
        clusterTolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 30}, {operator: "", effect: ""}]
        spreadConstraints: [{spreadByField: region, minGroups: 2}, {maxGroups: 3}, {spreadByLabel: rack}, {spreadByLabel: row}]
        replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}
        workloadAffinity: {affinity: {groupByLabelKey: a}, antiAffinity: {groupByLabelKey: b}}
      flotilla:
        onNoFit: Remove
        onRecreate: Adopt
        move: Immediate
        failback: Never
        failbackAfterSeconds: 0
        drift: Report
        ignoreFields: [/spec/replicas, /metadata/annotations/example.com~1a]
        replicaLimits: [{targetCluster: {clusterNames: [a]}, min: 1, max: 1}]
        rollout:
          stages: [{name: canary, targetCluster: {}, maxConcurrent: 1, soakSeconds: 60, approval: Manual}, {name: rest}]
          progressDeadlineSeconds: 600
          onFailure: Rollback

- name: policy-with-nulls
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: policy-with-nulls}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement: null
      failover: null
      activationPreference: null

- name: policy-without-spec
  refused: 'spec: Required value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: policy-without-spec}

- name: no-selectors
  refused: 'spec.resourceSelectors in body should have at least 1 items'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: no-selectors}
    spec:
      resourceSelectors: []

- name: selector-without-kind
  refused: 'spec.resourceSelectors[0].kind: Required value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: selector-without-kind}
    spec:
      resourceSelectors: [{apiVersion: v1}]

- name: selector-in-another-namespace
  refused: 'spec.resourceSelectors[].namespace must be the policy''s own'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: selector-in-another-namespace}
    spec:
      resourceSelectors: [{apiVersion: v1, kind: Secret, namespace: elsewhere}]

- name: selector-moved-to-another-namespace
  refused: 'spec.resourceSelectors[].namespace must be the policy''s own'
  before:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: selector-moved-to-another-namespace}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: selector-moved-to-another-namespace}
    spec:
      resourceSelectors: [{apiVersion: v1, kind: Secret, namespace: elsewhere}]

- name: malformed-label-selector-is-left-to-status
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: malformed-label-selector-is-left-to-status}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget, labelSelector: {matchExpressions: [{key: a b, operator: Is}]}}]

- name: preemption-without-names
  refused: 'each of resourceSelectors needs a name'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: preemption-without-names}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      preemption: Always

- name: cluster-policy-preemption-without-names
  refused: 'each of resourceSelectors needs a name'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterPropagationPolicy
    metadata: {name: cluster-policy-preemption-without-names}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      preemption: Always

- name: unknown-preemption
  refused: 'spec.preemption: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-preemption}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      preemption: Sometimes

- name: unknown-conflict-resolution
  refused: 'spec.conflictResolution: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-conflict-resolution}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      conflictResolution: Sometimes

- name: unknown-activation-preference
  refused: 'spec.activationPreference: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-activation-preference}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      activationPreference: Sometimes

- name: priority-beyond-int32
  refused: 'spec.priority'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: priority-beyond-int32}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      priority: 3000000000

- name: unknown-priority-class-source
  refused: 'spec.schedulePriority.priorityClassSource: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-priority-class-source}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      schedulePriority: {priorityClassSource: PodPriorityClass, priorityClassName: a}

- name: scheduler-name-changed
  refused: 'spec.schedulerName: Invalid value'
  before:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-changed}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-changed}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      schedulerName: other

- name: scheduler-name-removed
  refused: 'spec.schedulerName: Invalid value'
  before:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-removed}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      schedulerName: other
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-removed}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]

- name: scheduler-name-spelled-out
  before:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-spelled-out}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: scheduler-name-spelled-out}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      schedulerName: default-scheduler

- name: suspension-of-all-and-some
  refused: 'dispatching: true already suspends every cluster'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: suspension-of-all-and-some}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: [a]}}

- name: suspension-of-all-with-empty-list
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: suspension-of-all-with-empty-list}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: []}}

# Failover

- name: application-failover-without-dependencies
  refused: 'set propagateDeps to true'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: application-failover-without-dependencies}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      failover: {application: {decisionConditions: {}}}

- name: service-import-implies-dependencies
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: service-import-implies-dependencies}
    spec:
      resourceSelectors: [{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport}]
      failover: {application: {decisionConditions: {}}}

- name: failover-without-decision-conditions
  refused: 'spec.failover.application.decisionConditions: Required value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: failover-without-decision-conditions}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {}}

- name: negative-toleration-seconds
  refused: 'spec.failover.application.decisionConditions.tolerationSeconds: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: negative-toleration-seconds}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {tolerationSeconds: -1}}}

- name: unknown-purge-mode
  refused: 'spec.failover.application.purgeMode: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-purge-mode}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}, purgeMode: Soon}}

- name: zero-grace-period
  refused: 'spec.failover.application.gracePeriodSeconds: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: zero-grace-period}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}, gracePeriodSeconds: 0}}

- name: grace-period-with-direct-purge
  refused: 'gracePeriodSeconds applies only to purgeMode: Gracefully'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: grace-period-with-direct-purge}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}, purgeMode: Directly, gracePeriodSeconds: 5}}

- name: purge-mode-switched-from-default
  before:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: purge-mode-switched-from-default}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}}}
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: purge-mode-switched-from-default}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}, purgeMode: Never}}

- name: cluster-failover-never-purging
  refused: 'spec.failover.cluster.purgeMode: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: cluster-failover-never-purging}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      failover: {cluster: {purgeMode: Never}}

- name: application-state-label-invalid
  refused: 'spec.failover.application.statePreservation.rules[0].aliasLabelName: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: application-state-label-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      propagateDeps: true
      failover: {application: {decisionConditions: {}, statePreservation: {rules: [{aliasLabelName: a b, jsonPath: x}]}}}

- name: cluster-state-label-invalid
  refused: 'spec.failover.cluster.statePreservation.rules[0].aliasLabelName: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: cluster-state-label-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      failover: {cluster: {statePreservation: {rules: [{aliasLabelName: a b, jsonPath: x}]}}}

# Placement

- name: both-kinds-of-affinity
  refused: 'clusterAffinity and clusterAffinities exclude each other'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: both-kinds-of-affinity}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinity: {}
        clusterAffinities: [{affinityName: a}]

- name: unknown-field-key
  refused: 'spec.placement.clusterAffinity.fieldSelector.matchExpressions[0].key: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-field-key}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinity: {fieldSelector: {matchExpressions: [{key: planet, operator: In, values: [a]}]}}

- name: unknown-field-operator
  refused: 'spec.placement.clusterAffinities[0].fieldSelector.matchExpressions[0].operator: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-field-operator}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, fieldSelector: {matchExpressions: [{key: zone, operator: Exists, values: [a]}]}}]

- name: static-weight-field-selector-is-unchecked
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: static-weight-field-selector-is-unchecked}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        replicaScheduling: {weightPreference: {staticWeightList: [{weight: 1, targetCluster: {fieldSelector: {matchExpressions: [{key: planet, operator: Exists, values: [a]}]}}}]}}

- name: affinity-name-empty
  refused: 'spec.placement.clusterAffinities[0].affinityName: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: affinity-name-empty}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: ""}]

- name: affinity-name-too-long
  refused: 'spec.placement.clusterAffinities[0].affinityName: Too long'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: affinity-name-too-long}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}]

- name: affinity-name-not-a-label-key
  refused: 'spec.placement.clusterAffinities[0].affinityName: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: affinity-name-not-a-label-key}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a b}]

- name: affinity-name-repeated
  refused: 'two items have the same affinityName'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: affinity-name-repeated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a}, {affinityName: a}]

- name: overflow-with-aggregated
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-with-aggregated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-name-not-a-label-key
  refused: 'spec.placement.clusterAffinities[0].overflowAffinities[0].affinityName: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-name-not-a-label-key}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b c}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-field-key-unknown
  refused: 'spec.placement.clusterAffinities[0].overflowAffinities[0].fieldSelector.matchExpressions[0].key: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-field-key-unknown}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b, fieldSelector: {matchExpressions: [{key: planet, operator: In, values: [a]}]}}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-name-repeated
  refused: 'two items have the same affinityName'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-name-repeated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b}, {affinityName: b}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-named-like-its-term
  refused: 'overflowAffinities has the affinityName of its term'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-named-like-its-term}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: a}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-from-an-empty-term
  refused: 'a term with overflowAffinities must select clusters of its own'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-from-an-empty-term}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, overflowAffinities: [{affinityName: b}]}]
        replicaScheduling: {replicaDivisionPreference: Aggregated}

- name: overflow-without-replica-scheduling
  refused: 'overflowAffinities need replicas that are divided by room'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-without-replica-scheduling}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b}]}]

- name: overflow-with-static-weights
  refused: 'overflowAffinities need replicas that are divided by room'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-with-static-weights}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b}]}]
        replicaScheduling: {}

- name: overflow-with-duplicated
  refused: 'overflowAffinities need replicas that are divided by room'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: overflow-with-duplicated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterAffinities: [{affinityName: a, clusterNames: [a], overflowAffinities: [{affinityName: b}]}]
        replicaScheduling: {replicaSchedulingType: Duplicated, replicaDivisionPreference: Aggregated}

- name: toleration-operator-lt
  refused: 'spec.placement.clusterTolerations[0].operator: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: toleration-operator-lt}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterTolerations: [{key: a, operator: Lt, value: "1"}]

- name: toleration-operator-gt
  refused: 'spec.placement.clusterTolerations[0].operator: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: toleration-operator-gt}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterTolerations: [{key: a, operator: Gt, value: "1"}]

- name: toleration-of-prefer-no-schedule
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: toleration-of-prefer-no-schedule}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        clusterTolerations: [{key: a, effect: PreferNoSchedule}]

- name: spread-field-unknown
  refused: 'spec.placement.spreadConstraints[0].spreadByField: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-field-unknown}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{spreadByField: rack}]

- name: spread-by-field-and-label
  refused: 'spreadByField and spreadByLabel exclude each other'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-by-field-and-label}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{spreadByField: cluster, spreadByLabel: rack}]

- name: spread-min-negative
  refused: 'spec.placement.spreadConstraints[0].minGroups: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-min-negative}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{minGroups: -1}]

- name: spread-max-negative
  refused: 'spec.placement.spreadConstraints[0].maxGroups: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-max-negative}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{maxGroups: -1}]

- name: spread-max-below-min
  refused: 'maxGroups is below minGroups'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-max-below-min}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{minGroups: 3, maxGroups: 2}]

- name: spread-max-zero-is-unlimited
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-max-zero-is-unlimited}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{minGroups: 3, maxGroups: 0}]

- name: spread-field-repeated
  refused: 'two constraints have the same spreadByField'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-field-repeated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{spreadByField: cluster}, {minGroups: 2}]

- name: spread-by-region-alone
  refused: 'also needs a constraint with spreadByField: cluster'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-by-region-alone}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{spreadByField: region}]

- name: spread-by-label-alone
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: spread-by-label-alone}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        spreadConstraints: [{spreadByLabel: rack}]

- name: unknown-scheduling-type
  refused: 'spec.placement.replicaScheduling.replicaSchedulingType: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-scheduling-type}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        replicaScheduling: {replicaSchedulingType: Split}

- name: unknown-division-preference
  refused: 'spec.placement.replicaScheduling.replicaDivisionPreference: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-division-preference}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        replicaScheduling: {replicaDivisionPreference: Even}

- name: unknown-dynamic-weight
  refused: 'spec.placement.replicaScheduling.weightPreference.dynamicWeight: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-dynamic-weight}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        replicaScheduling: {weightPreference: {dynamicWeight: Cost}}

- name: zero-weight
  refused: 'spec.placement.replicaScheduling.weightPreference.staticWeightList[0].weight: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: zero-weight}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        replicaScheduling: {weightPreference: {staticWeightList: [{targetCluster: {}, weight: 0}]}}

- name: workload-affinity-key-invalid
  refused: 'spec.placement.workloadAffinity.affinity.groupByLabelKey: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: workload-affinity-key-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        workloadAffinity: {affinity: {groupByLabelKey: a b}}

- name: workload-anti-affinity-key-invalid
  refused: 'spec.placement.workloadAffinity.antiAffinity.groupByLabelKey: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: workload-anti-affinity-key-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        workloadAffinity: {antiAffinity: {groupByLabelKey: ""}}

- name: workload-affinity-keys-equal
  refused: 'affinity and antiAffinity have the same groupByLabelKey'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: workload-affinity-keys-equal}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      placement:
        workloadAffinity: {affinity: {groupByLabelKey: a}, antiAffinity: {groupByLabelKey: a}}

# spec.flotilla

- name: unknown-move
  refused: 'spec.flotilla.move: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: unknown-move}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {move: Teleport}

- name: negative-failback-time
  refused: 'spec.flotilla.failbackAfterSeconds: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: negative-failback-time}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {failbackAfterSeconds: -1}

- name: ignored-field-not-a-pointer
  refused: 'spec.flotilla.ignoreFields[0]: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-not-a-pointer}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [spec.replicas]}

- name: ignored-field-badly-escaped
  refused: 'spec.flotilla.ignoreFields[0]: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-badly-escaped}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [/a~2b]}

- name: ignored-field-is-everything
  refused: 'must be a JSON pointer'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-is-everything}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [""]}

- name: ignored-field-is-the-name
  refused: 'identify a copy'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-is-the-name}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [/metadata/name]}

- name: ignored-field-is-all-labels
  refused: 'identify a copy'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-is-all-labels}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [/metadata/labels]}

- name: ignored-field-is-a-marker
  refused: 'mark a copy'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-is-a-marker}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [/metadata/labels/karmada.io~1managed]}

- name: ignored-field-is-a-marker-of-a-subdomain
  refused: 'mark a copy'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: ignored-field-is-a-marker-of-a-subdomain}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {ignoreFields: [/metadata/annotations/work.karmada.io~1name]}

- name: replica-min-above-max
  refused: 'min is above max'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: replica-min-above-max}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {replicaLimits: [{min: 2, max: 1}]}

- name: replica-min-negative
  refused: 'spec.flotilla.replicaLimits[0].min: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: replica-min-negative}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {replicaLimits: [{min: -1}]}

- name: stage-name-repeated
  refused: 'two items have the same name'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: stage-name-repeated}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {rollout: {stages: [{name: a}, {name: a}]}}

- name: stage-name-reserved
  refused: 'is the name of the stage that the clusters in no other form'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: stage-name-reserved}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {rollout: {stages: [{name: (rest)}]}}

- name: negative-soak-time
  refused: 'spec.flotilla.rollout.stages[0].soakSeconds: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: negative-soak-time}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {rollout: {stages: [{name: a, soakSeconds: -1}]}}

- name: no-concurrency
  refused: 'spec.flotilla.rollout.stages[0].maxConcurrent: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: no-concurrency}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {rollout: {stages: [{name: a, maxConcurrent: 0}]}}

- name: negative-progress-deadline
  refused: 'spec.flotilla.rollout.progressDeadlineSeconds: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: PropagationPolicy
    metadata: {name: negative-progress-deadline}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      flotilla: {rollout: {progressDeadlineSeconds: -1}}

# Override policies

- name: override-with-every-overrider
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: override-with-every-overrider}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            plaintext: [{path: /a, operator: add, value: {b: [1, null]}}, {path: unchecked, operator: replace, value: 3}]
            imageOverrider: [{component: Registry, operator: replace, value: example.com, predicate: {path: /spec/image}}]
            commandOverrider: [{containerName: a, operator: add, value: [x]}]
            argsOverrider: [{containerName: a, operator: remove}]
            labelsOverrider: [{operator: add, value: {example.com/a: b, empty: ""}}, {operator: remove, value: {}}]
            annotationsOverrider: [{operator: replace, value: {Example.com/A: any text}}, {operator: remove, value: {}}]
            fieldOverrider:
              - {fieldPath: /data/a, json: [{subPath: /a, operator: add, value: false}]}
              - {fieldPath: /data/b, yaml: [{subPath: /a, operator: remove}]}

- name: override-selector-in-another-namespace
  refused: 'spec.resourceSelectors[].namespace must be the policy''s own'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: override-selector-in-another-namespace}
    spec:
      resourceSelectors: [{apiVersion: v1, kind: Secret, namespace: elsewhere}]

- name: cluster-override-selector-in-any-namespace
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterOverridePolicy
    metadata: {name: cluster-override-selector-in-any-namespace}
    spec:
      resourceSelectors: [{apiVersion: v1, kind: Secret, namespace: elsewhere}]

- name: deprecated-overriders-are-unchecked
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: deprecated-overriders-are-unchecked}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      targetCluster: {}
      overriders: {labelsOverrider: [{operator: add, value: {a b: c}}]}

- name: rules-with-top-level-target
  refused: 'targetCluster cannot accompany overrideRules'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rules-with-top-level-target}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{overriders: {}}]
      targetCluster: {}

- name: rules-with-top-level-overriders
  refused: 'overriders cannot accompany overrideRules'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rules-with-top-level-overriders}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{overriders: {}}]
      overriders: {plaintext: [{path: /a, operator: remove}]}

- name: rules-with-empty-top-level-overriders
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rules-with-empty-top-level-overriders}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{overriders: {}}]
      overriders: {}

- name: rules-with-top-level-field-overrider
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rules-with-top-level-field-overrider}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{overriders: {}}]
      overriders: {fieldOverrider: [{fieldPath: /a}]}

- name: rule-without-overriders
  refused: 'spec.overrideRules[0].overriders: Required value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rule-without-overriders}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{}]

- name: rule-field-key-unknown
  refused: 'spec.overrideRules[0].targetCluster.fieldSelector.matchExpressions[0].key: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: rule-field-key-unknown}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules: [{overriders: {}, targetCluster: {fieldSelector: {matchExpressions: [{key: planet, operator: In, values: [a]}]}}}]

- name: plaintext-operator-unknown
  refused: 'plaintext[0].operator: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: plaintext-operator-unknown}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            plaintext: [{path: /a, operator: move}]

- name: image-component-unknown
  refused: 'imageOverrider[0].component: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: image-component-unknown}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            imageOverrider: [{component: Digest, operator: add}]

- name: image-path-not-a-pointer
  refused: 'imageOverrider[0].predicate.path: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: image-path-not-a-pointer}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            imageOverrider: [{component: Tag, operator: add, predicate: {path: spec.image}}]

- name: command-replaced
  refused: 'commandOverrider[0].operator: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: command-replaced}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            commandOverrider: [{containerName: a, operator: replace}]

- name: label-key-invalid
  refused: 'labelsOverrider has an invalid key'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: label-key-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            labelsOverrider: [{operator: add, value: {a b: c}}]

- name: label-value-invalid
  refused: 'labelsOverrider has an invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterOverridePolicy
    metadata: {name: label-value-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            labelsOverrider: [{operator: add, value: {a: b c}}]

- name: label-value-with-a-variable
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: label-value-with-a-variable, annotations: {flotilla.dev/variables: "true"}}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            labelsOverrider: [{operator: add, value: {a: "${{ cluster.name }}"}}]

- name: label-variable-without-the-annotation
  refused: 'cluster variables need the annotation'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: label-variable-without-the-annotation}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            labelsOverrider: [{operator: add, value: {a: "${{ cluster.name }}"}}]

- name: annotation-key-invalid
  refused: 'annotationsOverrider has an invalid key'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: annotation-key-invalid}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            annotationsOverrider: [{operator: add, value: {a/b/c: d}}]

- name: field-overrider-without-operations
  refused: 'exactly one of json and yaml'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: field-overrider-without-operations}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: /a}]

- name: field-overrider-with-json-and-yaml
  refused: 'exactly one of json and yaml'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: field-overrider-with-json-and-yaml}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: /a, json: [{subPath: /a, operator: remove}], yaml: [{subPath: /a, operator: remove}]}]

- name: field-path-not-a-pointer
  refused: 'fieldOverrider[0].fieldPath: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: field-path-not-a-pointer}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: a, json: [{subPath: /a, operator: remove}]}]

- name: sub-path-not-a-pointer
  refused: 'fieldOverrider[0].yaml[0].subPath: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: sub-path-not-a-pointer}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: /a, yaml: [{subPath: a, operator: remove}]}]

- name: field-add-without-value
  refused: 'fieldOverrider has an add or replace without a value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: field-add-without-value}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: /a, json: [{subPath: /a, operator: add}]}]

- name: field-remove-with-value
  refused: 'fieldOverrider has a remove with a value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: OverridePolicy
    metadata: {name: field-remove-with-value}
    spec:
      resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
      overrideRules:
        - overriders:
            fieldOverrider: [{fieldPath: /a, yaml: [{subPath: /a, operator: remove, value: 1}]}]

# Clusters

- name: cluster-with-every-field
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: cluster-with-every-field}
    spec:
      syncMode: Pull
      id: abc
      apiEndpoint: https://127.0.0.1:6443/k8s/a
      secretRef: {namespace: karmada-cluster, name: a}
      impersonatorSecretRef: {namespace: karmada-cluster, name: a-impersonator}
      insecureSkipTLSVerification: true
      proxyURL: socks5://127.0.0.1:1080
      proxyHeader: {a: b}
      provider: aws
      region: eu-west-1
      zones: [a, b]
      taints: [{key: example.com/a, effect: NoSchedule}, {key: example.com/a, value: b, effect: NoExecute}]

- name: cluster-with-lone-zone
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: cluster-with-lone-zone}
    spec:
      syncMode: Pull
      zone: a

- name: cluster-name-too-long
  refused: 'metadata.name must be at most 48'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
    spec:
      syncMode: Pull

- name: cluster-name-with-dot
  refused: 'metadata.name must be at most 48'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: a.b}
    spec:
      syncMode: Pull

- name: sync-mode-missing
  refused: 'spec.syncMode: Required value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: sync-mode-missing}
    spec:
      region: a

- name: sync-mode-unknown
  refused: 'spec.syncMode: Unsupported value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: sync-mode-unknown}
    spec:
      syncMode: Both

- name: endpoint-without-host
  refused: 'spec.apiEndpoint: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: endpoint-without-host}
    spec:
      syncMode: Pull
      apiEndpoint: "127.0.0.1:6443"

- name: endpoint-with-user
  refused: 'spec.apiEndpoint: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: endpoint-with-user}
    spec:
      syncMode: Pull
      apiEndpoint: "https://me@127.0.0.1"

- name: endpoint-with-query
  refused: 'spec.apiEndpoint: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: endpoint-with-query}
    spec:
      syncMode: Pull
      apiEndpoint: "https://127.0.0.1/?a=b"

- name: endpoint-with-fragment
  refused: 'spec.apiEndpoint: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: endpoint-with-fragment}
    spec:
      syncMode: Pull
      apiEndpoint: "https://127.0.0.1/#a"

- name: proxy-scheme-unknown
  refused: 'spec.proxyURL: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: proxy-scheme-unknown}
    spec:
      syncMode: Pull
      proxyURL: ftp://127.0.0.1

- name: secret-without-namespace
  refused: 'spec.secretRef.namespace: Required value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: secret-without-namespace}
    spec:
      syncMode: Pull
      secretRef: {name: a}

- name: impersonator-secret-name-empty
  refused: 'spec.impersonatorSecretRef.name: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: impersonator-secret-name-empty}
    spec:
      syncMode: Pull
      impersonatorSecretRef: {namespace: a, name: ""}

- name: provider-not-a-label-value
  refused: 'spec.provider: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: provider-not-a-label-value}
    spec:
      syncMode: Pull
      provider: a b

- name: region-not-a-label-value
  refused: 'spec.region: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: region-not-a-label-value}
    spec:
      syncMode: Pull
      region: a b

- name: zone-not-a-label-value
  refused: 'spec.zone: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: zone-not-a-label-value}
    spec:
      syncMode: Pull
      zone: a b

- name: zones-not-label-values
  refused: 'spec.zones[0]: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: zones-not-label-values}
    spec:
      syncMode: Pull
      zones: [a b]

- name: zone-and-zones
  refused: 'zone and zones exclude each other'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: zone-and-zones}
    spec:
      syncMode: Pull
      zone: a
      zones: [b]

- name: taint-key-invalid
  refused: 'spec.taints[0].key: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: taint-key-invalid}
    spec:
      syncMode: Pull
      taints: [{key: a b, effect: NoSchedule}]

- name: taint-value-invalid
  refused: 'spec.taints[0].value: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: taint-value-invalid}
    spec:
      syncMode: Pull
      taints: [{key: a, value: b c, effect: NoSchedule}]

- name: taint-effect-unsupported
  refused: 'spec.taints[0].effect: Unsupported value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: taint-effect-unsupported}
    spec:
      syncMode: Pull
      taints: [{key: a, effect: PreferNoSchedule}]

- name: taint-repeated
  refused: 'two items have the same key and effect'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: taint-repeated}
    spec:
      syncMode: Pull
      taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]

- name: models-unsorted-with-open-ends
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: models-unsorted-with-open-ends}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 7, ranges: [{name: cpu, min: 2, max: 0}]}
        - {grade: 0, ranges: [{name: cpu, min: 9, max: 0.5}]}
        - {grade: 3, ranges: [{name: cpu, min: 500m, max: "2"}]}

- name: model-grade-negative
  refused: 'spec.resourceModels[0].grade: Invalid value'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: model-grade-negative}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: -1, ranges: [{name: cpu, min: 0, max: 1}]}

- name: model-grade-repeated
  refused: 'two items have the same grade'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: model-grade-repeated}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 0, ranges: [{name: cpu, min: 0, max: 1}]}
        - {grade: 0, ranges: [{name: cpu, min: 1, max: 2}]}

- name: model-bound-not-a-quantity
  refused: 'spec.resourceModels has a min or max that is not a quantity'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: model-bound-not-a-quantity}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 0, ranges: [{name: cpu, min: 0, max: lots}]}

- name: model-resources-differ
  refused: 'spec.resourceModels must list the same resources'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: model-resources-differ}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 0, ranges: [{name: cpu, min: 0, max: 1}]}
        - {grade: 1, ranges: [{name: memory, min: 1, max: 2}]}

- name: model-range-empty
  refused: 'spec.resourceModels has a range whose max is not above its min'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: model-range-empty}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 0, ranges: [{name: cpu, min: 0, max: 1}]}
        - {grade: 1, ranges: [{name: cpu, min: 1, max: 1}]}
        - {grade: 2, ranges: [{name: cpu, min: 1, max: 2}]}

- name: models-with-a-gap
  refused: 'spec.resourceModels has a gap or an overlap'
  manifest:
    apiVersion: cluster.karmada.io/v1alpha1
    kind: Cluster
    metadata: {name: models-with-a-gap}
    spec:
      syncMode: Pull
      resourceModels:
        - {grade: 0, ranges: [{name: cpu, min: 0, max: 1}]}
        - {grade: 1, ranges: [{name: cpu, min: 2, max: 3}]}

# Cluster taint policies

- name: taint-policy-with-no-execute
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-with-no-execute}
    spec:
      targetClusters: {fieldSelector: {matchExpressions: [{key: planet, operator: Exists, values: [a]}]}}
      addOnConditions: [{conditionType: Example, operator: Is, statusValues: ["False"]}]
      taints: [{key: a, effect: NoExecute}]

- name: taint-policy-without-taints
  refused: 'spec.taints in body should have at least 1 items'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-without-taints}
    spec:
      taints: []

- name: taint-policy-taint-repeated
  refused: 'two items have the same key and effect'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-taint-repeated}
    spec:
      taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoSchedule}]

- name: taint-policy-key-invalid
  refused: 'spec.taints[0].key: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-key-invalid}
    spec:
      taints: [{key: a b, effect: NoSchedule}]

- name: taint-policy-value-invalid
  refused: 'spec.taints[0].value: Invalid value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-value-invalid}
    spec:
      taints: [{key: a, value: b c, effect: NoSchedule}]

- name: taint-policy-effect-unsupported
  refused: 'spec.taints[0].effect: Unsupported value'
  manifest:
    apiVersion: policy.karmada.io/v1alpha1
    kind: ClusterTaintPolicy
    metadata: {name: taint-policy-effect-unsupported}
    spec:
      taints: [{key: a, effect: PreferNoSchedule}]

# Bindings

- name: binding-with-every-field
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: binding-with-every-field}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      replicas: 2
      replicaRequirements:
        resourceRequest: {cpu: 1, memory: 1Gi}
        nodeClaim:
          nodeSelector: {a: b}
          tolerations: [{key: a, operator: Exists}]
          hardNodeAffinity: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}
        namespace: a
        priorityClassName: high
      components: [{name: a, replicas: 1, replicaRequirements: {resourceRequest: {cpu: 100m}}}]
      placement: {}
      suspension: {scheduling: true}
      schedulePriority: {}
      workloadAffinityGroups: {affinityGroup: a=b, antiAffinityGroup: c=d}
      clusters: [{name: a}]
      requiredBy: [{name: a, clusters: [{name: a, replicas: 1}]}]
      rescheduleTriggeredAt: "2025-01-01T00:00:00Z"
      gracefulEvictionTasks: [{fromCluster: a, producer: TaintManager, reason: TaintUntolerated, purgeMode: Immediately, creationTimestamp: null}]

- name: binding-for-another-namespace
  refused: 'spec.resource.namespace must be the binding''s own'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ResourceBinding
    metadata: {name: binding-for-another-namespace}
    spec:
      resource: {apiVersion: v1, kind: Secret, namespace: elsewhere, name: a}

- name: binding-for-a-cluster-scoped-template
  refused: 'spec.resource.namespace must be the binding''s own'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ResourceBinding
    metadata: {name: binding-for-a-cluster-scoped-template}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}

- name: dependencies-annotation-not-an-array
  refused: 'resourcebinding.karmada.io/dependencies must hold a JSON array'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ResourceBinding
    metadata: {name: dependencies-annotation-not-an-array, annotations: {resourcebinding.karmada.io/dependencies: oops}}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}

- name: binding-without-resource
  refused: 'spec.resource: Required value'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: binding-without-resource}
    spec:
      replicas: 1

- name: component-name-empty
  refused: 'spec.components[0].name: Invalid value'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: component-name-empty}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      components: [{name: "", replicas: 1}]

- name: component-name-too-long
  refused: 'spec.components[0].name: Too long'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: component-name-too-long}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      components: [{name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, replicas: 1}]

- name: component-name-repeated
  refused: 'two items have the same name'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: component-name-repeated}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      components: [{name: a, replicas: 1}, {name: a, replicas: 2}]

- name: eviction-reason-with-spaces
  refused: 'spec.gracefulEvictionTasks[0].reason: Invalid value'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: eviction-reason-with-spaces}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      gracefulEvictionTasks: [{fromCluster: a, producer: me, reason: not ready}]

- name: eviction-reason-too-long
  refused: 'spec.gracefulEvictionTasks[0].reason: Too long'
  manifest:
    apiVersion: work.karmada.io/v1alpha2
    kind: ClusterResourceBinding
    metadata: {name: eviction-reason-too-long}
    spec:
      resource: {apiVersion: example.com/v1, kind: Widget, name: a}
      gracefulEvictionTasks: [{fromCluster: a, producer: me, reason: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}]

# Works, rebalancers and customizations

- name: work-with-any-object
  manifest:
    apiVersion: work.karmada.io/v1alpha1
    kind: Work
    metadata: {name: work-with-any-object}
    spec:
      workload: {manifests: [{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, size: 3}]}
      suspendDispatching: true

- name: manifest-not-an-object
  refused: 'spec.workload.manifests[0]: Invalid value'
  manifest:
    apiVersion: work.karmada.io/v1alpha1
    kind: Work
    metadata: {name: manifest-not-an-object}
    spec:
      workload: {manifests: [text]}

- name: rebalancer
  manifest:
    apiVersion: apps.karmada.io/v1alpha1
    kind: WorkloadRebalancer
    metadata: {name: rebalancer}
    spec:
      workloads: [{apiVersion: example.com/v1, kind: Widget, name: a}]
      ttlSecondsAfterFinished: 60

- name: rebalancer-without-workloads
  refused: 'spec.workloads in body should have at least 1 items'
  manifest:
    apiVersion: apps.karmada.io/v1alpha1
    kind: WorkloadRebalancer
    metadata: {name: rebalancer-without-workloads}
    spec:
      workloads: []

- name: broken-script-is-left-to-status
  manifest:
    apiVersion: config.karmada.io/v1alpha1
    kind: ResourceInterpreterCustomization
    metadata: {name: broken-script-is-left-to-status}
    spec:
      target: {apiVersion: example.com/v1, kind: Widget}
      customizations: {retention: {luaScript: "function ("}}

- name: customization-without-script
  refused: 'spec.customizations.retention.luaScript: Required value'
  manifest:
    apiVersion: config.karmada.io/v1alpha1
    kind: ResourceInterpreterCustomization
    metadata: {name: customization-without-script}
    spec:
      target: {apiVersion: example.com/v1, kind: Widget}
      customizations: {retention: {}}

- name: customization-without-target
  refused: 'spec.target: Required value'
  manifest:
    apiVersion: config.karmada.io/v1alpha1
    kind: ResourceInterpreterCustomization
    metadata: {name: customization-without-target}
    spec:
      customizations: {}
