{{- $webhook := .Values.webhook | default dict }}
{{- if $webhook.enabled }}
{{- $fullname := include "crd-manager.fullname" . }}
{{- $secretName := include "crd-manager.webhookSecret" . }}
{{- $host := printf "%s.%s.svc" $fullname .Release.Namespace }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $secretName).data | default dict }}
{{- $ca := get $stored "ca.crt" }}
{{- $byCertManager := ($webhook.certManager).enabled }}
{{- if and $byCertManager $webhook.secret }}
  {{- fail "crd-manager: set webhook.secret or webhook.certManager.enabled, not both" }}
{{- else if $webhook.secret }}
  {{- $ca = $webhook.caBundle | default "" | b64enc | default $ca }}
  {{- /* Even an empty list has keys, unless this render cannot look anything up. */}}
  {{- if and (not $ca) (include "crd-manager.seesCluster" .) }}
    {{- fail (printf "crd-manager: set webhook.caBundle, or give the Secret %s a ca.crt" $secretName) }}
  {{- end }}
{{- else if $byCertManager }}
{{- if not $webhook.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "crd-manager.metadata" (list . "-webhook") | nindent 2 }}
spec:
  selfSigned: {}
---
# A self-signed certificate would change the CA at each renewal, a minute before the pods get it.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "crd-manager.metadata" (list . "-webhook-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: crd-manager
  duration: 87600h0m0s
  privateKey: {rotationPolicy: Never}
  secretName: {{ $fullname }}-webhook-ca
  issuerRef: {name: {{ $fullname }}-webhook}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "crd-manager.metadata" (list . "-webhook-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $fullname }}-webhook-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "crd-manager.metadata" (list . "-webhook") | nindent 2 }}
spec:
  secretName: {{ $secretName }}
  dnsNames: [{{ $host }}]
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "name" (printf "%s-webhook-ca" $fullname)) | toJson }}
{{- else }}
{{- if not $ca }}
  {{- $authority := genCA "crd-manager" 3650 }}
  {{- $certificate := genSignedCert "crd-manager" nil (list $host) 3650 $authority }}
  {{- $ca = b64enc $authority.Cert }}
  {{- $stored = dict "ca.crt" $ca "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "crd-manager.metadata" (list . "-webhook") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $stored | nindent 2 }}
{{- end }}

{{- /* The kubelet takes a minute or two to bring a pod its new certificate, so earlier CAs stay trusted for a while. */}}
{{- $keptUntil := "" }}
{{- if and $ca (not $byCertManager) (not (and $webhook.secret $webhook.caBundle)) }}
  {{- $live := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "crd-manager.clusterName" .) }}
  {{- $trusted := $live.webhooks | default (list dict) | first | dig "clientConfig" "caBundle" "" | b64dec }}
  {{- $liveUntil := dig "metadata" "annotations" "crdmanager.cattle.io/earlier-cas-until" "0" $live }}
  {{- if and $trusted (not (contains (b64dec $ca) $trusted)) }}
    {{- $ca = printf "%s\n%s" (b64dec $ca) $trusted | b64enc }}
    {{- $keptUntil = now | dateModify "10m" | unixEpoch }}
  {{- else if and $trusted (lt (now | unixEpoch | int64) (int64 $liveUntil)) }}
    {{- $ca = b64enc $trusted }}
    {{- $keptUntil = $liveUntil }}
  {{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "crd-manager.clusterName" . }}
  {{- if $byCertManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $fullname }}-webhook
  {{- else if $keptUntil }}
  annotations:
    crdmanager.cattle.io/earlier-cas-until: {{ quote $keptUntil }}
  {{- end }}
webhooks:
  {{- range $name := list "schema" "detour" }}
  - name: {{ $name }}.crdmanager.cattle.io
    admissionReviewVersions: [v1]
    # A manager that is down must never hold up a write.
    failurePolicy: Ignore
    timeoutSeconds: {{ $webhook.timeoutSeconds | default 3 }}
    # It records an Event.
    sideEffects: NoneOnDryRun
    clientConfig:
      service: {name: {{ $fullname }}, namespace: {{ quote $.Release.Namespace }}, path: /mutate, port: 443}
      {{- /* An empty one, from a render without lookups, would erase the one in the cluster. */}}
      {{- if and $ca (not $byCertManager) }}
      caBundle: {{ $ca }}
      {{- end }}
    rules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [UPDATE]
    {{- if eq $name "detour" }}
    # The API server takes a patch that makes a CRD's versions differ only in a second round of
    # webhooks. The one above asks for this one, which has it called again.
    objectSelector:
      matchLabels: {crdmanager.cattle.io/webhook-detour: "true"}
    {{- else }}
    reinvocationPolicy: IfNeeded
    matchConditions:
      - name: not-a-manager-or-the-distribution
        expression: >-
          request.?options.?fieldManager.orValue('') != 'crd-manager' &&
          !request.userInfo.username.startsWith('system:k3s-') && !request.userInfo.username.startsWith('system:rke2-')
      # The first line is the manager's dry run, by which it knows that the webhook is called.
      - name: changes-a-crd-that-may-be-protected
        expression: >-
          request.name == 'crdpolicies.crdmanager.cattle.io' && request.dryRun && 'crdmanager.cattle.io/webhook-probe' in object.metadata.?annotations.orValue({}) ||
          ('crdmanager.cattle.io/protect-schema' in oldObject.metadata.?labels.orValue({}) ?
            !('crdmanager.cattle.io/protect-schema' in object.metadata.?labels.orValue({})) ||
            !('crdmanager.cattle.io/record' in object.metadata.?annotations.orValue({})) && 'crdmanager.cattle.io/record' in oldObject.metadata.?annotations.orValue({}) ||
            object.spec != oldObject.spec :
          (request.name in ['helmcharts.helm.cattle.io', 'helmchartconfigs.helm.cattle.io'] || request.name.endsWith('.k3s.cattle.io')) &&
            object.spec != oldObject.spec)
    {{- end }}
  {{- end }}
{{- end }}
