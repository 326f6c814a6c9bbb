{{/* Takes (list events weight). */}}
{{- define "crd-manager.hookAnnotations" -}}
{{- $events := index . 0 -}}
annotations:
  helm.sh/hook: {{ $events }}
  helm.sh/hook-weight: {{ index . 1 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded{{ if eq $events "post-delete" }},hook-failed{{ end }}
{{- end }}

{{/*
A Job that runs a command on CRDs. It brings its own account, since the release may have none at that time. Takes a dict of
"chart", "suffix", "events", "args", "verbs", and if they apply, the CRDs that it "only" may touch and its "deadline".
*/}}
{{- define "crd-manager.hookJob" -}}
{{- $name := print (include "crd-manager.fullname" .chart) .suffix }}
{{- $clusterName := print (include "crd-manager.clusterName" .chart) .suffix }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crd-manager.metadata" (list .chart .suffix) | nindent 2 }}
  {{- include "crd-manager.hookAnnotations" (list .events "-20") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  {{- include "crd-manager.hookAnnotations" (list .events "-20") | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    {{- with .only }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: {{ toJson .verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  {{- include "crd-manager.hookAnnotations" (list .events "-15") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .chart.Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crd-manager.metadata" (list .chart .suffix) | nindent 2 }}
  {{- include "crd-manager.hookAnnotations" (list .events "-10") | nindent 2 }}
spec:
  backoffLimit: 3
  {{- with .deadline }}
  activeDeadlineSeconds: {{ . }}
  {{- end }}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "crd-manager.scheduling" .chart | nindent 6 }}
      containers:
        - name: {{ first .args }}
          {{- include "crd-manager.container" .chart | nindent 10 }}
          args: {{ toJson .args }}
          resources:
            {{- toYaml .chart.Values.gate.resources | nindent 12 }}
{{- end -}}

{{/*
An uninstall takes the manager's rights before it can give up its lease or lift a fence. These hooks do both for it. They
come after the delete, so that one which fails cannot keep the release. Takes what crd-manager.findKinds has filled in.
*/}}
{{- define "crd-manager.uninstallHooks" -}}
{{- $chart := .chart -}}
{{- if include "crd-manager.seesCluster" $chart }}
---
# Helm deletes the manager's Lease to make way for this one, and then this one too.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: crd-manager-{{ .spec.manager }}
  namespace: {{ quote $chart.Release.Namespace }}
  {{- include "crd-manager.hookAnnotations" (list "post-delete" "-30") | nindent 2 }}
{{- /* Only an update sets a fence, of a kind whose objects the manager may read. A first install that can make
none is spared the Job, since its image may well be wrong. */ -}}
{{- $rbac := $chart.Values.rbac -}}
{{- $updates := or $chart.Release.IsUpgrade $rbac.objectGroups $rbac.aggregate -}}
{{- range concat (keys .kinds) ($rbac.objects | default list) -}}
  {{- if and (not $updates) (include "crd-manager.manages" (dict "name" . "rules" $.spec.rules "chart" $chart)) -}}
    {{- $updates = lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" . -}}
  {{- end -}}
{{- end -}}
{{- if $updates -}}
  {{- $job := dict "chart" $chart "suffix" "-unfence" "events" "post-delete" "deadline" 45 "verbs" (list "get" "list" "update") -}}
  {{- include "crd-manager.hookJob" (set $job "args" (list "unfence" (print "--policy=" .spec.manager))) -}}
{{- end -}}
{{- end -}}
{{- end -}}
