{{/* What the pods have in common. */}}

{{/* A pod template's metadata. Takes (list $ COMPONENT VALUES). */}}
{{- define "flotilla.podMetadata" -}}
{{- $ := first . -}}
{{- $values := last . -}}
{{- $annotations := dict -}}
{{- if include "flotilla.hasHub" $ -}}
{{- /* Not every program reads its certificates again, so new ones restart the pods. */ -}}
{{- $_ := set $annotations "flotilla.dev/certificates" (include "flotilla.certificates.version" $) -}}
{{- end -}}
labels:
  {{- merge (include "flotilla.selector" (initial .) | fromYaml) (default dict $values.podLabels) | toYaml | nindent 2 }}
{{- with merge $annotations (default dict $values.podAnnotations) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* A pod's spec but for its containers and volumes. Takes (list $ COMPONENT VALUES). */}}
{{- define "flotilla.podSettings" -}}
{{- $ := first . -}}
{{- $values := last . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with pick $values "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
affinity:
  {{- if $values.affinity }}
  {{- toYaml $values.affinity | nindent 2 }}
  {{- else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "flotilla.selector" (initial .) | nindent 14 }}
  {{- end }}
{{- end -}}

{{/* A container's confinement and resources. Takes a dict of resources and, if any, capabilities. */}}
{{- define "flotilla.containerSettings" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with .capabilities }}
    add: {{ toJson . }}
    {{- end }}
resources:
  {{- toYaml .resources | nindent 2 }}
{{- end -}}

{{/* The same for a container that runs briefly. */}}
{{- define "flotilla.taskSettings" -}}
{{- include "flotilla.containerSettings" (dict "resources" (dict "requests" (dict "cpu" "10m" "memory" "64Mi"))) -}}
{{- end -}}

{{/* A projected volume's source, with only some of the certificates. Takes (list $ KEY...). */}}
{{- define "flotilla.certificateFiles" -}}
- secret:
    name: {{ include "flotilla.name" (first .) }}-certificates
    items:
      {{- range rest . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end -}}

{{/* A volume's source, with a kubeconfig for the hub. Takes (list $ IDENTITY). */}}
{{- define "flotilla.kubeconfigVolume" -}}
{{- $ := first . -}}
{{- $identity := last . -}}
projected:
  defaultMode: {{ 0440 }}
  sources:
    - configMap:
        name: {{ include "flotilla.name" $ }}-config
        items:
          - {key: {{ $identity }}.kubeconfig, path: kubeconfig}
    {{- include "flotilla.certificateFiles" (list $ "ca.crt" (print $identity ".crt") (print $identity ".key")) | nindent 4 }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "flotilla.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "flotilla.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "flotilla.selector" . | nindent 6 }}
{{- end -}}
