{{/* Names, labels and addresses. */}}

{{/* At most 40 characters, which leaves room for every suffix that the chart and Kubernetes add. */}}
{{- define "flotilla.name" -}}
{{- $name := ternary .Release.Name (printf "%s-flotilla" .Release.Name) (contains "flotilla" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 40 -}}
{{- printf "%s-%s" (trunc 33 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/* This and the next two take (list $ COMPONENT). */}}
{{- define "flotilla.selector" -}}
app.kubernetes.io/name: flotilla
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "flotilla.labels" -}}
{{- $ := first . -}}
{{ include "flotilla.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end -}}

{{- define "flotilla.metadata" -}}
{{- $ := first . -}}
name: {{ include "flotilla.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "flotilla.labels" . | nindent 2 }}
{{- end -}}

{{/* Not empty if the chart runs the hub. */}}
{{- define "flotilla.hasHub" -}}
{{- if not .Values.externalHub.kubeconfigSecret }}true{{ end -}}
{{- end -}}

{{/* Not empty if the chart runs etcd. */}}
{{- define "flotilla.hasEtcd" -}}
{{- if not (or .Values.externalHub.kubeconfigSecret .Values.etcd.external.endpoints) }}true{{ end -}}
{{- end -}}

{{- define "flotilla.hubHost" -}}
{{ include "flotilla.name" . }}-apiserver.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "flotilla.hubUrl" -}}
https://{{ include "flotilla.hubHost" . }}:{{ int .Values.apiServer.service.port }}
{{- end -}}

{{/* A member's host is its pod's name, a dot, and this. */}}
{{- define "flotilla.etcdHost" -}}
{{ include "flotilla.name" . }}-etcd.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* The names of etcd's pods, separated by spaces. */}}
{{- define "flotilla.etcdMembers" -}}
{{- range $index := until (int .Values.etcd.replicas) }}{{ if $index }} {{ end }}{{ include "flotilla.name" $ }}-etcd-{{ $index }}{{ end -}}
{{- end -}}

{{/* Metadata for the Prometheus operator's objects. Takes (list $ COMPONENT). */}}
{{- define "flotilla.monitoringMetadata" -}}
{{- $metadata := include "flotilla.metadata" . | fromYaml -}}
{{- $_ := merge $metadata.labels (first .).Values.monitoring.labels -}}
{{- toYaml $metadata -}}
{{- end -}}
