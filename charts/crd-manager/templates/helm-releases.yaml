{{- $namespaces := (.Values.helmReleases).namespaces | default list }}
{{- range .Values.policy.sources }}{{ $namespaces = concat $namespaces ((.helmReleases).namespaces | default list) }}{{ end }}
{{- $name := printf "%s-helm" (include "crd-manager.clusterName" .) }}
{{- /* k3s and rke2 keep their HelmCharts in kube-system, whichever namespace a release is in. */}}
{{- $hasHelmCharts := or (has .Values.distribution (list "k3s" "rke2")) (regexMatch "k3s|rke2" .Capabilities.KubeVersion.Version) }}
{{- range $namespace := ternary (append $namespaces "kube-system") $namespaces (and $hasHelmCharts (not (empty $namespaces))) | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote $namespace }}}
rules:
  {{- if has $namespace $namespaces }}
  # Helm's release records. RBAC cannot tell them from other Secrets.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  {{- end }}
  # To find the chart of a release with subcharts.
  - apiGroups: [helm.cattle.io]
    resources: [helmcharts]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "crd-manager.fullname" $ }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
