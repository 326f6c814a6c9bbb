apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"uid":"f9a0c4b1-8d17-4d8d-ad49-3d32537d4dc5","sources":["8d37def47cb5","3a808f9d6253"],"types":2522544018,"judged":{"source":"94202afa33e6","direction":"Newer","sign":"the
      highest served version goes from v1 to v2"},"elements":"Lk5fGEyTUIdWT4swWDDTGlrhO6d0vjFLk63/p7BD5+zAVop5yJHFu82pOyTX7yBz6JpjrfRAukw="}'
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
    time: "2026-12-31T09:49:26Z"
  name: borroweds.example.com
  resourceVersion: "289"
  uid: f9a0c4b1-8d17-4d8d-ad49-3d32537d4dc5
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Borrowed
    listKind: BorrowedList
    plural: borroweds
    singular: borrowed
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                type: string
              shape:
                description: Carried by crd-manager from a newer version, until the
                  update is through.
                type: string
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: true
  - name: v2
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                description: Kept by crd-manager until it is known that no object
                  would lose a value here.
                type: string
              shape:
                type: string
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: false
status:
  acceptedNames:
    kind: Borrowed
    listKind: BorrowedList
    plural: borroweds
    singular: borrowed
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
