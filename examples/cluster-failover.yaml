# Replicas and their ConfigMap leave a cluster that is not Ready for 5 s, and return when it has been Ready for 3 s.
# Stop a member's API server, then: kubectl -n cluster-failover get rb --watch
apiVersion: v1
kind: Namespace
metadata: {name: cluster-failover}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: cluster-failover}
data: {greeting: hello}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: cluster-failover}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.29
          envFrom:
            - configMapRef: {name: settings}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: cluster-failover}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  propagateDeps: true
  failover:
    cluster: {purgeMode: Gracefully}
  flotilla: {failbackAfterSeconds: 3}
  placement:
    clusterTolerations:
      - {key: cluster.karmada.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 5}
    spreadConstraints:
      - {spreadByField: cluster, maxGroups: 2}
    replicaScheduling: {replicaSchedulingType: Divided}
