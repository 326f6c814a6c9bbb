apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"uid":"7d95e476-3d19-450e-90d0-990654d404ee","sources":["4c5f84339514","cca540b7202f"],"types":2895222008,"judged":{"source":"aff4632aadbc","direction":"Unknown","sign":"no
      release version, API version or controller-gen version tells"},"elements":"Lk5fGFrhO6d2dB5If3hra5zFkzewQ+fsyJHFu82pOyTommOt"}'
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2026-12-31T09:49:22Z"
  generation: 2
  labels:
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
    time: "2026-12-31T09:49:22Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:argocd.argoproj.io/sync-options: {}
          f:crdmanager.cattle.io/markers: {}
          f:crdmanager.cattle.io/record: {}
          f:helm.sh/resource-policy: {}
          f:kustomize.toolkit.fluxcd.io/prune: {}
        f:labels:
          .: {}
          f:crdmanager.cattle.io/policy: {}
          f:crdmanager.cattle.io/protect: {}
          f:objectset.rio.cattle.io/prune: {}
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
        f:versions: {}
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:49:27Z"
  name: fenceds.example.com
  resourceVersion: "297"
  uid: 7d95e476-3d19-450e-90d0-990654d404ee
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Fenced
    listKind: FencedList
    plural: fenceds
    singular: fenced
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                enum:
                - '(no new value: crd-manager is about to remove or retype this field)'
                type: string
              size:
                type: integer
              tier:
                enum:
                - gold
                - silver
                type: string
            type: object
        type: object
    served: true
    storage: true
status:
  acceptedNames:
    kind: Fenced
    listKind: FencedList
    plural: fenceds
    singular: fenced
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:22Z"
    message: no conflicts found
    reason: NoConflicts
    status: "True"
    type: NamesAccepted
  - lastTransitionTime: "2026-12-31T09:49:22Z"
    message: the initial names have been accepted
    reason: InitialNamesAccepted
    status: "True"
    type: Established
  storedVersions:
  - v1
