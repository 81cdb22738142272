{{- if .Values.monitoring.enabled }}
{{- $metadata := include "agent.metadata" . | fromYaml }}
{{- $_ := merge $metadata.labels .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "agent.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
