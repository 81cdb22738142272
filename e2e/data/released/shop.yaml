# What record.sh applies: a workload with stages and two dependencies, one without stages, and a claim.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: web, namespace: shop}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  overrideRules:
    - targetCluster: {clusterNames: [cluster2]}
      overriders:
        labelsOverrider:
          - {operator: add, value: {site: edge}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {COLOUR: blue}
---
apiVersion: v1
kind: Secret
metadata: {name: greeting, namespace: shop}
stringData: {GREETING: hello}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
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
          image: app:1
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: greeting}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain, namespace: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app: plain}
  template:
    metadata:
      labels: {app: plain}
    spec:
      containers:
        - {name: app, image: app:1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: shop}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}
  flotilla:
    rollout:
      stages:
        - name: canary
          targetCluster: {clusterNames: [cluster1]}
        - name: production
          approval: Manual
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: plain, namespace: shop}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: plain}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: data, namespace: shop}
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: PersistentVolumeClaim, name: data}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
