# All seven overriders change the copy in cluster2, in a fixed order; cluster1 runs the template as it is.
# Then try: kubectl label cluster cluster1 example.com/tier=canary
apiVersion: v1
kind: Namespace
metadata: {name: overrides}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: web, namespace: overrides}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  overrideRules:
    - targetCluster: {clusterNames: [cluster2]}
      overriders:
        # Written first and applied last, so it can change what the others add.
        plaintext:
          - {path: /spec/template/spec/containers/0/args/0, operator: replace, value: --port=9090}
        imageOverrider:
          - {component: Registry, operator: replace, value: mirror.example.com}
        commandOverrider:
          - {containerName: app, operator: add, value: [serve]}
        argsOverrider:
          - {containerName: app, operator: add, value: [--port=8080, --quiet]}
        labelsOverrider:
          - operator: add
            value: {site: second}
        annotationsOverrider:
          - operator: add
            value: {limits: '{"requests":10}'}
        fieldOverrider:
          - fieldPath: /metadata/annotations/limits
            json:
              - {subPath: /requests, operator: replace, value: 50}
    - targetCluster:
        labelSelector:
          matchLabels: {example.com/tier: canary}
      overriders:
        imageOverrider:
          - {component: Tag, operator: replace, value: "1.28"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: overrides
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
metadata: {name: web, namespace: overrides}
spec:
  dependentOverrides: [web]
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
