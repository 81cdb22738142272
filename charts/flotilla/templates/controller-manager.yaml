{{- if include "flotilla.hasHub" . }}
{{- $values := .Values.controllerManager }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flotilla.metadata" (list . "controller-manager") | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  selector:
    matchLabels:
      {{- include "flotilla.selector" (list . "controller-manager") | nindent 6 }}
  template:
    metadata:
      {{- include "flotilla.podMetadata" (list . "controller-manager" $values) | nindent 6 }}
    spec:
      {{- include "flotilla.podSettings" (list . "controller-manager" $values) | nindent 6 }}
      containers:
        - name: kube-controller-manager
          image: {{ quote $values.image }}
          command:
            - kube-controller-manager
            # With a workload controller, the pods of every template would be created in the hub.
            - --controllers=clusterrole-aggregation,garbagecollector,namespace,serviceaccount-token,ttl-after-finished
            - --kubeconfig=/etc/flotilla/kubeconfig
            - --use-service-account-credentials=true
            - --root-ca-file=/etc/flotilla/ca.crt
            - --service-account-private-key-file=/etc/flotilla/service-account.key
            - --bind-address=0.0.0.0
            - --secure-port=10257
            - --profiling=false
            - --kube-api-qps=100
            - --kube-api-burst=200
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10257}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
            failureThreshold: 8
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 5
          volumeMounts:
            - {name: credentials, mountPath: /etc/flotilla, readOnly: true}
          {{- include "flotilla.containerSettings" $values | nindent 10 }}
      volumes:
        - name: credentials
          {{- include "flotilla.kubeconfigVolume" (list . "controller-manager") | nindent 10 }}
              - secret:
                  name: {{ include "flotilla.name" . }}-keys
                  items:
                    - {key: service-account.key, path: service-account.key}
---
{{ include "flotilla.disruptionBudget" (list . "controller-manager") }}
{{- end }}
