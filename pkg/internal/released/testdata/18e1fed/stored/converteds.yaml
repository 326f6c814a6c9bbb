apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    crdmanager.cattle.io/markers: argo-delete,argo-prune,flux,helm,wrangler
    crdmanager.cattle.io/record: '{"format":1,"sources":["fa1ec55368e4"],"ca":3254148405,"types":3395932417,"webhook":true,"judged":{"source":"a51f535f0a0d"},"elements":"Lk5fGFZPizBYMNMadL4xS7BD5+zAVop5yJHFu82pOyTommOt9EC6TA=="}'
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  creationTimestamp: "2026-12-31T09:49:26Z"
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
          f:webhook:
            .: {}
            f:clientConfig:
              .: {}
              f:caBundle: {}
              f:service:
                .: {}
                f:name: {}
                f:namespace: {}
                f:port: {}
            f:conversionReviewVersions: {}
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
    time: "2026-12-31T09:49:27Z"
  name: converteds.example.com
  resourceVersion: "295"
  uid: a9aaf611-f364-409a-86b4-484f98afeb91
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJmekNDQVNXZ0F3SUJBZ0lVWHZEaHRFeGtLVU1oeGlYRHY4ZnJ1aVVlajRVd0NnWUlLb1pJemowRUF3SXcKRkRFU01CQUdBMVVFQXd3SlkyOXVkbVZ5ZEdWeU1DQVhEVEkyTVRJek1UQTVORGt4TTFvWUR6SXhNall4TWpBMwpNRGswT1RFeldqQVVNUkl3RUFZRFZRUUREQWxqYjI1MlpYSjBaWEl3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPClBRTUJCd05DQUFURlFaWDRVd25xeSt0bUpXMFRkMk8wSFpESytmSkIwUG9vT2pweXdlYnltdkVsTTVFVkwwUTEKb1ZVb1ZnQXoyNWE3TXFDY2hjbkNwNUE0c2ZjZ2dlN2hvMU13VVRBZEJnTlZIUTRFRmdRVXJ5N1B3aGdhQWUxTApZeU9TVjBoeU8rMmEzSzR3SHdZRFZSMGpCQmd3Rm9BVXJ5N1B3aGdhQWUxTFl5T1NWMGh5TysyYTNLNHdEd1lEClZSMFRBUUgvQkFVd0F3RUIvekFLQmdncWhrak9QUVFEQWdOSUFEQkZBaUVBN0ZZZ0pFZmpjb1d3OFIrQmNOWlgKaE1VZG1LcThGQVp0enZFZ0c0Zk53c3dDSUVGeXBVdXhIWU9STCtneXNKWmp2SUpNeFhlcXlnd3RxOW1iR2JCYgpjVXB1Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
        service:
          name: converter
          namespace: shop
          port: 443
      conversionReviewVersions:
      - v1
  group: example.com
  names:
    kind: Converted
    listKind: ConvertedList
    plural: converteds
    singular: converted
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
    storage: false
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
status:
  acceptedNames:
    kind: Converted
    listKind: ConvertedList
    plural: converteds
    singular: converted
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:26Z"
    message: no conflicts found
    reason: NoConflicts
    status: "True"
    type: NamesAccepted
  - lastTransitionTime: "2026-12-31T09:49:27Z"
    message: the initial names have been accepted
    reason: InitialNamesAccepted
    status: "True"
    type: Established
  storedVersions:
  - v2
