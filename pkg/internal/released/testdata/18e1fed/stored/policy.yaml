apiVersion: crdmanager.cattle.io/v1alpha1
kind: CRDPolicy
metadata:
  annotations:
    crdmanager.cattle.io/revision: r1
  creationTimestamp: "2026-12-31T09:49:22Z"
  generation: 2
  managedFields:
  - apiVersion: crdmanager.cattle.io/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:crdmanager.cattle.io/revision: {}
      f:spec:
        .: {}
        f:manager: {}
        f:rules: {}
        f:sources: {}
    manager: crd-manager
    operation: Update
    time: "2026-12-31T09:49:26Z"
  - apiVersion: crdmanager.cattle.io/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          .: {}
          k:{"type":"Degraded"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"NeedsAttention"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Synced"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:crds: {}
        f:distribution: {}
        f:fromPolicyFile: {}
        f:leaderElection: {}
        f:observedGeneration: {}
        f:readyRevisions: {}
        f:revision: {}
        f:servedBy: {}
        f:summary: {}
    manager: crd-manager
    operation: Update
    subresource: status
    time: "2026-12-31T09:50:02Z"
  name: shop
  resourceVersion: "389"
  uid: 11d00e9f-3f9f-4814-85ef-1bfa2744a0fa
spec:
  manager: shop
  rules:
  - adopt: IfUnclaimed
    name: '*.example.com'
  - assumeNewer: true
    name: assumeds.example.com
  - name: charteds.example.com
    protect: Schema
  - accept:
    - FieldRemoved:spec.colour
    name: saveds.example.com
  - accept:
    - FieldRemoved:spec.colour
    name: saveds.example.org
  - mode: Require
    name: helmcharts.helm.cattle.io
  sources:
  - directory: sources
    recursive: true
    validate: Warn
  - chart:
      namespace: shop
      ref: operator
      release: operator
      values:
        installCRDs: true
      version: 1.2.0
status:
  conditions:
  - lastTransitionTime: "2026-12-31T09:49:22Z"
    message: Every required CRD is usable.
    observedGeneration: 2
    reason: AllReady
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-31T09:49:31Z"
    message: 'Not current: borroweds.example.com (Blocked), hiddens.example.com (Blocked).'
    observedGeneration: 2
    reason: CRDsNotCurrent
    status: "False"
    type: Synced
  - lastTransitionTime: "2026-12-31T09:49:31Z"
    message: 'borroweds.example.com: The update removes version v1, so 1 object would
      lose a value at spec.colour (default/a). Change the objects, or accept "VersionRemoved:v1"
      in the manager''s --policy-file (the chart''s policy.rules), since edits to
      the live policy are undone at its next start. Also: hiddens.example.com (Blocked).'
    observedGeneration: 2
    reason: ObjectsHarmed
    status: "True"
    type: Degraded
  - lastTransitionTime: "2026-12-31T09:49:31Z"
    message: 'borroweds.example.com: The update removes version v1, so 1 object would
      lose a value at spec.colour (default/a). Change the objects, or accept "VersionRemoved:v1"
      in the manager''s --policy-file (the chart''s policy.rules), since edits to
      the live policy are undone at its next start. Also: hiddens.example.com (Blocked).'
    observedGeneration: 2
    reason: Error
    status: "True"
    type: NeedsAttention
  crds:
  - direction: Newer
    directionSign: that is assumed
    generation: 3
    mode: Manage
    name: assumeds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: 3d004173-e487-4b7f-8001-f9c1a4f10597
    versions:
    - v1
  - degraded: true
    direction: Newer
    directionSign: the highest served version goes from v1 to v2
    findings:
    - count: 1
      id: VersionRemoved:v1
      message: removes version v1, so 1 object would lose a value at spec.colour
      objects:
      - default/a
    - id: StorageChanged:v2
      message: moves storage to version v2
    generation: 2
    message: The update removes version v1, so 1 object would lose a value at spec.colour
      (default/a). Change the objects, or accept "VersionRemoved:v1" in the manager's
      --policy-file (the chart's policy.rules), since edits to the live policy are
      undone at its next start.
    mode: Manage
    name: borroweds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: ObjectsHarmed
    state: Blocked
    uid: f9a0c4b1-8d17-4d8d-ad49-3d32537d4dc5
    versions:
    - v2
  - generation: 1
    message: 'The level protect: Schema is not in force: the manager serves no webhook;
      set the chart''s webhook.enabled.'
    mode: Manage
    name: charteds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    schemaProtection: Inactive
    state: Current
    uid: a2bb1deb-c66b-44f5-b16c-7e5486930e93
    versions:
    - v1
  - generation: 1
    mode: Manage
    name: converteds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: a9aaf611-f364-409a-86b4-484f98afeb91
    versions:
    - v1
    - v2
  - direction: Unknown
    directionSign: no release version, API version or controller-gen version tells
    generation: 3
    mode: Manage
    name: fenceds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: 7d95e476-3d19-450e-90d0-990654d404ee
    versions:
    - v1
  - generation: 1
    message: k3s-supervisor@node-1 provides this CRD, so it gets no write.
    mode: Require
    name: helmcharts.helm.cattle.io
    owned: false
    owner: k3s-supervisor@node-1
    protection: None
    provided: '{"format":1,"uid":"5d6f31f4-4285-4e3a-8867-43284f6e76ce","types":130596417,"elements":"KsT0pEB9DzqwQ+fsyJHFu82pOyTommOt"}'
    ready: true
    reason: ProvidedByDistribution
    state: Foreign
    uid: 5d6f31f4-4285-4e3a-8867-43284f6e76ce
  - degraded: true
    direction: Newer
    directionSign: the highest served version goes from v1 to v2
    findings:
    - id: VersionRemoved:v1
      message: removes version v1
    - id: StorageChanged:v2
      message: moves storage to version v2
    generation: 3
    message: Another writer removed fields that the source cannot bring back, so objects
      may hold values that cannot be read, and that a rewrite would destroy. Put the
      fields back, or accept "VersionRemoved:v1" in the manager's --policy-file (the
      chart's policy.rules), since edits to the live policy are undone at its next
      start.
    mode: Manage
    name: hiddens.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: InspectionFailed
    state: Blocked
    uid: ec8cd816-ecc2-4f40-b346-f567a9d06de1
    versions:
    - v2
  - direction: Newer
    directionSign: the highest served version goes from v1 to v2
    generation: 5
    mode: Manage
    name: leavings.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: e7e0229f-d80e-4302-9ca4-18d71474476a
    versions:
    - v2
  - direction: Unknown
    directionSign: no release version, API version or controller-gen version tells
    generation: 3
    mode: Manage
    name: saveds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: e7e70393-b8e2-464a-9edf-f346f3193ad7
    versions:
    - v1
  - direction: Unknown
    directionSign: no release version, API version or controller-gen version tells
    generation: 3
    mode: Manage
    name: saveds.example.org
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: b890c025-acbe-4ef2-b616-925d42c39662
    versions:
    - v1
  - direction: Unknown
    directionSign: no release version, API version or controller-gen version tells
    generation: 1
    mode: Manage
    name: summeds.example.com
    owned: true
    owner: policy shop
    protection: Markers
    ready: true
    reason: UpToDate
    state: Current
    uid: 2c89100d-e146-4f3e-87aa-99d38b699dec
    versions:
    - v1
  distribution: other
  fromPolicyFile: true
  leaderElection: true
  observedGeneration: 2
  readyRevisions:
  - r1
  revision: r1
  servedBy: shop/shop
  summary: '11/11 ready: 2 Blocked, 8 Current, 1 Foreign'
