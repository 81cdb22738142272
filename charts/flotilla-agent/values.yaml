# docs/guides/pull-mode.md in Flotilla's repository explains these in context.

# Required: the name that this cluster joined under.
clusterName: ""
# A Secret in the release's namespace. Its key `kubeconfig` holds the file that
# `flotilla join --mode pull --agent-kubeconfig FILE` writes.
hubKubeconfigSecret: flotilla-agent-hub
# What the agent may do in this cluster. It applies whatever the hub places here.
clusterRole: cluster-admin

# Build the image from the repository's Dockerfile, and push it where this cluster can pull it.
image:
  repository: flotilla
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where the platform assigns IDs, as OpenShift does, set the three IDs to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# The pods also take nodeSelector, tolerations, affinity, topologySpreadConstraints,
# priorityClassName, podLabels and podAnnotations. Without an affinity, they prefer different nodes.
replicas: 2
logLevel: info
# Or json.
logFormat: text
# More flags of `flotilla agent`.
extraArgs: []
# Such as HTTPS_PROXY, for the way out to the hub.
extraEnv: []
resources:
  requests: {cpu: 50m, memory: 64Mi}

monitoring:
  # A PodMonitor, for the Prometheus operator. The hub's chart has the alert for a silent agent.
  enabled: false
  # The labels that your Prometheus selects it by.
  labels: {}
