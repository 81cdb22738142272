{{- if include "flotilla.hasEtcd" . }}
{{- $values := .Values.etcd }}
{{- $host := include "flotilla.etcdHost" . }}
{{- $peers := list }}
{{- range include "flotilla.etcdMembers" . | splitList " " }}
{{- $peers = append $peers (printf "%s=https://%s.%s:2380" . . $host) }}
{{- end }}
{{- $membership := list
  "--name=$(POD_NAME)"
  (printf "--initial-advertise-peer-urls=https://$(POD_NAME).%s:2380" $host)
  (print "--initial-cluster=" (join "," $peers)) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "flotilla.metadata" (list . "etcd") | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "flotilla.selector" (list . "etcd") | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "flotilla.metadata" (list . "etcd") | nindent 2 }}
  {{- with $values.restore }}
  annotations:
    flotilla.dev/restore: {{ quote . }}
  {{- end }}
spec:
  serviceName: {{ include "flotilla.name" . }}-etcd
  replicas: {{ int $values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "flotilla.selector" (list . "etcd") | nindent 6 }}
  template:
    metadata:
      {{- include "flotilla.podMetadata" (list . "etcd" $values) | nindent 6 }}
    spec:
      {{- include "flotilla.podSettings" (list . "etcd" $values) | nindent 6 }}
      {{- if $values.restore }}
      # The snapshot is unpacked beside the data and renamed, so these can run any number of times.
      initContainers:
        - name: clear
          image: {{ quote $values.snapshots.image }}
          command: [rm, -rf, /var/lib/etcd/unpacked]
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
          {{- include "flotilla.taskSettings" . | nindent 10 }}
        - name: unpack
          image: {{ quote $values.image }}
          command:
            - etcdutl
            - snapshot
            - restore
            - /snapshots/{{ $values.restore }}
            - --data-dir=/var/lib/etcd/unpacked
            # So that no client takes a version that it saw before the restore for a current one.
            - --bump-revision=1000000000
            - --mark-compacted
            {{- toYaml $membership | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: snapshots, mountPath: /snapshots, readOnly: true}
          {{- include "flotilla.taskSettings" . | nindent 10 }}
        - name: restore
          image: {{ quote $values.snapshots.image }}
          workingDir: /var/lib/etcd
          command:
            - sh
            - -euc
            - |
              if [ ! -e data ]; then
                echo "$1" > restored-from
                mv unpacked data
                echo "restored $1"
                exit
              fi
              rm -rf unpacked
              if ! grep -qsxF -e "$1" restored-from; then
                echo "this volume holds other data than $1: delete its claim, or unset etcd.restore" >&2
                exit 1
              fi
              echo "$1 was restored before; the data stays as it is"
            - sh
            - {{ quote $values.restore }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
          {{- include "flotilla.taskSettings" . | nindent 10 }}
      {{- end }}
      containers:
        - name: etcd
          image: {{ quote $values.image }}
          command:
            - etcd
            - --data-dir=/var/lib/etcd/data
            {{- toYaml $membership | nindent 12 }}
            - --advertise-client-urls=https://$(POD_NAME).{{ $host }}:2379
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --snapshot-count=10000
            {{- range list "--" "--peer-" }}
            - {{ . }}client-cert-auth
            - {{ . }}trusted-ca-file=/etc/flotilla/etcd-ca.crt
            - {{ . }}cert-file=/etc/flotilla/etcd.crt
            - {{ . }}key-file=/etc/flotilla/etcd.key
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # Restarting a member helps neither a lost quorum nor a full database.
          startupProbe:
            httpGet: {port: metrics, path: "/health?serializable=true&exclude=NOSPACE"}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {port: metrics, path: "/health?serializable=true&exclude=NOSPACE"}
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {port: metrics, path: "/health?exclude=NOSPACE"}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
          {{- include "flotilla.containerSettings" $values | nindent 10 }}
      volumes:
        - name: credentials
          projected:
            defaultMode: {{ 0440 }}
            sources:
              {{- include "flotilla.certificateFiles" (list . "etcd-ca.crt" "etcd.crt" "etcd.key") | nindent 14 }}
        {{- if $values.restore }}
        - name: snapshots
          persistentVolumeClaim:
            claimName: {{ quote $values.snapshots.claim }}
            readOnly: true
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
        annotations:
          # Claim templates are immutable, so this makes Kubernetes refuse a change of etcd.replicas.
          flotilla.dev/etcd-members: {{ int $values.replicas | quote }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $values.storage.size }}
---
{{ include "flotilla.disruptionBudget" (list . "etcd") }}
{{- end }}
