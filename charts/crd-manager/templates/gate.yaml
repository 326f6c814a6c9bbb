{{- define "crd-manager.gateRules" -}}
- apiGroups: [crdmanager.cattle.io]
  resources: [crdpolicies]
  verbs: [get, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list]
{{- end }}
{{- $name := printf "%s-gate" (include "crd-manager.clusterName" .) }}
# For the operators that gate on a policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  {{- include "crd-manager.gateRules" . | nindent 2 }}
{{- with .Values.gate.serviceAccounts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ .namespace | default $.Release.Namespace | quote }}}
  {{- end }}
{{- end }}
{{- $local := list }}
{{- range .Values.gate.serviceAccounts }}
  {{- if eq (.namespace | default $.Release.Namespace) $.Release.Namespace }}{{ $local = append $local .name }}{{ end }}
{{- end }}
{{- with $local }}
---
# A gate that stays shut says why, in an Event on its pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "crd-manager.metadata" (list $ "-gate") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "crd-manager.metadata" (list $ "-gate") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "crd-manager.fullname" $ }}-gate}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
{{- end }}
