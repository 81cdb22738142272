# `pair` runs in exactly two clusters. `regional` needs two regions, and says so until clusters have them:
# kubectl patch cluster cluster1 --type=merge -p '{"spec": {"region": "north"}}', and likewise another.
apiVersion: v1
kind: Namespace
metadata: {name: spread-constraints}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pair, namespace: spread-constraints}
spec:
  replicas: 1
  selector:
    matchLabels: {app: pair}
  template:
    metadata:
      labels: {app: pair}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: pair, namespace: spread-constraints}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: pair}
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 2, maxGroups: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: regional, namespace: spread-constraints}
spec:
  replicas: 4
  selector:
    matchLabels: {app: regional}
  template:
    metadata:
      labels: {app: regional}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: regional, namespace: spread-constraints}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: regional}
  placement:
    spreadConstraints:
      - {spreadByField: region, minGroups: 2}
      - {spreadByField: cluster, maxGroups: 2}
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}
