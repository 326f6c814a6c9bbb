{{/* The manager's rights to the objects of its CRDs. These take what crd-manager.resolve has filled in. */}}

{{/* Fills in "kinds": the kind of each CRD that the chart can see, by the CRD's name. It cannot look into a compressed file. */}}
{{- define "crd-manager.findKinds" -}}
{{- $kinds := dict -}}
{{- $embedded := dict
  "prometheus-federator" (dict "helmreleases.helm.cattle.io" "HelmRelease" "projecthelmcharts.helm.cattle.io" "ProjectHelmChart")
  "helm-controller" (dict "helmcharts.helm.cattle.io" "HelmChart" "helmchartconfigs.helm.cattle.io" "HelmChartConfig") -}}
{{- range .spec.sources }}{{ $_ := merge $kinds (get $embedded (.embedded | default "") | default dict) }}{{ end -}}
{{- range $text := .texts -}}
  {{- $text = trimPrefix "\ufeff" $text -}}
  {{- /* JSON documents follow each other with nothing between them. */ -}}
  {{- if regexMatch "^\\s*\\{" $text }}{{ $text = regexReplaceAll "\\}\\s*\\n\\{" $text "}\n---\n{" }}{{ end -}}
  {{- range regexSplit "(?m)^---([ \t\r].*)?$" $text -1 -}}
    {{- if contains "CustomResourceDefinition" . -}}
      {{- $document := fromJson . -}}
      {{- if hasKey $document "Error" }}{{ $document = fromYaml . }}{{ end -}}
      {{- include "crd-manager.addKinds" (dict "kinds" $kinds "document" $document "kind" "") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set . "kinds" $kinds -}}
{{- end -}}

{{/* Adds to "kinds" a "document", or its items. Those of a typed list may leave their "kind" out. */}}
{{- define "crd-manager.addKinds" -}}
{{- $kind := toString (.document.kind | default .kind) -}}
{{- if kindIs "slice" .document.items -}}
  {{- range .document.items -}}
    {{- if kindIs "map" . }}{{ include "crd-manager.addKinds" (dict "kinds" $.kinds "document" . "kind" (trimSuffix "List" $kind)) }}{{ end -}}
  {{- end -}}
{{- else if eq $kind "CustomResourceDefinition" -}}
  {{- $name := toString (.document.metadata).name -}}
  {{- if regexMatch "^[a-z0-9][-a-z0-9]*(\\.[a-z0-9][-a-z0-9]*){2,}$" $name }}{{ $_ := set .kinds $name ((.document.spec).names).kind }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Empty unless the manager keeps a CRD current. Takes a dict of its "name", the policy's "rules" and the "chart". */}}
{{- define "crd-manager.manages" -}}
{{- $name := .name -}}
{{- $mode := "Manage" -}}
{{- /* Whoever may update a HelmChart can run a Job as cluster administrator, so it is left out where there is any doubt. */ -}}
{{- $isOurs := not (has $name (list "helmcharts.helm.cattle.io" "helmchartconfigs.helm.cattle.io")) -}}
{{- if eq .chart.Values.distribution "other" -}}
  {{- $isOurs = true -}}
{{- else if and (not $isOurs) (eq .chart.Values.distribution "auto") (include "crd-manager.seesCluster" .chart) -}}
  {{- $isOurs = not (regexMatch "k3s|rke2" .chart.Capabilities.KubeVersion.Version) -}}
{{- end -}}
{{- $overrides := false -}}
{{- range .rules -}}
  {{- if regexMatch (printf "^%s$" (.name | replace "." "\\." | replace "*" ".*" | replace "?" ".")) $name -}}
    {{- $mode = .mode | default $mode -}}
    {{- if hasKey . "overrideDistribution" }}{{ $overrides = .overrideDistribution }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if and (eq $mode "Manage") (or $isOurs $overrides) }}true{{ end -}}
{{- end -}}

{{/* RBAC rules. Takes a dict of the CRDs' "names", the "verbs", and the "suffixes" of each resource. */}}
{{- define "crd-manager.objectRules" -}}
{{- $resources := dict -}}
{{- range $name := .names | uniq | sortAlpha -}}
  {{- $parts := splitn "." 2 $name -}}
  {{- range $.suffixes }}{{ $_ := set $resources $parts._1 (append (get $resources $parts._1 | default list) (print $parts._0 .)) }}{{ end -}}
{{- end -}}
{{- range $group, $ofGroup := $resources }}
- apiGroups: [{{ quote $group }}]
  resources: {{ toJson $ofGroup }}
  verbs: {{ toJson $.verbs }}
{{- end }}
{{- end -}}

{{- define "crd-manager.kindsRole" -}}
{{- $chart := .chart -}}
{{- $names := $chart.Values.rbac.objects | default list -}}
{{- range keys .kinds -}}
  {{- if include "crd-manager.manages" (dict "name" . "rules" $.spec.rules "chart" $chart) }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- if $names -}}
{{- $name := printf "%s-kinds" (include "crd-manager.clusterName" $chart) }}
---
# To inspect and migrate the objects of the CRDs that the manager keeps current.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  {{- include "crd-manager.objectRules" (dict "names" $names "verbs" (list "get" "list" "watch" "update") "suffixes" (list "" "/status")) | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "crd-manager.fullname" $chart }}, namespace: {{ quote $chart.Release.Namespace }}}
{{- end -}}
{{- end -}}
