# docs/guides/install.md in Flotilla's repository explains these in context.

# Build the image from the repository's Dockerfile, and push it where this cluster can pull it.
image:
  repository: flotilla
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For every pod. Where the platform assigns IDs, as OpenShift does, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# The ID of a hub that was lost, to manage the copies that it left. Empty keeps or makes one.
hubId: ""

# To run only the controller, against a hub of your own. Each Secret has the key `kubeconfig`.
externalHub:
  # The controller's credentials. Setting it leaves out etcd, the API server and the rest.
  kubeconfigSecret: ""
  # An administrator's, for `flotilla init`. Without it, run `init` yourself before each upgrade.
  adminKubeconfigSecret: ""

# This and the next three components also take nodeSelector, tolerations, affinity,
# topologySpreadConstraints, priorityClassName, podLabels and podAnnotations.
# Without an affinity, replicas prefer different nodes.
controller:
  replicas: 2
  logLevel: info
  # Or json.
  logFormat: text
  # More flags of `flotilla controller`, such as --brake-count=50.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

apiServer:
  image: registry.k8s.io/kube-apiserver:v1.34.3
  replicas: 2
  # Where people and Pull agents reach the hub, such as https://hub.example.com:6443.
  # It goes into the administrator's kubeconfig, and its host into the certificate.
  url: ""
  # More DNS names and IP addresses for the certificate.
  extraNames: []
  service:
    # Or NodePort, or LoadBalancer.
    type: ClusterIP
    port: 6443
    # 0 lets Kubernetes choose.
    nodePort: 0
    annotations: {}
    loadBalancerSourceRanges: []
  # More flags, such as those for OIDC and audit, and the files that they name.
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}

controllerManager:
  image: registry.k8s.io/kube-controller-manager:v1.34.3
  replicas: 1
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}

etcd:
  # It must have etcd, etcdctl and etcdutl on its PATH.
  image: gcr.io/etcd-development/etcd:v3.6.5
  # 1 or 3. To change it later, restore a snapshot.
  replicas: 1
  # Fixed at installation. To grow a volume, edit its PersistentVolumeClaim.
  storage:
    size: 8Gi
    # Empty means the cluster's default.
    className: ""
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  snapshots:
    # A PersistentVolumeClaim of yours. Setting it turns snapshots on.
    claim: ""
    schedule: "0 * * * *"
    keep: 48
    # Supplies the shell that names, prunes and puts back snapshots.
    image: docker.io/library/busybox:1.37.0
  # The name of a snapshot in that claim, to fill new, empty volumes from.
  restore: ""
  # To use an etcd of your own in place of all the above.
  external:
    # Such as https://etcd-0.example.com:2379.
    endpoints: []
    # A Secret with ca.crt, and a client's tls.crt and tls.key.
    secret: ""
    prefix: /flotilla

certificates:
  # Make the keys and certificates that are missing. Where the chart is rendered without a cluster,
  # as by Argo CD, a Job does that. Set it to false to supply the Secrets yourself.
  generate: true
  days: 365
  # An upgrade renews certificates that have less than this left.
  renewBeforeDays: 90
  # Raise it to renew them now, and restart the pods.
  generation: 1

monitoring:
  # A PodMonitor and alert rules, for the Prometheus operator.
  enabled: false
  # The labels that your Prometheus selects them by.
  labels: {}
