# Divides a workload anew, by the room that the clusters have now.
# Apply dynamic-weights.yaml first. Then: kubectl get workloadrebalancer web -o yaml
apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata: {name: web}
spec:
  ttlSecondsAfterFinished: 600
  workloads:
    - {apiVersion: apps/v1, kind: Deployment, namespace: dynamic-weights, name: web}
