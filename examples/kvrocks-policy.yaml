# Runs the database of kvrocks.yaml in two clusters, and sends its Secret along.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: databases, namespace: kvrocks}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: example.com/v1, kind: KVRocks}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
