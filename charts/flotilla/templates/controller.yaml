{{- $values := .Values.controller }}
{{- $external := .Values.externalHub }}
{{- $image := printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) }}
{{- $runsInit := or (include "flotilla.hasHub" .) $external.adminKubeconfigSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flotilla.metadata" (list . "controller") | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  selector:
    matchLabels:
      {{- include "flotilla.selector" (list . "controller") | nindent 6 }}
  template:
    metadata:
      {{- include "flotilla.podMetadata" (list . "controller" $values) | nindent 6 }}
    spec:
      {{- include "flotilla.podSettings" (list . "controller" $values) | nindent 6 }}
      {{- if $runsInit }}
      # So no controller starts before the CRDs and the role of its version. Only this container
      # holds an administrator's credentials.
      initContainers:
        - name: init
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - flotilla
            - init
            - --kubeconfig=/etc/flotilla/kubeconfig
            {{- with .Values.hubId }}
            - --hub-id={{ . }}
            {{- end }}
          volumeMounts:
            - {name: admin, mountPath: /etc/flotilla, readOnly: true}
          {{- include "flotilla.containerSettings" $values | nindent 10 }}
      {{- end }}
      containers:
        - name: controller
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - flotilla
            - controller
            - --kubeconfig=/etc/flotilla/kubeconfig
            - --listen=:8080
            - --log-level={{ $values.logLevel }}
            - --log-format={{ $values.logFormat }}
            {{- if .Values.etcd.restore }}
            - --paused
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {port: http, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {port: http, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
          {{- include "flotilla.containerSettings" $values | nindent 10 }}
      volumes:
        {{- if include "flotilla.hasHub" . }}
        - name: credentials
          {{- include "flotilla.kubeconfigVolume" (list . "controller") | nindent 10 }}
        - name: admin
          {{- include "flotilla.kubeconfigVolume" (list . "admin") | nindent 10 }}
        {{- else }}
        {{- range $volume, $secret := dict "credentials" $external.kubeconfigSecret "admin" $external.adminKubeconfigSecret }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $secret }}
            defaultMode: {{ 0440 }}
        {{- end }}
        {{- end }}
        {{- end }}
---
{{ include "flotilla.disruptionBudget" (list . "controller") }}
