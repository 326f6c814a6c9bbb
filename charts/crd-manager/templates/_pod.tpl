{{/* What every container of the image has. It meets Pod Security "restricted" by itself. The user is the image's, so that OpenShift can pick another. */}}
{{- define "crd-manager.container" -}}
image: {{ include "crd-manager.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "crd-manager.scheduling" -}}
nodeSelector:
  {{- merge dict .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
tolerations:
  {{- prepend .Values.tolerations (dict "key" "cattle.io/os" "operator" "Equal" "value" "linux" "effect" "NoSchedule") | toYaml | nindent 2 }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- $global := .Values.global | default dict }}
{{- $secrets := list }}
{{- range concat (.Values.imagePullSecrets | default list) ($global.imagePullSecrets | default list) (($global.cattle).imagePullSecrets | default list) }}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- with $secrets }}
imagePullSecrets:
  {{- uniq . | toYaml | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The manager's GOMEMLIMIT. It leaves room in the container for the child process that renders a chart. */}}
{{- define "crd-manager.heapLimit" -}}
{{- $limit := ((.Values.resources).limits).memory | default "" | toString -}}
{{- $unit := regexFind "[A-Za-z]+$" $limit -}}
{{- $factors := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $mebibytes := divf (mulf (trimSuffix $unit $limit | float64) (get $factors $unit | default 0)) 1048576 | int -}}
{{- if $mebibytes }}{{ max (div $mebibytes 2) (sub $mebibytes 256) }}MiB{{ else }}off{{ end -}}
{{- end -}}
