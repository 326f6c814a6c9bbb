{{/* The hook that makes Helm wait. Takes what crd-manager.resolve has filled in, and the parent's "objects" by path. */}}
{{- define "crd-manager.waitHook" -}}
{{- $chart := .chart -}}
{{- $wanted := $chart.Values.waitHook | default dict -}}
{{- if or $wanted.enabled .objects -}}
{{- $name := printf "%s-wait" (include "crd-manager.fullname" $chart) -}}
{{- $clusterName := include "crd-manager.clusterName" $chart }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "crd-manager.metadata" (list $chart "-wait") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-wait
rules:
  {{- include "crd-manager.gateRules" $chart | nindent 2 }}
  {{- if .objects }}
  {{- $names := concat (keys .kinds) ($chart.Values.rbac.objects | default list) }}
  {{- include "crd-manager.objectRules" (dict "names" $names "verbs" (list "create" "patch") "suffixes" (list "")) | trim | nindent 2 }}
  {{- end }}
  {{- if and .objects $chart.Values.rbac.objectGroups }}
  - apiGroups: {{ toJson $chart.Values.rbac.objectGroups }}
    resources: ["*"]
    verbs: [create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-wait
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-wait}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $chart.Release.Namespace }}}
{{- if .objects }}
{{- include "crd-manager.checkObjects" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crd-manager.metadata" (list $chart "-objects") | nindent 2 }}
data:
  {{- range $path, $text := .objects }}
  {{ printf "%s-%s.yaml" (regexReplaceAll "[^-_a-zA-Z0-9]" $path "_" | trunc 200) (sha256sum $path | trunc 6) | quote }}: {{ quote $text }}
  {{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "crd-manager.metadata" (list $chart "-wait") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # Before the parent's own hooks, which may need the CRDs.
    helm.sh/hook-weight: "-100"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # The command waits through every passing failure itself.
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "crd-manager.scheduling" $chart | nindent 6 }}
      containers:
        - name: wait
          {{- include "crd-manager.container" $chart | nindent 10 }}
          args:
            - wait
            - --policy={{ .spec.manager }}
            - --revision={{ .revision }}
            - --timeout={{ $wanted.timeout | default "4m" }}
            - --fail-fast
            {{- if .objects }}
            - --then-apply=/etc/crd-manager/objects
            - --namespace={{ $chart.Release.Namespace }}
            {{- end }}
          resources:
            {{- toYaml $chart.Values.gate.resources | nindent 12 }}
          {{- if .objects }}
          volumeMounts:
            - {name: objects, mountPath: /etc/crd-manager/objects, readOnly: true}
      volumes:
        - name: objects
          configMap:
            name: {{ include "crd-manager.fullname" $chart }}-objects
          {{- end }}
{{- end -}}
{{- end -}}

{{/* Fails if the hook may not write one of the objects, or if this upgrade would delete one. */}}
{{- define "crd-manager.checkObjects" -}}
{{- $chart := .chart -}}
{{- /* The chart cannot tell the kinds of rbac.objects, so their groups have to do. */ -}}
{{- $allowed := $chart.Values.rbac.objectGroups | default list -}}
{{- range $chart.Values.rbac.objects }}{{ $allowed = append $allowed (splitn "." 2 .)._1 }}{{ end -}}
{{- range $name, $kind := .kinds }}{{ $allowed = append $allowed (printf "%s/%s" (splitn "." 2 $name)._1 $kind) }}{{ end -}}
{{- range $path, $text := .objects -}}
  {{- range regexSplit "(?m)^---.*$" $text -1 -}}
    {{- $document := fromYaml . -}}
    {{- range $document.items | default (list $document) -}}
      {{- if and .apiVersion .kind (.metadata).name -}}
        {{- if not (or (has (dir .apiVersion) $allowed) (has (printf "%s/%s" (dir .apiVersion) .kind) $allowed)) -}}
          {{- fail (printf "crd-manager: %s: the chart has no CRD for %s %s. Add that CRD's name to rbac.objects, or leave a built-in kind in templates/" $path .kind .metadata.name) -}}
        {{- end -}}
        {{- /* The file's own version may be new in this upgrade. */ -}}
        {{- $object := . -}}
        {{- $served := "" -}}
        {{- range $chart.Capabilities.APIVersions }}{{ if and (eq (base .) $object.kind) (eq (dir (dir .)) (dir $object.apiVersion)) }}{{ $served = dir . }}{{ end }}{{ end -}}
        {{- if and $chart.Release.IsUpgrade $served -}}
          {{- $namespace := .metadata.namespace | default $chart.Release.Namespace -}}
          {{- $marks := ((lookup $served .kind $namespace .metadata.name).metadata).annotations | default dict -}}
          {{- if and (eq (get $marks "meta.helm.sh/release-name") $chart.Release.Name) (ne (get $marks "helm.sh/resource-policy") "keep") -}}
            {{- fail (printf "crd-manager: this upgrade would delete %s %s, which has left templates/. First run: kubectl annotate --namespace %s %s.%s %s helm.sh/resource-policy=keep" .kind .metadata.name $namespace .kind (dir .apiVersion) .metadata.name) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
