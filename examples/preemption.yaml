# A policy that preempts takes a Deployment from one of lower priority, whichever came first.
# Then try: kubectl -n preemption get pp
apiVersion: v1
kind: Namespace
metadata: {name: preemption}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: preemption
  labels: {app: web}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.27
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: usual, namespace: preemption}
spec:
  priority: 5
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: urgent, namespace: preemption}
spec:
  priority: 10
  preemption: Always
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster2]}
