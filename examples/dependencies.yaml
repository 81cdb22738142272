# A Deployment takes its ConfigMap, Secret and ServiceAccount along wherever it is placed.
# Then try: change clusterNames, and see them move with it.
apiVersion: v1
kind: Namespace
metadata: {name: dependencies}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: dependencies}
data: {COLOUR: blue}
---
apiVersion: v1
kind: Secret
metadata: {name: password, namespace: dependencies}
stringData: {PASSWORD: only-an-example}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: dependencies}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: dependencies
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
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: password}
      serviceAccountName: web
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: dependencies}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
