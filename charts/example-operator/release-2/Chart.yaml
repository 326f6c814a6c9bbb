apiVersion: v2
name: example-operator
description: An operator's chart that leaves its CRDs to crd-manager. Run "helm dependency update" first.
version: 2.0.0
appVersion: v2.0.0
dependencies:
  - name: crd-manager
    version: ">= 0.3.0-0"
    repository: file://../crd-manager
    condition: crd-manager.enabled
