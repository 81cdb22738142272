# The label leaves the replica count of each copy to its cluster, for an autoscaler there to own.
# Then try: scale either workload in cluster1, and see that it is not scaled back.
apiVersion: v1
kind: Namespace
metadata: {name: retain-replicas}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: retain-replicas
  labels: {resourcetemplate.karmada.io/retain-replicas: "true"}
spec:
  replicas: 1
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
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  namespace: retain-replicas
  labels: {resourcetemplate.karmada.io/retain-replicas: "true"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: app
          image: nginx:1.27
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: workloads, namespace: retain-replicas}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: apps/v1, kind: StatefulSet}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
