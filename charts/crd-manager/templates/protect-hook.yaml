{{- /* Rendered here, and not by the parent, so that a forgotten include cannot leave it out. */ -}}
{{- $listed := .Values.protectHook.crds | default list }}
{{- $args := list }}
{{- if dig "enabled" true .Values.protectHook }}
  {{- $live := dict }}
  {{- if .Release.IsUpgrade }}{{ $live = lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "" }}{{ end }}
  {{- $isNeeded := and (not $live) (not .Chart.IsRoot) }}
  {{- range $live.items }}
    {{- $marks := .metadata.annotations | default dict }}
    {{- $isOwn := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
    {{- if and $isOwn (ne (get $marks "helm.sh/resource-policy") "keep") }}{{ $isNeeded = true }}{{ end }}
  {{- end }}
  {{- if $isNeeded }}{{ $args = list (printf "--helm-release=%s/%s" .Release.Namespace .Release.Name) }}{{ end }}
{{- end }}
{{- if or $args $listed }}
{{- include "crd-manager.protectHook" (dict "chart" . "suffix" "-protect" "args" (concat $args $listed) "only" (ternary $listed list (empty $args))) }}
{{- end }}
