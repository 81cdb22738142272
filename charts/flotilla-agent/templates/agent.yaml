apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "agent.selector" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "agent.name" . }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "agent.selector" . | nindent 20 }}
        {{- end }}
      containers:
        - name: agent
          image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - flotilla
            - agent
            - --cluster-name={{ required "set clusterName to the name that was given to `flotilla join --mode pull`" .Values.clusterName }}
            - --kubeconfig=/etc/flotilla/kubeconfig
            - --listen=:8080
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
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
            - {name: hub, mountPath: /etc/flotilla, readOnly: true}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      volumes:
        - name: hub
          secret:
            secretName: {{ quote .Values.hubKubeconfigSecret }}
            defaultMode: {{ 0440 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "agent.selector" . | nindent 6 }}
