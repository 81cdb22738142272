# Values for the charts. Each case under `accepted` is rendered and sent to a real API server.
accepted:
  - {chart: flotilla, values: {}}
  - chart: flotilla
    values:
      image: {repository: registry.example.com/flotilla, tag: "1.2", pullPolicy: Always}
      imagePullSecrets: [{name: registry}]
      podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
      hubId: lost-hub
      controller:
        replicas: 3
        logLevel: debug
        logFormat: json
        extraArgs: ["--skipped-propagating-namespaces=kube-.*,a: b"]
        resources: {limits: {memory: 1Gi}}
        nodeSelector: {pool: control}
        tolerations: [{key: control, operator: Exists}]
        topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {team: platform}}}]
        priorityClassName: system-cluster-critical
        podLabels: {team: platform}
        podAnnotations: {example.com/note: "true"}
      apiServer:
        replicas: 3
        url: https://[2001:db8::1]:443
        extraNames: [hub.example.com, "*.hub.example.com", 192.0.2.1]
        service:
          type: LoadBalancer
          port: 443
          annotations: {example.com/internal: "true"}
          loadBalancerSourceRanges: [192.0.2.0/24]
        extraArgs: [--oidc-issuer-url=https://id.example.com, --oidc-client-id=hub, "--oidc-username-prefix=oidc:"]
        extraVolumes: [{name: audit, emptyDir: {}}]
        extraVolumeMounts: [{name: audit, mountPath: /var/log/audit}]
      controllerManager: {replicas: 2, extraArgs: [-v=2]}
      etcd:
        replicas: 3
        storage: {size: 20Gi, className: fast}
        extraArgs: [--quota-backend-bytes=8589934592]
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
        nodeSelector: {pool: control}
        snapshots: {claim: backups, schedule: "@daily", keep: 1000000}
      certificates: {days: 30, renewBeforeDays: 10, generation: 2}
      monitoring: {enabled: true, labels: {release: prometheus}}
  - {chart: flotilla, values: {etcd: {snapshots: {claim: backups}, restore: a.db}, certificates: {generate: false}}}
  - {chart: flotilla, values: {etcd: {replicas: 3, snapshots: {claim: backups}, restore: "1"}, certificates: {generate: false}, monitoring: {enabled: true}}}
  - chart: flotilla
    values:
      apiServer: {service: {type: NodePort, nodePort: 30443}}
      etcd: {external: {endpoints: ["https://a.example.com:2379", "https://b.example.com:2379"], secret: etcd, prefix: /hub}}
  - {chart: flotilla, values: {externalHub: {kubeconfigSecret: hub}, monitoring: {enabled: true}}}
  - {chart: flotilla, values: {externalHub: {kubeconfigSecret: hub, adminKubeconfigSecret: admin}, hubId: "1"}}
  - {chart: flotilla-agent, values: {clusterName: edge}}
  - chart: flotilla-agent
    values:
      clusterName: "1"
      hubKubeconfigSecret: hub
      clusterRole: edit
      image: {repository: registry.example.com/flotilla, tag: "1.2", pullPolicy: Never}
      imagePullSecrets: [{name: registry}]
      replicas: 1
      logLevel: warn
      logFormat: json
      extraEnv: [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]
      nodeSelector: {pool: control}
      tolerations: [{operator: Exists}]
      priorityClassName: system-cluster-critical
      podLabels: {team: platform}
      podAnnotations: {example.com/note: "true"}
      monitoring: {enabled: true, labels: {release: prometheus}}

# The error must contain `says`.
refused:
  - {chart: flotilla, says: replicas, values: {etcd: {replicas: 2}}}
  - {chart: flotilla, says: replicaCount, values: {controller: {replicaCount: 2}}}
  - {chart: flotilla, says: logLevel, values: {controller: {logLevel: loud}}}
  - {chart: flotilla, says: extraArgs, values: {apiServer: {extraArgs: [v=2]}}}
  - {chart: flotilla, says: extraNames, values: {apiServer: {extraNames: ["hub.example.com:6443"]}}}
  - {chart: flotilla, says: url, values: {apiServer: {url: hub.example.com}}}
  - {chart: flotilla, says: nodePort needs, values: {apiServer: {service: {nodePort: 30443}}}}
  - {chart: flotilla, says: loadBalancerSourceRanges needs, values: {apiServer: {service: {loadBalancerSourceRanges: [192.0.2.0/24]}}}}
  - {chart: flotilla, says: keep, values: {etcd: {snapshots: {keep: 0}}}}
  - {chart: flotilla, says: restore, values: {etcd: {snapshots: {claim: backups}, restore: ../a.db}}}
  - {chart: flotilla, says: etcd.snapshots.claim, values: {etcd: {restore: a.db}, certificates: {generate: false}}}
  - {chart: flotilla, says: etcd.external.secret, values: {etcd: {external: {endpoints: ["https://a:2379"]}}}}
  - {chart: flotilla, says: endpoints, values: {etcd: {external: {endpoints: ["http://a:2379"], secret: etcd}}}}
  - {chart: flotilla, says: back up the external one, values: {externalHub: {kubeconfigSecret: hub}, etcd: {snapshots: {claim: backups}}}}
  - {chart: flotilla, says: not both, values: {externalHub: {kubeconfigSecret: hub}, etcd: {external: {endpoints: ["https://a:2379"], secret: etcd}}}}
  - {chart: flotilla, says: set externalHub.kubeconfigSecret, values: {externalHub: {adminKubeconfigSecret: admin}}}
  - {chart: flotilla, says: pass --hub-id yourself, values: {externalHub: {kubeconfigSecret: hub}, hubId: a}}
  - {chart: flotilla, says: must be less than certificates.days, values: {certificates: {days: 30}}}
  - {chart: flotilla-agent, says: set clusterName, values: {}}
  - {chart: flotilla-agent, says: clusterName, values: {clusterName: Edge_1}}
