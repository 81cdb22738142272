# A StatefulSet with a volume, in cluster1. Flotilla holds any move that would leave the volume behind.
# Then try: change clusterNames, and run flotilla deletions list -n database
apiVersion: v1
kind: Namespace
metadata: {name: database}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: database}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: redis:8
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: db, namespace: database}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: StatefulSet, name: db}
  placement:
    clusterAffinity: {clusterNames: [cluster1]}
