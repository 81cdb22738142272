{{/* Names and labels. */}}

{{- define "agent.name" -}}
{{- ternary .Release.Name (printf "%s-flotilla-agent" .Release.Name) (contains "flotilla-agent" .Release.Name) | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "agent.selector" -}}
app.kubernetes.io/name: flotilla-agent
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/component: agent
{{- end -}}

{{- define "agent.labels" -}}
{{ include "agent.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "agent.metadata" -}}
name: {{ include "agent.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "agent.labels" . | nindent 2 }}
{{- end -}}
