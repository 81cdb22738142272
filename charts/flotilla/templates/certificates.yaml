{{- /* All that differs from one rendering to the next, so that it can be applied apart from the rest. */ -}}
{{- if eq (include "flotilla.certificates.maker" .) "chart" }}
{{- /* Argo CD takes what has the release's label for its own, and would prune it. */}}
{{- $unpruned := dict "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- include "flotilla.certificates.load" . }}
{{- $name := include "flotilla.name" . }}
{{- $keys := lookup "v1" "Secret" .Release.Namespace (print $name "-keys") }}
{{- if and (not $keys) (or .Values.etcd.restore (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-etcd-0" $name))) }}
{{- fail (printf "Secret %s-keys is missing, and no new key can decrypt the hub's data: apply it from your backup. To start an empty hub, delete the claims data-%s-etcd-* and leave etcd.restore empty" $name $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (list . "keys") | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/resource-policy" "keep") $unpruned | toYaml | nindent 4 }}
# No new key could read the hub's data.
immutable: true
data:
  {{- if $keys }}
  {{- toYaml $keys.data | nindent 2 }}
  {{- else }}
  encryption.yaml: {{ include "flotilla.newEncryption" . | b64enc }}
  service-account.key: {{ genPrivateKey "ecdsa" | b64enc }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (list . "ca") | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/resource-policy" "keep") $unpruned .authorities.annotations | toYaml | nindent 4 }}
immutable: true
data:
  {{- toYaml .authorities.data | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (list . "certificates") | nindent 2 }}
  annotations:
    {{- merge dict $unpruned .certificates.annotations | toYaml | nindent 4 }}
data:
  {{- toYaml .certificates.data | nindent 2 }}
---
{{- $files := .certificates.data }}
{{- $servers := include "flotilla.servers" . | fromJson }}
{{- $clusters := list }}
{{- $contexts := list }}
{{- range $route, $server := $servers }}
{{- $context := print $name "-" $route }}
{{- $clusters = append $clusters (dict "name" $context "cluster" (dict "server" $server "certificate-authority-data" (get $files "ca.crt"))) }}
{{- $contexts = append $contexts (dict "name" $context "context" (dict "cluster" $context "user" (print $name "-admin"))) }}
{{- end }}
{{- $user := dict "client-certificate-data" (get $files "admin.crt") "client-key-data" (get $files "admin.key") }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "flotilla.metadata" (list . "admin-kubeconfig") | nindent 2 }}
  annotations:
    {{- toYaml $unpruned | nindent 4 }}
data:
  kubeconfig: {{ dict
    "apiVersion" "v1"
    "kind" "Config"
    "clusters" $clusters
    "contexts" $contexts
    "users" (list (dict "name" (print $name "-admin") "user" $user))
    "current-context" (print $name "-" (ternary "port-forward" "external" (empty .Values.apiServer.url)))
    | toYaml | printf "%s\n" | b64enc }}
{{- if .Values.monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "flotilla.monitoringMetadata" (list . "certificates") | nindent 2 }}
spec:
  groups:
    - name: flotilla-certificates
      rules:
        {{- range $secret, $annotations := dict "certificates" .certificates.annotations "ca" .authorities.annotations }}
        {{- with get $annotations "flotilla.dev/expires" }}
        {{- range $severity, $days := dict "warning" 30 "critical" 7 }}
        - alert: FlotillaCertificatesExpiring
          expr: vector({{ get $annotations "flotilla.dev/expires" }}) - time() < {{ $days }} * 86400
          labels:
            severity: {{ $severity }}
            namespace: {{ $.Release.Namespace | quote }}
            secret: {{ $name }}-{{ $secret }}
          annotations:
            summary: The certificates in Secret {{ $name }}-{{ $secret }} expire within {{ $days }} days
            description: The hub stops working when they do. Flotilla's docs/guides/certificates.md says how to renew them.
        {{- end }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
