# The chart through the distribution's helm controller. Copy the archive from "make dist" to
# /var/lib/rancher/k3s/server/static/charts/ on every server, and this file to
# /var/lib/rancher/k3s/server/manifests/. rke2 serves no static charts: give it the archive
# in base64 as spec.chartContent instead.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: crd-manager
  namespace: kube-system
spec:
  chart: https://%{KUBERNETES_API}%/static/charts/crd-manager-0.3.0.tgz
  targetNamespace: kube-system
  # The default is to uninstall the release after a failure.
  failurePolicy: abort
  valuesContent: |
    name: default
    priorityClassName: system-cluster-critical
    image:
      repository: registry.example.com/crd-manager
