# As `kubectl get -o yaml` saves it from another hub: with server-set fields and stale claim labels.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  uid: 0c9d51b6-2e47-4a10-b3f8-6d7a41e95c22
  resourceVersion: "90417"
  generation: 1
  creationTimestamp: "2025-06-11T14:30:00Z"
  labels:
    app: web
    propagationpolicy.karmada.io/name: storefront
    propagationpolicy.karmada.io/namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      creationTimestamp: null
      labels: {app: web}
    spec:
      containers:
      - {name: app, image: "app:1", resources: {}}
      securityContext: {}
status: {}
