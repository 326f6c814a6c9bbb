{{- if include "crd-manager.backup" . }}
{{- $namespace := include "crd-manager.backupNamespace" . }}
{{- $name := printf "%s-backup" (include "crd-manager.clusterName" .) }}
{{- if and (ne $namespace .Release.Namespace) (not (.Values.backup).namespace) }}
# The backups outlast the manager.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    objectset.rio.cattle.io/prune: "false"
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    fluxcd.controlplane.io/prune: disabled
---
{{- end }}
# The manager cannot read its backups back.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "crd-manager.fullname" . }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
