# Replicas that ask for a GPU go only to clusters that have one free on a node.
# The nodes of `flotilla up` have none, and the binding says so: kubectl -n gpu describe rb
apiVersion: v1
kind: Namespace
metadata: {name: gpu}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, namespace: gpu}
spec:
  replicas: 2
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      containers:
        - name: app
          image: nginx:1.29
          resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: trainer, namespace: gpu}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: trainer}
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference: {dynamicWeight: AvailableReplicas}
