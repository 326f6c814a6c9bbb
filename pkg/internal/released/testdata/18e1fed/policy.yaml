apiVersion: crdmanager.cattle.io/v1alpha1
kind: CRDPolicy
metadata:
  name: shop
  annotations: {crdmanager.cattle.io/revision: r1}
spec:
  manager: shop
  sources:
    - {directory: sources, recursive: true, validate: Warn}
    - chart: {ref: operator, version: 1.2.0, release: operator, namespace: shop, values: {installCRDs: true}}
  rules:
    - {name: "*.example.com", adopt: IfUnclaimed}
    - {name: assumeds.example.com, assumeNewer: true}
    - {name: charteds.example.com, protect: Schema}
    - {name: saveds.example.com, accept: ["FieldRemoved:spec.colour"]}
    - {name: saveds.example.org, accept: ["FieldRemoved:spec.colour"]}
    - {name: helmcharts.helm.cattle.io, mode: Require}
