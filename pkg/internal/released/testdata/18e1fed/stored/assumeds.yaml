apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"uid":"3d004173-e487-4b7f-8001-f9c1a4f10597","sources":["668fe58bc926"],"labels":["app.kubernetes.io/version"],"annotations":["example.com/team"],"types":1980276653,"judged":{"source":"97a8070dd58c","direction":"Newer","sign":"that
      is assumed"},"assumed":true,"elements":"Lk5fGLBD5+zIkcW7zak7JOiaY60="}'
    example.com/team: shop
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2026-12-31T09:49:20Z"
  generation: 3
  labels:
    app.kubernetes.io/version: 2.0.0
    crdmanager.cattle.io/policy: shop
    crdmanager.cattle.io/protect: "true"
    objectset.rio.cattle.io/prune: "false"
  managedFields:
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:acceptedNames:
          f:kind: {}
          f:listKind: {}
          f:plural: {}
          f:singular: {}
        f:conditions:
          k:{"type":"Established"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"NamesAccepted"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
    manager: kube-apiserver
    operation: Update
    subresource: status
    time: "2026-12-31T09:49:20Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:conversion:
          .: {}
          f:strategy: {}
        f:group: {}
        f:names:
          f:kind: {}
          f:listKind: {}
          f:plural: {}
          f:singular: {}
        f:scope: {}
    manager: someone
    operation: Update
    time: "2026-12-31T09:49:20Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:argocd.argoproj.io/sync-options: {}
          f:crdmanager.cattle.io/markers: {}
          f:crdmanager.cattle.io/record: {}
          f:example.com/team: {}
          f:helm.sh/resource-policy: {}
          f:kustomize.toolkit.fluxcd.io/prune: {}
        f:labels:
          .: {}
          f:app.kubernetes.io/version: {}
          f:crdmanager.cattle.io/policy: {}
          f:crdmanager.cattle.io/protect: {}
          f:objectset.rio.cattle.io/prune: {}
      f:spec:
        f:versions: {}
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:49:33Z"
  name: assumeds.example.com
  resourceVersion: "327"
  uid: 3d004173-e487-4b7f-8001-f9c1a4f10597
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Assumed
    listKind: AssumedList
    plural: assumeds
    singular: assumed
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: true
status:
  acceptedNames:
    kind: Assumed
    listKind: AssumedList
    plural: assumeds
    singular: assumed
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:20Z"
    message: no conflicts found
    reason: NoConflicts
    status: "True"
    type: NamesAccepted
  - lastTransitionTime: "2026-12-31T09:49:20Z"
    message: the initial names have been accepted
    reason: InitialNamesAccepted
    status: "True"
    type: Established
  storedVersions:
  - v1
