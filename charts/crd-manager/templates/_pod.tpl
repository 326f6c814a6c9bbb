{{/* What every container of the image has. It meets Pod Security "restricted" by itself. */}}
{{- define "crd-manager.container" -}}
image: {{ include "crd-manager.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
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
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
