# Keeps 4 replicas in as few clusters as have room for them.
# See which: kubectl -n aggregated get rb
apiVersion: v1
kind: Namespace
metadata: {name: aggregated}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: aggregated}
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
          resources: {requests: {cpu: 100m}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: aggregated}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}
