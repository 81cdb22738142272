{{- if include "flotilla.hasHub" . }}
{{- $values := .Values.apiServer }}
{{- $name := include "flotilla.name" . }}
{{- $external := .Values.etcd.external }}
{{- $endpoints := $external.endpoints }}
{{- if not $endpoints }}
{{- range include "flotilla.etcdMembers" . | splitList " " }}
{{- $endpoints = append $endpoints (printf "https://%s.%s:2379" . (include "flotilla.etcdHost" $)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "flotilla.metadata" (list . "apiserver") | nindent 2 }}
  {{- with $values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $values.service.type }}
  {{- with $values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "flotilla.selector" (list . "apiserver") | nindent 4 }}
  ports:
    - name: https
      port: {{ int $values.service.port }}
      targetPort: https
      {{- with $values.service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flotilla.metadata" (list . "apiserver") | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  selector:
    matchLabels:
      {{- include "flotilla.selector" (list . "apiserver") | nindent 6 }}
  template:
    metadata:
      {{- include "flotilla.podMetadata" (list . "apiserver" $values) | nindent 6 }}
    spec:
      {{- include "flotilla.podSettings" (list . "apiserver" $values) | nindent 6 }}
      containers:
        - name: kube-apiserver
          image: {{ quote $values.image }}
          command:
            - kube-apiserver
            - --bind-address=0.0.0.0
            - --secure-port=6443
            - --advertise-address=$(POD_IP)
            # No pod runs in the hub, so nothing uses its `kubernetes` Service.
            - --endpoint-reconciler-type=none
            - --service-cluster-ip-range=10.96.0.0/12
            - --tls-cert-file=/etc/flotilla/apiserver.crt
            - --tls-private-key-file=/etc/flotilla/apiserver.key
            - --client-ca-file=/etc/flotilla/ca.crt
            - --authorization-mode=RBAC,ABAC
            - --authorization-policy-file=/etc/flotilla/admin-policy.jsonl
            - --service-account-issuer=https://kubernetes.default.svc
            - --service-account-key-file=/etc/flotilla/service-account.key
            - --service-account-signing-key-file=/etc/flotilla/service-account.key
            - --encryption-provider-config=/etc/flotilla/encryption.yaml
            - {{ print "--etcd-servers=" (join "," $endpoints) | quote }}
            {{- if $external.endpoints }}
            - {{ print "--etcd-prefix=" $external.prefix | quote }}
            {{- end }}
            - --etcd-cafile=/etc/flotilla/etcd-ca.crt
            - --etcd-certfile=/etc/flotilla/etcd-client.crt
            - --etcd-keyfile=/etc/flotilla/etcd-client.key
            - --disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,PersistentVolumeClaimResize
            # Templates only: each member decides whether such a pod may run.
            - --allow-privileged=true
            - --profiling=false
            - --shutdown-delay-duration=5s
            - --shutdown-watch-termination-grace-period=5s
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: https, containerPort: 6443}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- /* The image's binary has this as a file capability, and cannot be started without it. */}}
          {{- include "flotilla.containerSettings" (dict "resources" $values.resources "capabilities" (list "NET_BIND_SERVICE")) | nindent 10 }}
      volumes:
        - name: credentials
          projected:
            defaultMode: {{ 0440 }}
            sources:
              {{- include "flotilla.certificateFiles" (list . "ca.crt" "apiserver.crt" "apiserver.key") | nindent 14 }}
              {{- if $external.endpoints }}
              - secret:
                  name: {{ quote $external.secret }}
                  items:
                    - {key: ca.crt, path: etcd-ca.crt}
                    - {key: tls.crt, path: etcd-client.crt}
                    - {key: tls.key, path: etcd-client.key}
              {{- else }}
              {{- include "flotilla.certificateFiles" (list . "etcd-ca.crt" "etcd-client.crt" "etcd-client.key") | nindent 14 }}
              {{- end }}
              - secret:
                  name: {{ $name }}-keys
                  items:
                    - {key: encryption.yaml, path: encryption.yaml}
                    - {key: service-account.key, path: service-account.key}
              - configMap:
                  name: {{ $name }}-config
                  items:
                    - {key: admin-policy.jsonl, path: admin-policy.jsonl}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
{{ include "flotilla.disruptionBudget" (list . "apiserver") }}
{{- end }}
