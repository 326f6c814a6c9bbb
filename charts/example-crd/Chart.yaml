apiVersion: v2
name: example-crd
description: A Rancher *-crd chart that leaves its CRDs to crd-manager. Run "helm dependency update" first.
version: 0.1.0
annotations:
  catalog.cattle.io/hidden: "true"
  catalog.cattle.io/namespace: cattle-example-system
  catalog.cattle.io/release-name: example-crd
dependencies:
  - name: crd-manager
    version: ">= 0.3.0-0"
    repository: file://../crd-manager
    condition: crd-manager.enabled
