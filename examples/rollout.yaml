# A change goes to cluster1 first and, once a person approves it, to the others one at a time.
# Then try: kubectl -n rollout set image deploy/web app=nginx:1.28
#           flotilla rollout approve deploy/web -n rollout
#           flotilla rollout status deploy/web -n rollout
apiVersion: v1
kind: Namespace
metadata: {name: rollout}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: rollout}
data: {COLOUR: blue}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: rollout}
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
          image: nginx:1.27
          envFrom:
            - configMapRef: {name: settings}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: rollout}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2, cluster3]}
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}
  flotilla:
    rollout:
      stages:
        - name: canary
          targetCluster: {clusterNames: [cluster1]}
          soakSeconds: 3
        - name: production
          maxConcurrent: 1
          approval: Manual
      progressDeadlineSeconds: 120
      onFailure: Rollback
