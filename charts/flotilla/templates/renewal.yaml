{{- /* Makes the Secrets in the cluster, for a rendering that cannot see which of them exist. */ -}}
{{- if eq (include "flotilla.certificates.maker" .) "job" }}
{{- $name := include "flotilla.name" . }}
{{- $deployments := list (print $name "-apiserver") (print $name "-controller-manager") (print $name "-controller") }}
{{- $spec := dict
  "namespace" .Release.Namespace
  "name" $name
  "labels" (omit (include "flotilla.labels" (list . "renewal") | fromYaml) "app.kubernetes.io/component")
  "wanted" (include "flotilla.certificates.wanted" .)
  "days" (int .Values.certificates.days)
  "renewBeforeDays" (int .Values.certificates.renewBeforeDays)
  "generation" (int .Values.certificates.generation)
  "servers" (include "flotilla.servers" . | fromJson)
  "restores" (not (empty .Values.etcd.restore))
  "deployments" $deployments }}
{{- $pod := include "flotilla.podSettings" (list . "renewal" (pick .Values.controller "nodeSelector" "tolerations")) | fromYaml }}
{{- $container := dict
  "name" "certificates"
  "image" (printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag))
  "imagePullPolicy" .Values.image.pullPolicy
  "command" (list "flotilla" "certificates" (print "--spec=" (toJson $spec))) }}
{{- $_ := set $pod "containers" (list (merge $container (include "flotilla.taskSettings" . | fromYaml))) }}
{{- $_ := set $pod "automountServiceAccountToken" true }}
{{- $_ := set $pod "serviceAccountName" (print $name "-renewal") }}
{{- $_ := set $pod "restartPolicy" "Never" }}
{{- $template := dict "metadata" (dict "labels" (include "flotilla.selector" (list . "renewal") | fromYaml)) "spec" $pod }}
{{- $job := dict "backoffLimit" 3 "ttlSecondsAfterFinished" 3600 "template" $template }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "flotilla.metadata" (list . "renewal") | nindent 2 }}
  annotations: {{ toJson $first }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "flotilla.metadata" (list . "renewal") | nindent 2 }}
  annotations: {{ toJson $first }}
rules:
  # A creation cannot be granted by name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-keys, {{ $name }}-ca, {{ $name }}-certificates, {{ $name }}-admin-kubeconfig]
    verbs: [get, patch]
  - {apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: [data-{{ $name }}-etcd-0], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: {{ toJson $deployments }}, verbs: [get, patch]}
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [{{ $name }}-etcd], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "flotilla.metadata" (list . "renewal") | nindent 2 }}
  annotations: {{ toJson $first }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-renewal}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $name }}-renewal}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, and not every tool deletes a hook before it applies it. */}}
  name: {{ $name }}-renewal-{{ toJson $job | sha256sum | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "flotilla.labels" (list . "renewal") | nindent 4 }}
  annotations: {{ toJson $hook }}
spec:
  {{- toYaml $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "flotilla.metadata" (list . "renewal") | nindent 2 }}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- toYaml $job | nindent 6 }}
{{- end }}
