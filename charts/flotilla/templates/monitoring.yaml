{{- if .Values.monitoring.enabled }}
{{- $name := include "flotilla.name" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "flotilla.monitoringMetadata" (list . "controller") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "flotilla.selector" (list . "controller") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "flotilla.monitoringMetadata" (list . "controller") | nindent 2 }}
spec:
  groups:
    {{- $job := printf "job=\"%s/%s-controller\"" .Release.Namespace $name }}
    {{- (.Files.Get "alerts.yaml" | replace "job=\"flotilla\"" $job | fromYaml).groups | toYaml | nindent 4 }}
    {{- if .Values.etcd.snapshots.claim }}
    {{- $cronJob := printf "{namespace=%q, cronjob=\"%s-snapshot\"}" .Release.Namespace $name }}
    - name: flotilla-snapshots
      rules:
        - alert: FlotillaSnapshotsFailing
          # From kube-state-metrics. It holds for any schedule, and before the first success.
          expr: >-
            kube_cronjob_status_last_schedule_time{{ $cronJob }}
            unless kube_cronjob_status_last_successful_time{{ $cronJob }}
            >= kube_cronjob_status_last_schedule_time{{ $cronJob }}
          for: 45m
          labels: {severity: warning}
          annotations:
            summary: The last snapshot of the hub has not succeeded
            description: Read the logs of the Jobs of CronJob {{ $name }}-snapshot.
    {{- end }}
{{- end }}
