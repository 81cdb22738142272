# A ClusterPropagationPolicy sends cluster-scoped objects, here a ClusterRole and a CRD, to two clusters.
# Then try: kubectl get cpp,crb
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "example:cache-reader"}
rules:
  - {apiGroups: [example.com], resources: [caches], verbs: [get, list]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Cache, plural: caches}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: caches}
spec:
  resourceSelectors:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: "example:cache-reader"}
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: caches.example.com}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
