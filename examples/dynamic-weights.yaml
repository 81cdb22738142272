# Divides 6 replicas by how many each cluster has room for.
# See where they went: kubectl -n dynamic-weights get rb
apiVersion: v1
kind: Namespace
metadata: {name: dynamic-weights}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: dynamic-weights}
spec:
  replicas: 6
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
metadata: {name: web, namespace: dynamic-weights}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference: {dynamicWeight: AvailableReplicas}
