{{ include "crd-manager.sidecar" . }}
