# Taints any cluster that is not Ready with NoExecute, which moves `web` though its policy has no failover.
# Stop a member's API server, then: kubectl -n cluster-taint-policy get rb --watch
apiVersion: v1
kind: Namespace
metadata: {name: cluster-taint-policy}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata: {name: outage}
spec:
  addOnConditions:
    - {conditionType: Ready, operator: NotIn, statusValues: ["True"]}
  removeOnConditions:
    - {conditionType: Ready, operator: In, statusValues: ["True"]}
  taints:
    - {key: example.com/outage, effect: NoExecute}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: cluster-taint-policy}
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
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: cluster-taint-policy}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  flotilla: {failbackAfterSeconds: 2}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
