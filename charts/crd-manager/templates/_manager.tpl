{{/*
All that depends on the revision. These take a dict of "chart", this chart's context, and "files",
the CRD files of the "parent" by path. A subchart cannot see those, so the parent then does the rendering.
*/}}

{{/* Fills in "texts" (by path), "sources" (by ConfigMap name), "spec" and "revision". */}}
{{- define "crd-manager.resolve" -}}
{{- $values := .chart.Values -}}
{{- $fullname := include "crd-manager.fullname" .chart -}}
{{- $texts := dict -}}
{{- range $name, $text := $values.bundles -}}
  {{- if hasPrefix "\x1f" $text }}{{ fail (printf "crd-manager: bundles.%s: Helm's values cannot hold a compressed file; give the output of \"base64 FILE.gz\"" $name) }}{{ end -}}
  {{- if hasPrefix "H4sI" $text }}{{ $text = nospace $text | b64dec }}{{ end -}}
  {{- $_ := set $texts (printf "bundles/%s" $name) $text -}}
{{- end -}}
{{- range $path, $content := .files }}{{ $_ := set $texts $path (toString $content) }}{{ end -}}

{{- $embedded := $values.policy.embedded -}}
{{- if kindIs "invalid" $embedded }}{{ $embedded = ternary (list "prometheus-federator" "helm-controller") list .chart.Chart.IsRoot }}{{ end -}}
{{- $sources := list -}}
{{- $rules := $values.policy.rules -}}
{{- range $embedded }}{{ $sources = append $sources (dict "embedded" .) }}{{ end -}}
{{- if $embedded }}{{ $rules = prepend $rules (dict "name" "*.helm.cattle.io" "adopt" "IfUnclaimed") }}{{ end -}}

{{- $configMaps := dict -}}
{{- $digests := list -}}
{{- range $path, $text := $texts -}}
  {{- if gt (len $text) 1040000 }}
    {{- $way := ternary "give the output of \"gzip -c FILE | base64\"" "compress it with gzip, and let parentCRDs.glob match the .gz" (hasPrefix "bundles/" $path) -}}
    {{- fail (printf "crd-manager: %s is past the 1 MiB of a ConfigMap; %s, or name its URL in policy.sources" $path $way) -}}
  {{- end -}}
  {{- $name := printf "%s-%s" $fullname (sha256sum $path | trunc 10) -}}
  {{- $_ := set $configMaps $name (dict "key" (regexReplaceAll "[^-._a-zA-Z0-9]" (base $path) "_") "text" $text "fromParent" (hasKey ($.files | default dict) $path)) -}}
  {{- $sources = append $sources (dict "configMap" $name) -}}
  {{- $digests = append $digests (sha256sum $text) -}}
{{- end -}}
{{- with ($values.helmReleases).namespaces }}{{ $sources = append $sources (dict "helmReleases" (dict "namespaces" .)) }}{{ end -}}
{{- $sources = concat $sources $values.policy.sources -}}
{{- if not (or $sources $rules) }}{{ fail "crd-manager: the policy is empty; set parentCRDs.glob, bundles, helmReleases.namespaces, or policy.embedded, sources or rules. After --reuse-values, which hides a new chart's values, use --reset-then-reuse-values" }}{{ end -}}

{{- $spec := dict "manager" (include "crd-manager.name" .chart) "sources" $sources "rules" $rules -}}
{{- $_ := set . "revision" (list (include "crd-manager.image" .chart) $spec $digests | toJson | sha256sum | trunc 12) -}}
{{- /* After the hash: suspending must not roll the operators. */ -}}
{{- $_ := set . "spec" (set $spec "suspend" $values.policy.suspend) -}}
{{- $_ := set . "sources" $configMaps -}}
{{- $_ := set . "texts" $texts -}}
{{- end -}}

