{{- with .Values.etcd.snapshots.claim }}
{{- $values := $.Values.etcd }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "flotilla.metadata" (list $ "snapshot") | nindent 2 }}
spec:
  schedule: {{ quote $values.snapshots.schedule }}
  concurrencyPolicy: Forbid
  # Pruning could remove the snapshot that etcd's pods still read when they start.
  suspend: {{ not (empty $values.restore) }}
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
      template:
        metadata:
          {{- include "flotilla.podMetadata" (list $ "snapshot" $values) | nindent 10 }}
        spec:
          restartPolicy: Never
          {{- /* Not etcd's affinity, which may well keep pods off the members' nodes. */}}
          {{- include "flotilla.podSettings" (list $ "snapshot" (pick $values "nodeSelector" "tolerations")) | nindent 10 }}
          initContainers:
            - name: save
              image: {{ quote $values.image }}
              command:
                - etcdctl
                - --endpoints=https://{{ include "flotilla.etcdHost" $ }}:2379
                - --cacert=/etc/flotilla/etcd-ca.crt
                - --cert=/etc/flotilla/etcd-client.crt
                - --key=/etc/flotilla/etcd-client.key
                - --dial-timeout=30s
                - snapshot
                - save
                - /snapshots/.$(POD_NAME)
              env:
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
              volumeMounts:
                - {name: snapshots, mountPath: /snapshots}
                - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
              {{- include "flotilla.taskSettings" $ | nindent 14 }}
          containers:
            # Old snapshots go only once a new one is whole.
            - name: rotate
              image: {{ quote $values.snapshots.image }}
              workingDir: /snapshots
              command:
                - sh
                - -euc
                - |
                  hub=$1 keep=$2
                  mv ".$POD_NAME" "$hub-$(date -u +%Y%m%dT%H%M%SZ).db"
                  find . -maxdepth 1 -name ".$hub-snapshot-*" -mmin +60 -exec rm {} +
                  set -- "$hub"-????????T??????Z.db
                  while [ $# -gt "$keep" ]; do
                    rm "$1"
                    shift
                  done
                  printf '%s\n' "$@"
                - sh
                - {{ include "flotilla.name" $ | quote }}
                - {{ int $values.snapshots.keep | quote }}
              env:
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
              volumeMounts:
                - {name: snapshots, mountPath: /snapshots}
              {{- include "flotilla.taskSettings" $ | nindent 14 }}
          volumes:
            - name: snapshots
              persistentVolumeClaim:
                claimName: {{ quote . }}
            - name: credentials
              projected:
                defaultMode: {{ 0440 }}
                sources:
                  {{- include "flotilla.certificateFiles" (list $ "etcd-ca.crt" "etcd-client.crt" "etcd-client.key") | nindent 18 }}
{{- end }}
