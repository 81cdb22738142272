# An edit of this policy waits until the Deployment is next changed, so the two go out together.
# Then try: change clusterNames, see `kubectl -n lazy-activation describe rb`, and scale the Deployment.
apiVersion: v1
kind: Namespace
metadata: {name: lazy-activation}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: lazy-activation}
spec:
  activationPreference: Lazy
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: lazy-activation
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
