# A Deployment whose 6 replicas are divided 1:2:3 over three clusters.
# See where they went: kubectl get deploy,rb -n weighted
apiVersion: v1
kind: Namespace
metadata:
  name: weighted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: weighted
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: web
  namespace: weighted
spec:
  resourceSelectors:
  - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity:
      clusterNames: [cluster1, cluster2, cluster3]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
        - {targetCluster: {clusterNames: [cluster1]}, weight: 1}
        - {targetCluster: {clusterNames: [cluster2]}, weight: 2}
        - {targetCluster: {clusterNames: [cluster3]}, weight: 3}
