# `web` leaves a cluster with the NoExecute taint `upkeep`, and returns 2 s after it goes. `agent` tolerates it.
# kubectl patch cluster cluster3 --type=merge -p '{"spec": {"taints": [{"key": "upkeep", "effect": "NoExecute"}]}}'
apiVersion: v1
kind: Namespace
metadata: {name: taints}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: taints}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: taints}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  flotilla: {failbackAfterSeconds: 2}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent, namespace: taints}
spec:
  replicas: 1
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: agent, namespace: taints}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: agent}
  placement:
    clusterTolerations:
      - {key: upkeep, operator: Exists}
