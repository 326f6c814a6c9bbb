image:
  # The program is in pkg/e2e/example-operator. No image is published.
  repository: registry.example.com/example-operator
  # The default is the chart's appVersion.
  tag: ""

crd-manager:
  parentCRDs:
    glob: files/crds/*.yaml
  policy:
    rules:
      # An earlier release of this chart installed them, from templates/ or crds/.
      - {name: "*", adopt: Always}
  gate:
    serviceAccounts:
      - name: example-operator
