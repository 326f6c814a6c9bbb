{{- if not .Values.parentCRDs.glob }}
{{- include "crd-manager.manager" (dict "chart" .) }}
{{- else if .Chart.IsRoot }}
{{- fail "crd-manager: parentCRDs is for use as a subchart; use bundles instead" }}
{{- end }}
