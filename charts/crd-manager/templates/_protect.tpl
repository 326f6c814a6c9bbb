{{/* Empty unless this upgrade brings the release's first manager. Takes this chart's own context. */}}
{{- define "crd-manager.isHandOver" -}}
{{- if and .Release.IsUpgrade (not (lookup "apps/v1" "Deployment" .Release.Namespace (include "crd-manager.fullname" .))) }}true{{ end -}}
{{- end -}}

{{/*
The part of the hand-over that needs the CRD files. Takes what crd-manager.resolve has filled in.
A real upgrade can always look the cluster up.
*/}}
{{- define "crd-manager.handOver" -}}
{{- $chart := .chart -}}
{{- if and $chart.Release.IsUpgrade (lookup "v1" "ServiceAccount" $chart.Release.Namespace "") -}}
  {{- $inFiles := list -}}
  {{- range .texts -}}
    {{- range regexFindAll "name\"?: *[\"']?[-a-z0-9]+(\\.[-a-z0-9]+){2,}" . -1 }}{{ $inFiles = append $inFiles (regexFind "[-a-z0-9.]+$" .) }}{{ end -}}
  {{- end -}}
  {{- $listed := $chart.Values.protectHook.crds | default list -}}
  {{- range $listed -}}
    {{- if not (or (has . $inFiles) (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .)) -}}
      {{- fail (printf "crd-manager: protectHook.crds: neither the cluster nor the chart's files have a CRD %q. Correct the name, or take it out: the release's own CRDs need no list" .) -}}
    {{- end -}}
  {{- end -}}
  {{- /* An operator that replaces its CRDs erases Helm's claim, and Helm deletes them all the same. */ -}}
  {{- $unclaimed := list -}}
  {{- range without (uniq $inFiles) "helmcharts.helm.cattle.io" "helmchartconfigs.helm.cattle.io" -}}
    {{- with (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .).metadata -}}
      {{- $marks := merge dict (.annotations | default dict) (.labels | default dict) -}}
      {{- if not (or (has .name $listed) (pick $marks "meta.helm.sh/release-name" "helm.sh/resource-policy" "crdmanager.cattle.io/policy")) }}{{ $unclaimed = append $unclaimed .name }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if and $unclaimed (dig "enabled" true $chart.Values.protectHook) (include "crd-manager.isHandOver" $chart) -}}
    {{- include "crd-manager.protectHook" (dict "chart" $chart "suffix" "-protect-more" "args" (prepend $unclaimed "--level=Prune") "only" $unclaimed) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* A Job that runs "crd-manager protect". Takes a dict of "chart", "suffix", "args", and the CRDs that it "only" may touch. */}}
{{- define "crd-manager.protectHook" -}}
{{- /* A rollback may lead to a revision whose upgrade failed before the hook had run. Argo CD renders each
sync as an install, and would run a pre-upgrade hook before all of them. */ -}}
{{- $events := ternary "pre-upgrade,pre-rollback" "pre-rollback" .chart.Release.IsUpgrade -}}
{{- $verbs := ternary (list "get" "list" "patch") (list "get" "patch") (empty .only) -}}
{{- $args := concat (list "protect" "--ignore-missing") .args -}}
{{- include "crd-manager.hookJob" (merge (dict "events" $events "verbs" $verbs "args" $args) (omit . "args")) -}}
{{- end -}}
