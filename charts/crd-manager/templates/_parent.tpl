{{/*
For a parent chart. Each takes the parent's own context.

  crd-manager.sidecar         the manager and its sources; needed when parentCRDs.glob is set
  crd-manager.initContainer   a list item for initContainers, which waits for this revision
  crd-manager.revision        the revision alone
  crd-manager.policyName      the policy's name
*/}}

{{- define "crd-manager.sidecar" -}}
{{- $in := dict "parent" . -}}
{{- include "crd-manager.fromParent" $in -}}
{{- if $in.chart.Values.parentCRDs.glob }}{{ include "crd-manager.manager" $in }}{{ end -}}
{{- end -}}

{{- define "crd-manager.revision" -}}
{{- $in := dict "parent" . -}}
{{- include "crd-manager.fromParent" $in -}}
{{- include "crd-manager.resolve" $in -}}
{{- $in.revision -}}
{{- end -}}

{{- define "crd-manager.policyName" -}}
{{- $in := dict "parent" . -}}
{{- include "crd-manager.fromParent" $in -}}
{{- include "crd-manager.name" $in.chart -}}
{{- end -}}

{{- define "crd-manager.initContainer" -}}
{{- $in := dict "parent" . -}}
{{- include "crd-manager.fromParent" $in -}}
- name: wait-for-crds
  {{- include "crd-manager.container" $in.chart | nindent 2 }}
  args:
    - wait
    - --policy={{ include "crd-manager.policyName" . }}
    - --revision={{ include "crd-manager.revision" . }}
  resources:
    {{- toYaml $in.chart.Values.gate.resources | nindent 4 }}
{{- end -}}

{{/* Takes a dict of "parent", and fills in "chart" and "files". */}}
{{- define "crd-manager.fromParent" -}}
{{- $in := . -}}
{{- range .parent.Subcharts -}}
  {{- if index (.Chart.Annotations | default dict) "crdmanager.cattle.io/chart" }}{{ $_ := set $in "chart" . }}{{ end -}}
{{- end -}}
{{- if not .chart }}{{ fail "crd-manager: pass the parent chart's own context ($), with crd-manager enabled among its dependencies" }}{{ end -}}
{{- $wanted := .chart.Values.parentCRDs -}}
{{- if $wanted.glob -}}
  {{- $holder := .parent -}}
  {{- with $wanted.chart }}{{ $holder = index $in.parent.Subcharts . | required (printf "crd-manager: parentCRDs.chart: there is no subchart %q" .) }}{{ end -}}
  {{- $_ := set . "files" ($holder.Files.Glob $wanted.glob) -}}
  {{- if not .files }}{{ fail (printf "crd-manager: parentCRDs.glob %q matches no file; files under templates/ cannot be read" $wanted.glob) }}{{ end -}}
{{- end -}}
{{- end -}}
