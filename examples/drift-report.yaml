# A change made in a member stays, and is reported, until the hub has a new revision.
# Then try: set another image in cluster1, and run flotilla diff deploy/web -n drift-report
apiVersion: v1
kind: Namespace
metadata: {name: drift-report}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: drift-report}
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
          image: nginx:1.27
---
apiVersion: v1
kind: Secret
metadata: {name: web, namespace: drift-report}
stringData: {password: from-the-hub}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: drift-report}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
    - {apiVersion: v1, kind: Secret, name: web}
  placement:
    clusterAffinity: {clusterNames: [cluster1, cluster2]}
    replicaScheduling: {replicaSchedulingType: Divided}
  flotilla:
    drift: Report
