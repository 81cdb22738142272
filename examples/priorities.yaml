# Two policies match one Deployment, and the higher priority claims it for cluster2.
# Then try: kubectl -n priorities label deployment web tier-
apiVersion: v1
kind: Namespace
metadata: {name: priorities}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: gold, namespace: priorities}
spec:
  priority: 10
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
      labelSelector:
        matchLabels: {tier: gold}
  placement:
    clusterAffinity: {clusterNames: [cluster2]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: everything, namespace: priorities}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: priorities
  labels: {tier: gold}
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