{{- define "crd-manager.manager" -}}
{{- include "crd-manager.resolve" . -}}
{{- $chart := .chart -}}
{{- $values := .chart.Values -}}
{{- $webhookPort := include "crd-manager.webhookPort" $chart -}}
{{- if eq $webhookPort "8080" }}{{ fail "crd-manager: webhook.port: 8080 is the manager's HTTP port" }}{{ end -}}
{{- include "crd-manager.findKinds" . -}}
{{- $stamp := dict "crdmanager.cattle.io/revision" .revision -}}
{{- $policy := dict "apiVersion" "crdmanager.cattle.io/v1alpha1" "kind" "CRDPolicy" "metadata" (dict "name" .spec.manager "annotations" $stamp) "spec" .spec | toYaml -}}
{{- if gt (len $policy) 250000 }}{{ fail "crd-manager: the policy is past the 250 kB that fit a pod's annotations; move part of it to a CRDPolicy of your own" }}{{ end -}}
{{- include "crd-manager.kindsRole" . }}
{{- range $name, $source := .sources }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "crd-manager.metadata" (list $chart (trimPrefix (include "crd-manager.fullname" $chart) $name)) | nindent 2 }}
  annotations:
    {{- toYaml $stamp | nindent 4 }}
    {{- if $source.fromParent }}
    {{- /* It is no part of the revision: a new number alone must not roll the operators. */}}
    crdmanager.cattle.io/parent-chart: {{ printf "%s/%s" $.parent.Chart.Name $.parent.Chart.Version | quote }}
    {{- end }}
{{- if hasPrefix "\x1f\x8b" $source.text }}
binaryData:
  {{ quote $source.key }}: {{ b64enc $source.text }}
{{- else }}
data:
  {{ quote $source.key }}: {{ quote $source.text }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "crd-manager.metadata" (list $chart "") | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- include "crd-manager.selector" $chart | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "crd-manager.selector" $chart | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The manager applies the policy: a chart cannot, on a cluster that does not know the kind yet. It is
        # part of the pod, so that one which starts again after a failed upgrade still has its own.
        {{- merge (dict "crdmanager.cattle.io/policy-file" (print $policy "\n")) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "crd-manager.fullname" $chart }}
      {{- include "crd-manager.scheduling" $chart | nindent 6 }}
      {{- with $values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if gt (int $values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "crd-manager.selector" $chart | nindent 14 }}
      {{- end }}
      containers:
        - name: manager
          {{- include "crd-manager.container" $chart | nindent 10 }}
          args:
            - run
            - --namespace={{ $chart.Release.Namespace }}
            - --name={{ .spec.manager }}
            - --policy-file=/etc/crd-manager/policy.yaml
            - --revision={{ .revision }}
            - --distribution={{ $values.distribution }}
            - --suspend={{ $values.suspend }}
            - --remove-after={{ $values.removeAfter | default "1h" }}
            {{- if not (include "crd-manager.backup" $chart) }}
            - --no-backup
            {{- else if ne (include "crd-manager.backupNamespace" $chart) $chart.Release.Namespace }}
            - --backup-namespace={{ include "crd-manager.backupNamespace" $chart }}
            {{- end }}
            {{- range (include "crd-manager.remote" $chart | fromJson).allow }}
            - {{ printf "--allow-source=%s" . | replace "$" "$$" | replace "," "%2C" | quote }}
            {{- end }}
            {{- with $webhookPort }}
            - --webhook-listen=:{{ . }}
            - --webhook-cert-dir=/var/run/crd-manager/webhook
            {{- end }}
            - --log-level={{ $values.logLevel }}
            - --log-format={{ $values.logFormat }}
          env:
            - name: GOMEMLIMIT
              value: {{ include "crd-manager.heapLimit" $chart | quote }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- with $webhookPort }}
            - {name: webhook, containerPort: {{ . }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 9
            timeoutSeconds: 3
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          volumeMounts:
            - {name: policy, mountPath: /etc/crd-manager, readOnly: true}
            {{- if $webhookPort }}
            - {name: webhook, mountPath: /var/run/crd-manager/webhook, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if $webhookPort }}
        - name: webhook
          # Optional, so that repairs do not wait for a certificate.
          secret: {secretName: {{ include "crd-manager.webhookSecret" $chart | quote }}, optional: true}
        {{- end }}
        - name: policy
          downwardAPI:
            items:
              - path: policy.yaml
                fieldRef: {fieldPath: "metadata.annotations['crdmanager.cattle.io/policy-file']"}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- include "crd-manager.handOver" . }}
{{- include "crd-manager.waitHook" . }}
{{- include "crd-manager.uninstallHooks" . }}
{{- end -}}
