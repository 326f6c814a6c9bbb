crd-manager:
  parentCRDs:
    glob: files/crds/*.yaml
    template: true
  policy:
    rules:
      # An earlier release of this chart installed them, from templates/ or crds/.
      - {name: "*", adopt: Always}
  # Rancher installs the main chart as soon as this one is deployed.
  waitHook:
    enabled: true
