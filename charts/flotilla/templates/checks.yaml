{{- /* Refuses what the schema cannot: values that contradict each other, or what is installed. */ -}}
{{- $etcd := .Values.etcd }}
{{- if and .Values.externalHub.adminKubeconfigSecret (not .Values.externalHub.kubeconfigSecret) }}
{{- fail "externalHub.adminKubeconfigSecret is only for `flotilla init`: set externalHub.kubeconfigSecret as well" }}
{{- end }}
{{- if and .Values.externalHub.kubeconfigSecret $etcd.external.endpoints }}
{{- fail "an external hub has its own etcd: set externalHub or etcd.external, not both" }}
{{- end }}
{{- if and .Values.hubId .Values.externalHub.kubeconfigSecret (not .Values.externalHub.adminKubeconfigSecret) }}
{{- fail "hubId is for `flotilla init`, which the chart runs only with externalHub.adminKubeconfigSecret: set that, or pass --hub-id yourself" }}
{{- end }}
{{- if ne (empty $etcd.external.endpoints) (empty $etcd.external.secret) }}
{{- fail "an external etcd needs both etcd.external.endpoints and etcd.external.secret" }}
{{- end }}
{{- if and $etcd.snapshots.claim (not (include "flotilla.hasEtcd" .)) }}
{{- fail "etcd.snapshots covers only the chart's own etcd: leave etcd.snapshots.claim empty, and back up the external one where it runs" }}
{{- end }}
{{- if and $etcd.restore (not $etcd.snapshots.claim) }}
{{- fail "etcd.restore names a file in etcd.snapshots.claim: set that as well" }}
{{- end }}
{{- if and .Values.apiServer.service.nodePort (eq .Values.apiServer.service.type "ClusterIP") }}
{{- fail "apiServer.service.nodePort needs apiServer.service.type NodePort or LoadBalancer" }}
{{- end }}
{{- if and .Values.apiServer.service.loadBalancerSourceRanges (ne .Values.apiServer.service.type "LoadBalancer") }}
{{- fail "apiServer.service.loadBalancerSourceRanges needs apiServer.service.type LoadBalancer" }}
{{- end }}
{{- if ge (int .Values.certificates.renewBeforeDays) (int .Values.certificates.days) }}
{{- fail "certificates.renewBeforeDays must be less than certificates.days, or every upgrade would renew them" }}
{{- end }}

{{- if include "flotilla.hasEtcd" . }}
{{- $set := print (include "flotilla.name" .) "-etcd" }}
{{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-0" $set) }}
{{- $wanted := toString (int $etcd.replicas) }}
{{- $members := dig "metadata" "annotations" "flotilla.dev/etcd-members" $wanted . }}
{{- if ne $members $wanted }}
{{- fail (printf "etcd.replicas is %s, but the volumes belong to an etcd of %s, and new members would form a second, empty one: set it back, or restore a snapshot as docs/guides/backup.md says" $wanted $members) }}
{{- end }}
{{- $restored := lookup "apps/v1" "StatefulSet" $.Release.Namespace $set | dig "metadata" "annotations" "flotilla.dev/restore" "" }}
{{- if and $etcd.restore (ne $etcd.restore $restored) }}
{{- fail (printf "etcd.restore fills only new volumes, and data-%s-0 exists: stop the hub and delete its claims first, as docs/guides/backup.md says" $set) }}
{{- end }}
{{- end }}
{{- end }}
