# An override breaks three Deployments in cluster1. Each moves to cluster2, under another purge mode.
# Watch: kubectl -n application-failover get rb --watch
apiVersion: v1
kind: Namespace
metadata: {name: application-failover}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: break-cluster1, namespace: application-failover}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  overrideRules:
    - targetCluster: {clusterNames: [cluster1]}
      overriders:
        imageOverrider:
          - {component: Tag, operator: replace, value: unpullable}
        plaintext:
          - {path: /spec/progressDeadlineSeconds, operator: add, value: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: graceful, namespace: application-failover}
spec:
  replicas: 1
  selector:
    matchLabels: {app: graceful}
  template:
    metadata:
      labels: {app: graceful}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: graceful, namespace: application-failover}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: graceful}
  propagateDeps: true
  failover:
    application:
      decisionConditions: {tolerationSeconds: 2}
      purgeMode: Gracefully
      statePreservation:
        rules:
          - {aliasLabelName: example.com/was-unavailable, jsonPath: "{.unavailableReplicas}"}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [cluster1]}
      - {affinityName: backup, clusterNames: [cluster2]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: direct, namespace: application-failover}
spec:
  replicas: 1
  selector:
    matchLabels: {app: direct}
  template:
    metadata:
      labels: {app: direct}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: direct, namespace: application-failover}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: direct}
  propagateDeps: true
  failover:
    application:
      decisionConditions: {tolerationSeconds: 2}
      purgeMode: Directly
      statePreservation:
        rules:
          - {aliasLabelName: example.com/was-unavailable, jsonPath: "{.unavailableReplicas}"}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [cluster1]}
      - {affinityName: backup, clusterNames: [cluster2]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kept, namespace: application-failover}
spec:
  replicas: 1
  selector:
    matchLabels: {app: kept}
  template:
    metadata:
      labels: {app: kept}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: kept, namespace: application-failover}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: kept}
  propagateDeps: true
  failover:
    application:
      decisionConditions: {tolerationSeconds: 2}
      purgeMode: Never
      statePreservation:
        rules:
          - {aliasLabelName: example.com/was-unavailable, jsonPath: "{.unavailableReplicas}"}
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [cluster1]}
      - {affinityName: backup, clusterNames: [cluster2]}
