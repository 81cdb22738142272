# The weights alone would give 6, 0 and 0. The limits make it 3, 2 and 1.
# Then try: kubectl scale deployment web -n replica-limits --replicas=10, and describe its binding.
apiVersion: v1
kind: Namespace
metadata: {name: replica-limits}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: replica-limits}
spec:
  replicas: 6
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
metadata: {name: web, namespace: replica-limits}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [cluster1]}, weight: 200}
          - {targetCluster: {clusterNames: [cluster2]}, weight: 10}
          - {targetCluster: {clusterNames: [cluster3]}, weight: 1}
  flotilla:
    replicaLimits:
      - max: 3
      - {targetCluster: {clusterNames: [cluster3]}, min: 1}
