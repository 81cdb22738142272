{{- if include "flotilla.hasHub" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flotilla.metadata" (list . "config") | nindent 2 }}
data:
  # A new hub has no RBAC binding for its administrator, whose certificate cannot name a group.
  admin-policy.jsonl: |
    {"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"user": "system:flotilla-admin", "apiGroup": "*", "resource": "*", "namespace": "*", "nonResourcePath": "*"}}
  {{- range list "admin" "controller" "controller-manager" }}
  {{ . }}.kubeconfig: |
    apiVersion: v1
    kind: Config
    clusters:
      - name: hub
        cluster:
          server: {{ include "flotilla.hubUrl" $ }}
          certificate-authority: ca.crt
    users:
      - name: {{ . }}
        user:
          client-certificate: {{ . }}.crt
          client-key: {{ . }}.key
    contexts:
      - name: hub
        context: {cluster: hub, user: {{ . }}}
    current-context: hub
  {{- end }}
{{- end }}
