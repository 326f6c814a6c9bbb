{{- define "crd-manager.guardMetadata" -}}
name: {{ include "crd-manager.clusterName" . }}-guard
labels:
  crdmanager.cattle.io/guard: "true"
  objectset.rio.cattle.io/prune: "false"
# The guard outlives its release, or a second "helm uninstall" would get through.
annotations:
  helm.sh/resource-policy: keep
  kustomize.toolkit.fluxcd.io/prune: disabled
  fluxcd.controlplane.io/prune: disabled
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- if and .Values.guard.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "crd-manager.guardMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        crdmanager.cattle.io/protect: "true"
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
  validations:
    - expression: >-
        has(oldObject.metadata.annotations) &&
        'crdmanager.cattle.io/allow-delete' in oldObject.metadata.annotations &&
        oldObject.metadata.annotations['crdmanager.cattle.io/allow-delete'] == 'true'
      # Not Invalid, on which Flux's force would try a delete of its own.
      reason: Forbidden
      messageExpression: >-
        'deleting this CRD deletes all of its objects. To allow it: kubectl annotate crd ' +
        oldObject.metadata.name + ' crdmanager.cattle.io/allow-delete=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "crd-manager.guardMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "crd-manager.clusterName" . }}-guard
  validationActions: [Deny]
{{- end }}
