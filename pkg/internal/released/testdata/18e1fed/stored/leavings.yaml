apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"uid":"e7e0229f-d80e-4302-9ca4-18d71474476a","sources":["3e949a24128f","bd49c903e3c9"],"types":4215460341,"judged":{"source":"c3b34f3e5c0f","direction":"Newer","sign":"the
      highest served version goes from v1 to v2"},"elements":"Lk5fGFZPizBYMNMadL4xS7BD5+zAVop5yJHFu82pOyT0QLpM"}'
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2026-12-31T09:49:22Z"
  generation: 4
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
    time: "2026-12-31T09:49:33Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:storedVersions: {}
    manager: crd-manager
    operation: Update
    subresource: status
    time: "2026-12-31T09:49:33Z"
  name: leavings.example.com
  resourceVersion: "335"
  uid: e7e0229f-d80e-4302-9ca4-18d71474476a
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Leaving
    listKind: LeavingList
    plural: leavings
    singular: leaving
  scope: Namespaced
  versions:
  - name: v2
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
  - deprecated: true
    deprecationWarning: crd-manager has moved this version's objects, and is about
      to remove it
    name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              size:
                type: integer
            type: object
        type: object
    served: false
    storage: false
status:
  acceptedNames:
    kind: Leaving
    listKind: LeavingList
    plural: leavings
    singular: leaving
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
  - v2
