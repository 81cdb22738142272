# A workload with several components is never divided: it goes whole to one cluster with room for all.
# Apply custom-resource-kind.yaml first: it defines the kind and reads its components.
apiVersion: v1
kind: Namespace
metadata: {name: multi-component}
---
apiVersion: example.com/v1
kind: WorkerPool
metadata: {name: render, namespace: multi-component}
spec:
  teams:
    - {name: leaders, workers: 1}
    - {name: painters, workers: 8}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: render, namespace: multi-component}
spec:
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: WorkerPool, name: render}
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 1, maxGroups: 1}
    replicaScheduling: {replicaSchedulingType: Divided}
