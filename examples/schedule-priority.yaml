# A PriorityClass on the hub puts this policy's workloads ahead in the scheduler's queue.
# Then try: kubectl -n schedule-priority get rb web-deployment -o jsonpath='{.spec.schedulePriority}'
apiVersion: v1
kind: Namespace
metadata: {name: schedule-priority}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: example-urgent}
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: schedule-priority
  labels: {app: web}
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
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: schedule-priority}
spec:
  schedulePriority:
    priorityClassSource: KubePriorityClass
    priorityClassName: example-urgent
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
