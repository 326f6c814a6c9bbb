apiVersion: v1
items:
- apiVersion: v1
  data:
    objects.yaml.gz: H4sIAAAAAAAA/5zOPaoCQRAE4LxPUWy+7/F4WV9DMDJpZ3pxcH6a6dlVPL0segAxqwqKr+Z5JrF01O6pVYbepVjWn9DK7/ZH11Qj4yCbRio6JMoQJiDLWbPvCRAzhl+aEVClKGNJ3ce7uUlQRtRF1jzITcM+Cy23tTO6RgI8PZTxT1++eamuodX4GTuNWzvVnKr6RM8AAAD//ynswT0EAQAA
    parts: ""
  immutable: true
  kind: Secret
  metadata:
    annotations:
      crdmanager.cattle.io/crd: saveds.example.com
      crdmanager.cattle.io/objects: "2"
    creationTimestamp: "2026-12-31T09:49:32Z"
    labels:
      crdmanager.cattle.io/backup: eae363f90dc1
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          .: {}
          f:objects.yaml.gz: {}
          f:parts: {}
        f:immutable: {}
        f:metadata:
          f:annotations:
            .: {}
            f:crdmanager.cattle.io/crd: {}
            f:crdmanager.cattle.io/objects: {}
          f:labels:
            .: {}
            f:crdmanager.cattle.io/backup: {}
        f:type: {}
      manager: crd-manager
      operation: Update
      time: "2026-12-31T09:49:32Z"
    name: backup-saveds.example.com-eae363f90dc1
    namespace: shop
    resourceVersion: "322"
    uid: 66b2a354-cc2b-4aca-8eeb-aa7733d4d8de
  type: crdmanager.cattle.io/backup
kind: List
metadata:
  resourceVersion: ""
