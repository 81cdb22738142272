# The copy is created with these replicas and resources, which are then its cluster's to change.
# Then try: scale the copy in cluster1, set another image on the hub, and see that both hold.
apiVersion: v1
kind: Namespace
metadata: {name: ignore-fields}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: ignore-fields}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.27
          resources:
            requests: {cpu: 10m, memory: 16Mi}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: ignore-fields}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
  flotilla:
    ignoreFields:
      - /spec/replicas
      - /spec/template/spec/containers/0/resources
