{{- $fullname := include "crd-manager.fullname" . }}
{{- $clusterName := include "crd-manager.clusterName" . }}
{{- $lease := printf "crd-manager-%s" (include "crd-manager.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crd-manager.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch]
  # To trim storedVersions after a migration.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [update]
  - apiGroups: [crdmanager.cattle.io]
    resources: [crdpolicies]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [crdmanager.cattle.io]
    resources: [crdpolicies/status]
    verbs: [update]
  # To tell enforced protection from markers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch]
  # To know how long a write to an object may be under way, and whether admission may change it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations, mutatingadmissionpolicies]
    verbs: [list]
  {{- if include "crd-manager.webhookPort" . }}
  # To notice at once that its own webhook is no longer called.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [watch]
  {{- end }}
  # To see whether another manager, which has one of our policies or CRDs, is alive.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  # Events about a cluster-scoped object go to the namespace "default".
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- with .Values.rbac.objectGroups }}
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [get, list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $fullname }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "crd-manager.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease }}]
    verbs: [update]
  {{- with (include "crd-manager.remote" . | fromJson).secrets }}
  # The credentials of sources.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "crd-manager.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $fullname }}}
subjects:
  - {kind: ServiceAccount, name: {{ $fullname }}, namespace: {{ quote .Release.Namespace }}}
{{- if .Values.rbac.aggregate }}
---
# Kubernetes fills in the rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-objects
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        crdmanager.cattle.io/aggregate-to: {{ include "crd-manager.name" . | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-objects
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-objects}
subjects:
  - {kind: ServiceAccount, name: {{ $fullname }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
