# Scripts divide one WorkerPool and send its ConfigMap along; the other has components, and is copied whole.
# Apply custom-resource-kind.yaml first: it defines the kind and the scripts.
apiVersion: v1
kind: Namespace
metadata: {name: custom-resource}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: queues, namespace: custom-resource}
data: {names: "mail,thumbnails"}
---
apiVersion: example.com/v1
kind: WorkerPool
metadata: {name: jobs, namespace: custom-resource}
spec: {workers: 4, cpu: 100m, settings: queues, paused: false}
---
apiVersion: example.com/v1
kind: WorkerPool
metadata: {name: pipeline, namespace: custom-resource}
spec:
  teams:
    - {name: readers, workers: 2}
    - {name: writers, workers: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: pools, namespace: custom-resource}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: WorkerPool}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
    replicaScheduling: {replicaSchedulingType: Divided}
