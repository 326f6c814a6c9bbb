{{/* These take this chart's own context. */}}

{{/* Shortens a name to a limit, and keeps it unique. Takes (list name limit). */}}
{{- define "crd-manager.fit" -}}
{{- $name := index . 0 -}}
{{- $limit := index . 1 | int -}}
{{- if gt (len $name) $limit -}}
{{- printf "%s-%s" (regexReplaceAll "[-.]+$" (trunc (sub $limit 9 | int) $name) "") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/* The name of the manager and of its policy. */}}
{{- define "crd-manager.name" -}}
{{- .Values.name | default (include "crd-manager.fit" (list (printf "%s.%s" .Release.Name .Release.Namespace) 63)) -}}
{{- end -}}

{{/* The name of namespaced objects, with room for a suffix. A Service's has to start with a letter. */}}
{{- define "crd-manager.fullname" -}}
{{- $name := ternary "crd-manager" (printf "crd-manager-%s" .Release.Name) (eq .Release.Name "crd-manager") -}}
{{- include "crd-manager.fit" (list (replace "." "-" $name) 50) -}}
{{- end -}}

{{/* The name of cluster-scoped objects. */}}
{{- define "crd-manager.clusterName" -}}
{{- include "crd-manager.fullname" . }}.{{ .Release.Namespace -}}
{{- end -}}

{{- define "crd-manager.selector" -}}
app.kubernetes.io/name: crd-manager
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: manager
{{- end -}}

{{/* The metadata of a namespaced object. Takes (list context suffix). */}}
{{- define "crd-manager.metadata" -}}
{{- $ := index . 0 -}}
name: {{ include "crd-manager.fullname" $ }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "crd-manager.selector" $ | nindent 2 }}
{{- end -}}

{{- define "crd-manager.image" -}}
{{- $registry := ((.Values.global).cattle).systemDefaultRegistry | default (.Values.global).systemDefaultRegistry -}}
{{- $repository := .Values.image.repository -}}
{{- /* The registry takes the place of a host in the repository. */ -}}
{{- with $registry }}{{ $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" (trimPrefix (printf "%s/" (trimSuffix "/" .)) $repository) "") }}{{ end -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{/* Empty if backups are off. After "helm upgrade --reuse-values" the value may be missing. */}}
{{- define "crd-manager.backup" -}}
{{- if dig "enabled" true (.Values.backup | default dict) }}true{{ end -}}
{{- end -}}

{{/* In kube-system a Secret can be a bootstrap token, so backups get a namespace of their own there. */}}
{{- define "crd-manager.backupNamespace" -}}
{{- $default := ternary (printf "%s-backups" (include "crd-manager.fullname" .)) .Release.Namespace (eq .Release.Namespace "kube-system") -}}
{{- (.Values.backup).namespace | default $default -}}
{{- end -}}

{{/* Empty under "helm template", Argo CD and a client-side dry run, where every lookup finds nothing. */}}
{{- define "crd-manager.seesCluster" -}}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "system:discovery" }}true{{ end -}}
{{- end -}}

{{/* A JSON object with "allow", the address prefixes that the manager may fetch, and the "secrets" that it may read. */}}
{{- define "crd-manager.remote" -}}
{{- $allow := .Values.allowSources | default list -}}
{{- $secrets := .Values.sourceSecrets | default list -}}
{{- range .Values.policy.sources -}}
  {{- with .chart | default .remote -}}
    {{- $address := .url | default .ref -}}
    {{- with .repo }}{{ $address = printf "%s/" (regexReplaceAll "/*([?].*)?$" . "") }}{{ end -}}
    {{- if regexMatch "^(https?|oci)://" $address }}{{ $allow = append $allow (regexReplaceAll "[?#].*$" $address "") }}{{ end -}}
    {{- if and .plainHTTP .secret }}{{ $allow = append $allow (printf "http://%s/v2/" (urlParse $address).host) }}{{ end -}}
    {{- with .secret }}{{ $secrets = append $secrets . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- dict "allow" (uniq $allow) "secrets" (uniq $secrets) | toJson -}}
{{- end -}}

{{/* The Secret with the webhook's certificate. cert-manager's is another than Helm's, which Helm would delete. */}}
{{- define "crd-manager.webhookSecret" -}}
{{- .Values.webhook.secret | default (printf "%s-webhook%s" (include "crd-manager.fullname" .) (ternary "-tls" "" (not (not (.Values.webhook.certManager).enabled)))) -}}
{{- end -}}

{{/* The webhook's port, or empty if it is off. */}}
{{- define "crd-manager.webhookPort" -}}
{{- if (.Values.webhook).enabled }}{{ .Values.webhook.port | default 9443 }}{{ end -}}
{{- end -}}
