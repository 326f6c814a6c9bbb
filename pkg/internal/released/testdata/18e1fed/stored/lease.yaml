apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  creationTimestamp: "2026-12-31T09:49:19Z"
  managedFields:
  - apiVersion: coordination.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:acquireTime: {}
        f:holderIdentity: {}
        f:leaseDurationSeconds: {}
        f:leaseTransitions: {}
        f:renewTime: {}
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:50:02Z"
  name: crd-manager-shop
  namespace: shop
  resourceVersion: "391"
  uid: b8ce1e26-5657-4ea4-b8b3-0e0b91531393
spec:
  acquireTime: "2026-12-31T09:49:26.497934Z"
  holderIdentity: vm_95422f14-fa41-4a4c-a579-0a471b8114cb
  leaseDurationSeconds: 10
  leaseTransitions: 1
  renewTime: "2026-12-31T09:50:02.789583Z"
