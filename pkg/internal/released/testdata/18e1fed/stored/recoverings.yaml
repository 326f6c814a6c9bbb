apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    crdmanager.cattle.io/recovering: '{"added":["v1"],"served":["v2"]}'
  creationTimestamp: "2026-12-31T09:49:20Z"
  generation: 5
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
    time: "2026-12-31T09:49:21Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:storedVersions: {}
    manager: kubectl-patch
    operation: Update
    subresource: status
    time: "2026-12-31T09:49:40Z"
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
    time: "2026-12-31T09:49:40Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:crdmanager.cattle.io/recovering: {}
      f:spec:
        f:versions: {}
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:49:56Z"
  name: recoverings.example.com
  resourceVersion: "379"
  uid: 2c1667eb-e9c8-4e5a-92db-84d382eb72cb
spec:
  conversion:
    strategy: None
  group: example.com
  names:
    kind: Recovering
    listKind: RecoveringList
    plural: recoverings
    singular: recovering
  scope: Namespaced
  versions:
  - name: v2
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              shape:
                type: string
              size:
                type: integer
            type: object
        type: object
    served: true
    storage: false
  - name: v3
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
  - name: v1
    schema:
      openAPIV3Schema:
        description: Put back by crd-manager migrate, until its objects have moved.
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: false
status:
  acceptedNames:
    kind: Recovering
    listKind: RecoveringList
    plural: recoverings
    singular: recovering
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:21Z"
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
  - v2
  - v3
