{{- if and (.Values.disruptionBudget).enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "crd-manager.metadata" (list . "") | nindent 2 }}
spec:
  minAvailable: 1
  selector:
    matchLabels:
      {{- include "crd-manager.selector" . | nindent 6 }}
{{- end }}
