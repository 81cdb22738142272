# One rule tells each copy where it runs, and another gives each cluster the mirror that it names.
# Then try: kubectl label cluster cluster1 example.com/mirror=mirror.example.com
apiVersion: v1
kind: Namespace
metadata: {name: cluster-variables}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: cluster-variables}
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
kind: OverridePolicy
metadata:
  name: web
  namespace: cluster-variables
  annotations: {flotilla.dev/variables: "true"}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  overrideRules:
    - overriders:
        labelsOverrider:
          - operator: add
            value: {site: "${{ cluster.name }}"}
        argsOverrider:
          - {containerName: app, operator: add, value: ["--site=${{ cluster.name }}"]}
    - targetCluster:
        labelSelector:
          matchExpressions: [{key: example.com/mirror, operator: Exists}]
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: "${{ cluster.labels.example.com/mirror }}"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: cluster-variables}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  dependentOverrides: [web]
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
