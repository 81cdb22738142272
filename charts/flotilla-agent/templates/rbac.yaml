apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "agent.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # A binding's role cannot change, so another role gets another binding.
  name: {{ printf "%s:%s:%s" .Release.Namespace (include "agent.name" .) .Values.clusterRole | quote }}
  labels:
    {{- include "agent.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote .Values.clusterRole }}
subjects:
  - kind: ServiceAccount
    name: {{ include "agent.name" . }}
    namespace: {{ quote .Release.Namespace }}
