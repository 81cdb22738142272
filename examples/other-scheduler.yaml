# Flotilla leaves this binding's clusters to another scheduler, and delivers what that one writes:
# kubectl -n other-scheduler patch rb web-deployment --type=merge -p '{"spec": {"clusters": [{"name": "cluster2", "replicas": 2}]}}'
apiVersion: v1
kind: Namespace
metadata: {name: other-scheduler}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: other-scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: other-scheduler}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
  schedulerName: my-scheduler
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
