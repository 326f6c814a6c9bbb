{{- define "crd-manager.hookAnnotations" -}}
annotations:
  helm.sh/hook: pre-upgrade
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- with $crds := .Values.protectHook.crds }}
{{- $name := printf "%s-protect" (include "crd-manager.fullname" $) }}
{{- $clusterName := printf "%s-protect" (include "crd-manager.clusterName" $) }}
# The hook brings its own account: it may run in the upgrade that first adds this chart.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crd-manager.metadata" (list $ "-protect") | nindent 2 }}
  {{- include "crd-manager.hookAnnotations" "-20" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  {{- include "crd-manager.hookAnnotations" "-20" | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $crds }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  {{- include "crd-manager.hookAnnotations" "-15" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crd-manager.metadata" (list $ "-protect") | nindent 2 }}
  {{- include "crd-manager.hookAnnotations" "-10" | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "crd-manager.scheduling" $ | nindent 6 }}
      containers:
        - name: protect
          {{- include "crd-manager.container" $ | nindent 10 }}
          args: {{ concat (list "protect" "--ignore-missing") $crds | toJson }}
          resources:
            {{- toYaml $.Values.gate.resources | nindent 12 }}
{{- end }}
