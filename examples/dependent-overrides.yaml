# The Deployment stays on the hub until an OverridePolicy named `registry` exists.
# Then try: kubectl -n dependent-overrides describe rb
apiVersion: v1
kind: Namespace
metadata: {name: dependent-overrides}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: dependent-overrides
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
metadata: {name: web, namespace: dependent-overrides}
spec:
  dependentOverrides: [registry]
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
