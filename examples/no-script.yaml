# A custom resource with no script is divided through its scale subresource, and judged by its Ready condition.
# Apply cluster-wide.yaml first: it defines the kind.
apiVersion: v1
kind: Namespace
metadata: {name: no-script}
---
apiVersion: example.com/v1
kind: Cache
metadata: {name: sessions, namespace: no-script}
spec: {size: 4}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: caches, namespace: no-script}
spec:
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: Cache}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
    replicaScheduling: {replicaSchedulingType: Divided}
