{{/*
The hub's keys and certificates: read back from the cluster where they exist, and otherwise made.
Helm cannot parse a certificate, so annotations record when each expires and what it was made for.
*/}}

{{/*
Who makes the Secrets: "chart", or "job" where the chart is rendered without a cluster, as by Argo CD,
and could not tell a missing Secret from one that it cannot see. Empty if the user does.
*/}}
{{- define "flotilla.certificates.maker" -}}
{{- if and (include "flotilla.hasHub" .) .Values.certificates.generate -}}
  {{- if not (hasKey . "seesCluster") -}}
    {{- /* A cluster answers with a list, even an empty one. */ -}}
    {{- $_ := set . "seesCluster" (not (empty (lookup "v1" "Secret" .Release.Namespace ""))) -}}
  {{- end -}}
  {{- ternary "chart" "job" .seesCluster -}}
{{- end -}}
{{- end -}}

{{/* The hub's addresses in the administrator's kubeconfig, by route, as JSON. */}}
{{- define "flotilla.servers" -}}
{{- $servers := dict "in-cluster" (include "flotilla.hubUrl" .) "port-forward" "https://127.0.0.1:6443" -}}
{{- with .Values.apiServer.url -}}
  {{- $_ := set $servers "external" . -}}
{{- end -}}
{{- toJson $servers -}}
{{- end -}}

{{/* Sets .authorities to the data and annotations of the Secret with both CAs. */}}
{{- define "flotilla.authorities.load" -}}
{{- $found := lookup "v1" "Secret" .Release.Namespace (print (include "flotilla.name" .) "-ca") -}}
{{- if $found -}}
  {{- $_ := set . "authorities" (dict "data" $found.data "annotations" (pick (default dict $found.metadata.annotations) "flotilla.dev/expires")) -}}
{{- else -}}
  {{- $days := 3650 -}}
  {{- $data := dict -}}
  {{- /* etcd trusts whatever its CA has signed, so it has one of its own. */ -}}
  {{- range list "ca" "etcd-ca" -}}
    {{- $ca := genCAWithKey (print "flotilla-" .) $days (genPrivateKey "ecdsa") -}}
    {{- $_ := set $data (print . ".crt") (b64enc $ca.Cert) -}}
    {{- $_ := set $data (print . ".key") (b64enc $ca.Key) -}}
  {{- end -}}
  {{- $expires := add (unixEpoch now) (mul $days 86400) -}}
  {{- $_ := set . "authorities" (dict "data" $data "annotations" (dict "flotilla.dev/expires" (toString $expires))) -}}
{{- end -}}
{{- end -}}

{{/* The certificates to issue, as JSON. Helm can give them a common name, but no group. */}}
{{- define "flotilla.certificates.wanted" -}}
{{- $service := print (include "flotilla.name" .) "-apiserver" -}}
{{- $hubHost := include "flotilla.hubHost" . -}}
{{- $hub := list "localhost" "127.0.0.1" $service (trimSuffix ".svc" $hubHost) $hubHost (print $hubHost ".cluster.local") -}}
{{- with .Values.apiServer.url -}}
  {{- $hub = append $hub (urlParse .).hostname -}}
{{- end -}}
{{- $etcdHost := include "flotilla.etcdHost" . -}}
{{- $etcd := list "localhost" "127.0.0.1" $etcdHost -}}
{{- range include "flotilla.etcdMembers" . | splitList " " -}}
  {{- $etcd = append $etcd (print . "." $etcdHost) -}}
{{- end -}}
{{- dict
  "apiserver" (dict "ca" "ca" "name" "kube-apiserver" "hosts" (concat $hub .Values.apiServer.extraNames | uniq))
  "admin" (dict "ca" "ca" "name" "system:flotilla-admin")
  "controller" (dict "ca" "ca" "name" "system:flotilla-controller")
  "controller-manager" (dict "ca" "ca" "name" "system:kube-controller-manager")
  "etcd" (dict "ca" "etcd-ca" "name" "etcd" "hosts" $etcd)
  "etcd-client" (dict "ca" "etcd-ca" "name" "etcd-client")
  | toJson -}}
{{- end -}}

{{/* Sets .certificates to the data and annotations of their Secret, once for all templates. */}}
{{- define "flotilla.certificates.load" -}}
{{- if not (hasKey . "certificates") -}}
  {{- include "flotilla.authorities.load" . -}}
  {{- $cas := .authorities.data -}}
  {{- $settings := .Values.certificates -}}
  {{- $wanted := include "flotilla.certificates.wanted" . -}}
  {{- $data := pick $cas "ca.crt" "etcd-ca.crt" -}}
  {{- $inputs := list $wanted $data (int $settings.days) (int $settings.generation) | toJson | sha256sum -}}
  {{- $found := lookup "v1" "Secret" .Release.Namespace (print (include "flotilla.name" .) "-certificates") -}}
  {{- $annotations := pick (dig "metadata" "annotations" dict $found) "flotilla.dev/inputs" "flotilla.dev/expires" -}}
  {{- $secondsLeft := sub (get $annotations "flotilla.dev/expires") (unixEpoch now) -}}
  {{- if and (eq (get $annotations "flotilla.dev/inputs") $inputs) (gt $secondsLeft (mul $settings.renewBeforeDays 86400)) -}}
    {{- $data = $found.data -}}
  {{- else -}}
    {{- range $file, $subject := fromJson $wanted -}}
      {{- $addresses := list -}}
      {{- $names := list -}}
      {{- range $subject.hosts -}}
        {{- if regexMatch "^[0-9.]+$|:" . -}}
          {{- $addresses = append $addresses . -}}
        {{- else -}}
          {{- $names = append $names . -}}
        {{- end -}}
      {{- end -}}
      {{- $ca := buildCustomCert (get $cas (print $subject.ca ".crt")) (get $cas (print $subject.ca ".key")) -}}
      {{- $issued := genSignedCertWithKey $subject.name $addresses $names (int $settings.days) $ca (genPrivateKey "ecdsa") -}}
      {{- $_ := set $data (print $file ".crt") (b64enc $issued.Cert) -}}
      {{- $_ := set $data (print $file ".key") (b64enc $issued.Key) -}}
    {{- end -}}
    {{- $expires := add (unixEpoch now) (mul $settings.days 86400) -}}
    {{- $annotations = dict "flotilla.dev/inputs" $inputs "flotilla.dev/expires" (toString $expires) -}}
  {{- end -}}
  {{- $_ := set . "certificates" (dict "data" $data "annotations" $annotations) -}}
{{- end -}}
{{- end -}}

{{/* Changes whenever the certificates do. */}}
{{- define "flotilla.certificates.version" -}}
{{- if eq (include "flotilla.certificates.maker" .) "chart" -}}
  {{- include "flotilla.certificates.load" . -}}
  {{- get .certificates.data "apiserver.crt" | sha256sum | trunc 16 -}}
{{- else -}}
  {{- int .Values.certificates.generation -}}
{{- end -}}
{{- end -}}

{{/* Works hold the Secrets that they carry in clear, so they are encrypted too. */}}
{{- define "flotilla.newEncryption" -}}
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets, works.work.karmada.io]
    providers:
      - secretbox:
          keys:
            - name: key1
              secret: {{ randBytes 32 | quote }}
      - identity: {}
{{ end -}}
