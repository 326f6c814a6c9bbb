{{/*
For a parent chart. Each takes the parent's own context.

  crd-manager.sidecar         the manager and its sources; needed when parentCRDs.glob or parentObjects.glob is set
  crd-manager.initContainer   a list item for initContainers, which waits for this revision
  crd-manager.revision        the revision alone
  crd-manager.policyName      the policy's name
*/}}

{{- define "crd-manager.sidecar" -}}
{{- $in := dict "parent" . -}}
{{- include "crd-manager.fromParent" $in -}}
{{- with ($in.chart.Values.parentObjects).glob -}}
  {{- $objects := dict -}}
  {{- range $path, $content := $.Files.Glob . }}{{ $_ := set $objects $path (tpl (toString $content) $) }}{{ end -}}
  {{- if not $objects }}{{ fail (printf "crd-manager: parentObjects.glob %q matches no file; files under templates/ cannot be read" .) }}{{ end -}}
  {{- $_ := set $in "objects" $objects -}}
{{- end -}}
{{- range $path, $_ := .Files.Glob "files/objects/**" -}}
  {{- if and (not (hasKey ($in.objects | default dict) $path)) (include "crd-manager.isHandOver" $in.chart) -}}
    {{- fail (printf "crd-manager: parentObjects.glob does not match %s. If its objects were in templates/, this upgrade would delete them; if not, move it to another folder" $path) -}}
  {{- end -}}
{{- end -}}
{{- if include "crd-manager.readsParent" $in.chart }}{{ include "crd-manager.manager" $in }}{{ end -}}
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
  {{- $container := include "crd-manager.container" $in.chart | fromYaml }}
  {{- /* The operator's pod may name the user root. OpenShift refuses any user but the one that it picks. */}}
  {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}{{ $_ := set $container.securityContext "runAsUser" 65532 }}{{ end }}
  {{- range $key, $value := $in.chart.Values.gate.securityContext }}{{ $_ := set $container.securityContext $key $value }}{{ end }}
  {{- toYaml $container | nindent 2 }}
  env:
    - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  args:
    - wait
    - --policy={{ include "crd-manager.policyName" . }}
    - --revision={{ include "crd-manager.revision" . }}
    - --pod=$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)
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
{{- /* Once for the release: a template may be slow, or give another result each time. */ -}}
{{- if not (hasKey .chart "parentFiles") }}{{ include "crd-manager.readParentFiles" . }}{{ end -}}
{{- $_ := set . "files" .chart.parentFiles -}}
{{- end -}}

{{- define "crd-manager.readParentFiles" -}}
{{- $parent := .parent -}}
{{- $wanted := .chart.Values.parentCRDs -}}
{{- $files := dict -}}
{{- if $wanted.glob -}}
  {{- $holder := $parent -}}
  {{- with $wanted.chart }}{{ $holder = index $parent.Subcharts . | required (printf "crd-manager: parentCRDs.chart: there is no subchart %q" .) }}{{ end -}}
  {{- $found := $holder.Files.Glob $wanted.glob -}}
  {{- if not $found }}{{ fail (printf "crd-manager: parentCRDs.glob %q matches no file; files under templates/ cannot be read" $wanted.glob) }}{{ end -}}
  {{- range $path, $content := $found -}}
    {{- $text := toString $content -}}
    {{- if hasPrefix "\x1f\x8b" $text -}}
      {{- $_ := set $files $path $text -}}
    {{- else if $wanted.template -}}
      {{- $text = tpl $text $parent -}}
      {{- if contains "CustomResourceDefinition" $text }}{{ $_ := set $files $path $text }}{{ end -}}
    {{- else if and (contains "{{" $text) (regexMatch "(?m)^(\\{\\{| {0,4}([-\\w./]+: )?\\{\\{-? *(\\.|include|toYaml))" $text) -}}
      {{- /* Descriptions have braces too, but lie deeper. */ -}}
      {{- fail (printf "crd-manager: %s is a template; set parentCRDs.template to true" $path) -}}
    {{- else -}}
      {{- $_ := set $files $path $text -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set .chart "parentFiles" $files -}}
{{- end -}}

{{/* Empty unless the parent has to render the manager. Takes this chart's own context. */}}
{{- define "crd-manager.readsParent" -}}
{{- .Values.parentCRDs.glob | default (.Values.parentObjects).glob | default "" -}}
{{- end -}}
