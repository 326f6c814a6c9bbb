global:
  cattle:
    # Rancher sets this to put a private registry in front of every image.
    systemDefaultRegistry: ""
  # The same, as rke2 passes it.
  # systemDefaultRegistry: ""
  # Used beside imagePullSecrets, as names or as {name}.
  # imagePullSecrets: []

image:
  # To run an image of your own, build it with "make image", push it, and name it here.
  repository: crd-manager
  # The chart's appVersion, which "" also means. "helm upgrade --reuse-values" would keep the old
  # chart's tag: use --reset-then-reuse-values.
  tag: v0.3.0
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of the manager and of its policy. The default is RELEASE.NAMESPACE.
name: ""

policy:
  # Bundles compiled into the manager, adopted if unclaimed. The default is both
  # prometheus-federator and helm-controller, and in a subchart none.
  embedded: null
  # More sources, as in a CRDPolicy: configMap, chart, remote or helmReleases. The manager may fetch the addresses
  # and read the Secrets that they name. Those of bundles, parentCRDs and helmReleases are added for you.
  sources: []
  # As in a CRDPolicy's spec.rules.
  rules: []
  # Keep reporting on this policy's CRDs, but write to none.
  suspend: false

helmReleases:
  # Keep the CRDs in the crds folder of each Helm release in these namespaces current. The namespaces must exist.
  # The manager may then read all their Secrets and ConfigMaps, and whoever can write one there can send it CRDs.
  namespaces: []

# The starts of more addresses that the manager may fetch: for redirects, and for other policies.
allowSources: []
# More Secrets in the release's namespace that the manager may read, for the sources of other policies.
sourceSecrets: []

# Extra sources, as NAME: the text of a CRD file. Use --set-file bundles.NAME=crds.yaml.
# Give a file of more than 1 MiB as the output of "gzip -c crds.yaml | base64".
bundles: {}

# For a parent chart: its CRD files. It must then include "crd-manager.sidecar" in a template.
parentCRDs:
  # For example files/crds/*.yaml. Not crds/, which Helm would install itself. Raise the parent's
  # version with each change of these files: it tells an upgrade from a rollback.
  glob: ""
  # The data-only subchart that holds the files, if they are too large for the parent itself.
  chart: ""
  # Render the files as templates, with the parent's context.
  template: false

# For a parent chart: objects of its own kinds, which Helm cannot create before their CRDs. The files
# are templates. The wait hook applies them once the CRDs are usable, and never deletes one.
parentObjects:
  # For example files/objects/*.yaml.
  glob: ""

rbac:
  # The manager may read and rewrite the objects of each CRD that it keeps current, if the chart can see
  # its file. Name the CRDs of other sources here, or an update that has to read their objects stays
  # Blocked. "crd-manager rbac" prints the list.
  objects: []
  # The same for whole API groups.
  objectGroups: []
  # Also give the manager the rules of each ClusterRole that is labelled
  # crdmanager.cattle.io/aggregate-to: the manager's name.
  aggregate: false

gate:
  # ServiceAccounts that may gate on the policy, as {name, namespace}. The default namespace is
  # the release's.
  serviceAccounts: []
  # Added to that of the init container, which runs as the user 65532 except on OpenShift.
  securityContext: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

guard:
  # A ValidatingAdmissionPolicy that refuses to delete protected CRDs, on Kubernetes 1.30 and
  # later. It stays when the release is uninstalled.
  enabled: true

webhook:
  # Serve protect: Schema, which keeps other writers from narrowing the CRDs of rules that ask for it.
  enabled: false
  port: 9443
  # A write waits this long for a manager that does not answer, and then goes through as it is.
  timeoutSeconds: 3
  # Helm makes the certificate, and keeps it across upgrades, unless one of these two is set.
  certManager:
    enabled: false
    # The default is a CA of the release's own.
    issuerRef: {}
  # A Secret with tls.crt and tls.key for the name SERVICE.NAMESPACE.svc.
  secret: ""
  # That certificate's CA, in PEM. The default is the Secret's ca.crt, which Argo CD and helm template cannot read.
  caBundle: ""

backup:
  # Before an accepted loss, save the harmed objects in Secrets. The manager may then create Secrets in
  # that one namespace, and cannot read them back. They stay when the release is uninstalled.
  enabled: true
  # A namespace that exists. The default is the release's, or in the place of kube-system one that the chart creates.
  namespace: ""

protectHook:
  # Before an upgrade, mark the release's own CRDs, so that Helm leaves those that the chart has dropped.
  enabled: true
  # More CRDs to mark, and to guard against deletion. A name that is neither in the cluster nor in the
  # chart's CRD files stops the upgrade.
  crds: []

waitHook:
  # Have helm install, upgrade and rollback return once this revision's CRDs are usable, or fail.
  enabled: false
  # Keep it below Helm's own --timeout, or Helm gives up without the reason.
  timeout: 4m

# auto, k3s, rke2, other or unknown.
distribution: auto
# Keep reporting, but write to no CRD of any policy that this manager serves.
suspend: false
# How long the fields and versions that a release drops are kept after it has switched, for the old
# operator and for a rollback: a duration such as 0s, 30m or 24h, or never. A rule's removeAfter overrides it.
removeAfter: 1h
logLevel: info
logFormat: text

# With more than one, the others stand by.
replicas: 1
disruptionBudget:
  # Keep one of several replicas running through a drain. With no other node for them, the drain then never ends.
  enabled: false
# Memory is about 60 MiB, and grows with the size of the sources.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# For the manager's container, as in a pod: HTTPS_PROXY and NO_PROXY, say, or SSL_CERT_DIR with a volume.
env: []
extraVolumes: []
extraVolumeMounts: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  # A PrometheusRule, for the metrics that the ServiceMonitor scrapes.
  enabled: false
  labels: {}
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the HTTP port. None means all.
  from: []
