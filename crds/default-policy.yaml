# The built-in policy. On k3s and rke2 it only checks for the helm-controller bundle's CRDs.
apiVersion: crdmanager.cattle.io/v1alpha1
kind: CRDPolicy
metadata:
  name: default
spec:
  sources:
    - embedded: prometheus-federator
    - embedded: helm-controller
  rules:
    # Copies that an older operator left behind come under management.
    - name: "*.helm.cattle.io"
      adopt: IfUnclaimed
