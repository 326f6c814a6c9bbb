image: registry.example.com/example-operator:v0.1.0

crd-manager:
  parentCRDs:
    glob: files/crds/*.yaml
  rbac:
    objectGroups: [example.com]
  gate:
    serviceAccounts:
      - name: example-operator
