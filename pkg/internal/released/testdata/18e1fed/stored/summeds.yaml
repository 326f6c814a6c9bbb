apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"uid":"2c89100d-e146-4f3e-87aa-99d38b699dec","sources":["ec660a7a0f8b"],"types":1163188283,"judged":{"source":"a76103c91627","direction":"Unknown","sign":"no
      release version, API version or controller-gen version tells"},"elements":"Kj57GQ=="}'
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2026-12-31T09:49:20Z"
  generation: 1
  labels:
    crdmanager.cattle.io/policy: shop
    crdmanager.cattle.io/protect: "true"
    objectset.rio.cattle.io/prune: "false"
  managedFields:
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations: {}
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
    manager: someone
    operation: Update
    time: "2026-12-31T09:49:20Z"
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
    time: "2026-12-31T09:49:21Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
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
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:49:27Z"
  name: summeds.example.com
  resourceVersion: "393"
  uid: 2c89100d-e146-4f3e-87aa-99d38b699dec
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Summed
    listKind: SummedList
    plural: summeds
    singular: summed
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
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: true
status:
  acceptedNames:
    kind: Summed
    listKind: SummedList
    plural: summeds
    singular: summed
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:20Z"
    message: no conflicts found
    reason: NoConflicts
    status: "True"
    type: NamesAccepted
  - lastTransitionTime: "2026-12-31T09:49:21Z"
    message: the initial names have been accepted
    reason: InitialNamesAccepted
    status: "True"
    type: Established
  storedVersions:
  - v1
