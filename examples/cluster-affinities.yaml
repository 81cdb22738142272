# Fills cluster1, overflows into cluster2, and turns to cluster3 if those two cannot take it all.
# Each replica needs most of a node's disk. Try: kubectl -n cluster-affinities scale deploy web --replicas=2
apiVersion: v1
kind: Namespace
metadata: {name: cluster-affinities}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: cluster-affinities}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.29
          resources: {requests: {ephemeral-storage: 600Gi}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: cluster-affinities}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinities:
      - affinityName: own
        clusterNames: [cluster1]
        overflowAffinities:
          - {affinityName: rented, clusterNames: [cluster2]}
      - affinityName: standby
        clusterNames: [cluster3]
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference: {dynamicWeight: AvailableReplicas}
