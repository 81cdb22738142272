# As `kubectl get -o yaml` saves it from another hub.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: storefront
  uid: e4a8f702-91bc-4d35-8a6e-3b50c7d21f98
  resourceVersion: "90415"
  generation: 1
  creationTimestamp: "2025-06-11T14:30:00Z"
spec:
  resourceSelectors:
  - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity:
      clusterNames: [cluster1, cluster2]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
        - {targetCluster: {clusterNames: [cluster1]}, weight: 1}
        - {targetCluster: {clusterNames: [cluster2]}, weight: 1}
