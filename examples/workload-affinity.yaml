# `api` and `cache` share a cluster, and no two of the three voters do.
# See where each went: kubectl -n workload-affinity get rb
apiVersion: v1
kind: Namespace
metadata: {name: workload-affinity}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: workload-affinity, labels: {stack: shop}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: workload-affinity, labels: {stack: shop}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: voter-a, namespace: workload-affinity, labels: {quorum: ledger}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: voter-a}
  template:
    metadata:
      labels: {app: voter-a}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: voter-b, namespace: workload-affinity, labels: {quorum: ledger}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: voter-b}
  template:
    metadata:
      labels: {app: voter-b}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: voter-c, namespace: workload-affinity, labels: {quorum: ledger}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: voter-c}
  template:
    metadata:
      labels: {app: voter-c}
    spec:
      containers:
        - name: app
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: together, namespace: workload-affinity}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, labelSelector: {matchExpressions: [{key: stack, operator: Exists}]}}
  placement:
    workloadAffinity:
      affinity: {groupByLabelKey: stack}
    spreadConstraints:
      - {spreadByField: cluster, maxGroups: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: apart, namespace: workload-affinity}
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, labelSelector: {matchExpressions: [{key: quorum, operator: Exists}]}}
  placement:
    workloadAffinity:
      antiAffinity: {groupByLabelKey: quorum}
    spreadConstraints:
      - {spreadByField: cluster, maxGroups: 1}
