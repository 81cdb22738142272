# Divides a Job 2:1. cluster1 runs 2 pods at a time for 7 completions, and cluster2 runs 1 for 3.
# Then: kubectl -n job-completions wait --for=condition=Complete job/batch
apiVersion: v1
kind: Namespace
metadata: {name: job-completions}
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch, namespace: job-completions}
spec:
  parallelism: 3
  completions: 10
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: work
          image: busybox:1.37
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: batch, namespace: job-completions}
spec:
  resourceSelectors:
    - {apiVersion: batch/v1, kind: Job, name: batch}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [cluster1]}, weight: 2}
          - {targetCluster: {clusterNames: [cluster2]}, weight: 1}
