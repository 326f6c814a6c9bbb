apiVersion: v1
kind: ServiceAccount
metadata:
  name: example-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example-operator.{{ .Release.Namespace }}
rules:
  - apiGroups: [example.com]
    resources: [widgets, widgets/status]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: example-operator.{{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-operator.{{ .Release.Namespace }}}
subjects:
  - {kind: ServiceAccount, name: example-operator, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-operator
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: example-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: example-operator}
    spec:
      serviceAccountName: example-operator
      {{- if hasKey .Subcharts "crd-manager" }}
      initContainers:
        {{- include "crd-manager.initContainer" . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: [--group=example.com]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
