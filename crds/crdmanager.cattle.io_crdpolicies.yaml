---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: crdpolicies.crdmanager.cattle.io
spec:
  group: crdmanager.cattle.io
  names:
    kind: CRDPolicy
    listKind: CRDPolicyList
    plural: crdpolicies
    singular: crdpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.summary
      name: Status
      type: string
    - jsonPath: .status.distribution
      name: Distribution
      priority: 1
      type: string
    - jsonPath: .status.servedBy
      name: Served By
      priority: 1
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      priority: 1
      type: boolean
    - jsonPath: .status.lastServedTime
      name: Last Served
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CRDPolicy says which CustomResourceDefinitions must be present, where their definitions come
          from, and how far crd-manager may go to keep them so. Deleting it leaves every CRD in place.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what the policy asks for.
            properties:
              manager:
                default: default
                description: Manager is the --name of the deployment that serves this
                  policy.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              rules:
                description: Rules say how CRDs are treated. Later rules override
                  earlier ones, field by field.
                items:
                  description: Rule sets how the CRDs that match its name are treated.
                  properties:
                    accept:
                      description: |-
                        Accept lists findings to apply even though they harm stored objects or step backward, as plan
                        prints them: Kind:path or Kind:version, and then @ and the source's digest. Each works once for a
                        CRD. A path covers what lies under it. A glob may accept only paths under status, and those stand.
                      items:
                        maxLength: 1024
                        pattern: ^(FieldRemoved|FieldTyped|TypeChanged|RequiredAdded|EnumValueRemoved|EnumAdded|BoundTightened|PatternChanged|FormatChanged|NullableRemoved|DefaultChanged|ListTypeChanged|MapTypeChanged|UnknownFieldsPruned|RuleAdded|SchemaChanged|VersionRemoved|VersionUnserved|StorageChanged|SubresourceRemoved|SubresourceChanged|SelectableFieldRemoved|NameRemoved|NameChanged|ScopeChanged|ConversionChanged):.+$
                        type: string
                      maxItems: 2000
                      type: array
                      x-kubernetes-list-type: atomic
                    adopt:
                      description: Adopt says when an existing CRD becomes this policy's.
                        The default is Never, and IfUnclaimed for a CRD of helmReleases.
                      enum:
                      - Never
                      - IfUnclaimed
                      - Always
                      type: string
                    assumeNewer:
                      description: |-
                        AssumeNewer takes the source to be newer than the live CRD, unless its release number is lower, or it
                        was applied before the current one. What the source lacks is then removed, if that harms no stored object.
                      type: boolean
                    fields:
                      description: Fields are paths, such as spec.dataSource, that
                        must exist in the live schema.
                      items:
                        maxLength: 1024
                        pattern: ^([^.\[\]{}"\s]+|"([^"\\]|\\.)*")(\[\]|\{\}|\.([^.\[\]{}"\s]+|"([^"\\]|\\.)*"))*$
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    mode:
                      description: Mode is how far the manager goes. The default is
                        Manage.
                      enum:
                      - Manage
                      - CreateOnly
                      - Require
                      - Ignore
                      type: string
                    name:
                      description: |-
                        Name is a CRD name, or a glob in which * is any run of characters and ? is one.
                        A glob applies to the CRDs that this policy's sources and exact rules name. One with mode
                        Require that matches none of those applies to the CRDs in the cluster.
                      maxLength: 253
                      pattern: ^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$
                      type: string
                    optional:
                      description: Optional CRDs are reported, but do not hold Ready
                        back.
                      type: boolean
                    overrideDistribution:
                      description: OverrideDistribution lets this policy write a CRD
                        that k3s or rke2 provides.
                      type: boolean
                    protect:
                      description: |-
                        Protect is the protection against deletion, and with Schema against narrowing. The default is Delete for an owned CRD,
                        and None for any other.
                      enum:
                      - None
                      - Prune
                      - Delete
                      - Schema
                      type: string
                    removeAfter:
                      description: |-
                        RemoveAfter is how long what the source has dropped is kept after its release has switched, such as
                        30m or never. The default is the manager's --remove-after.
                      maxLength: 32
                      pattern: ^(never|0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h))+)$
                      type: string
                    rollback:
                      description: |-
                        Rollback takes the CRD to exactly its source, although that is older, as far as harms no stored
                        object. It works once, until it is taken out and set again.
                      type: boolean
                    versions:
                      description: |-
                        Versions must be served, and stay so when the source drops them. The default is the
                        source's served versions, or else any.
                      items:
                        maxLength: 63
                        pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: accept needs an exact CRD name, not a glob, but for paths
                      under status
                    rule: '!has(self.accept) || !(self.name.contains(''*'') || self.name.contains(''?''))
                      || [0, 1, 2, 3].all(i, i >= size(self.accept) || self.accept[i].contains('':status''))'
                  - message: overrideDistribution needs an exact CRD name, not a glob
                    rule: '!has(self.overrideDistribution) || !(self.name.contains(''*'')
                      || self.name.contains(''?''))'
                  - message: name must be a full CRD name, such as widgets.example.com,
                      or a glob
                    rule: self.name.contains('*') || self.name.contains('.')
                maxItems: 2000
                type: array
                x-kubernetes-list-type: atomic
              sources:
                description: Sources hold the definitions of the CRDs.
                items:
                  description: Source is one place that holds CRD definitions.
                  properties:
                    chart:
                      description: Chart is a Helm chart. Its CRDs are those of "helm
                        template --include-crds".
                      properties:
                        digest:
                          description: Digest, if set, must be that of the archive
                            or of its OCI manifest.
                          pattern: ^(sha256:[0-9a-f]{64})?$
                          type: string
                        namespace:
                          description: Namespace is the release's namespace, as the
                            templates see it. The default is default.
                          maxLength: 63
                          type: string
                        plainHTTP:
                          description: PlainHTTP speaks to an oci:// registry without
                            TLS.
                          type: boolean
                        ref:
                          description: Ref is an oci:// reference, the URL of an archive,
                            a name in Repo, or a path under --bundle-dir.
                          maxLength: 2048
                          minLength: 1
                          type: string
                        release:
                          description: Release is the release's name, as the templates
                            see it. The default is release-name.
                          maxLength: 53
                          type: string
                        repo:
                          description: Repo is the URL of a chart repository.
                          maxLength: 2048
                          type: string
                        secret:
                          description: Secret names a Secret in the manager's namespace,
                            with credentials or a CA for the server.
                          maxLength: 253
                          type: string
                        values:
                          description: Values override the chart's own. Whoever can
                            read the policy can read them.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: Version is the chart's exact version. A registry
                            and a repository need one.
                          maxLength: 128
                          type: string
                      required:
                      - ref
                      type: object
                    configMap:
                      description: ConfigMap names a ConfigMap in the manager's namespace.
                        Every key is read, plain or gzip.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    directory:
                      description: Directory is a folder under the manager's --bundle-dir.
                        One with a kustomization is built.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path that stays under --bundle-dir
                        rule: '!self.startsWith(''/'') && !(''/'' + self + ''/'').contains(''/../'')'
                    embedded:
                      description: Embedded names a bundle that is compiled into the
                        manager.
                      type: string
                    exclude:
                      description: Exclude has the names or globs of CRDs that are
                        not taken from this source.
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    helmReleases:
                      description: HelmReleases are releases in the cluster. Their
                        CRDs are those in their charts' crds folders.
                      properties:
                        names:
                          description: Names are those of releases, or globs. The
                            default is all.
                          items:
                            maxLength: 63
                            pattern: ^[a-z0-9*?]([-a-z0-9.*?]*[a-z0-9*?])?$
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        namespaces:
                          description: Namespaces are exact names, since whoever can
                            write a Secret in one can forge a release there.
                          items:
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                      required:
                      - namespaces
                      type: object
                    recursive:
                      description: Recursive reads the directory's subfolders too.
                      type: boolean
                    remote:
                      description: Remote is a file or an archive on a web server,
                        or an artifact in an OCI registry.
                      properties:
                        digest:
                          description: Digest, if set, must be that of the file or
                            of the artifact's manifest.
                          pattern: ^(sha256:[0-9a-f]{64})?$
                          type: string
                        plainHTTP:
                          description: PlainHTTP speaks to an oci:// registry without
                            TLS.
                          type: boolean
                        secret:
                          description: Secret names a Secret in the manager's namespace,
                            with credentials or a CA for the server.
                          maxLength: 253
                          type: string
                        url:
                          description: URL starts with https://, http:// or oci://.
                          maxLength: 2048
                          pattern: ^(https?|oci)://
                          type: string
                      required:
                      - url
                      type: object
                    validate:
                      description: Validate says what becomes of a field that no CRD
                        has. The default is Strict.
                      enum:
                      - Strict
                      - Warn
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of embedded, directory, configMap, chart,
                      remote and helmReleases
                    rule: '[has(self.embedded), has(self.directory), has(self.configMap),
                      has(self.chart), has(self.remote), has(self.helmReleases)].exists_one(set,
                      set)'
                  - message: recursive goes with directory
                    rule: '!has(self.recursive) || !self.recursive || has(self.directory)'
                maxItems: 2000
                type: array
                x-kubernetes-list-type: atomic
              suspend:
                description: Suspend stops all writes to CRDs and their objects. Reporting
                  goes on.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: a policy needs at least one source or rule
              rule: (has(self.sources) && size(self.sources) > 0) || (has(self.rules)
                && size(self.rules) > 0)
          status:
            default:
              observedGeneration: -1
            description: |-
              Status is what the manager last saw. Its default tells kstatus readers, such as Flux,
              that no manager has looked at a new policy yet.
            properties:
              conditions:
                description: |-
                  Conditions are Ready, Synced and Degraded, with Reconciling while Ready is false and NeedsAttention
                  while Degraded is true.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              crds:
                description: CRDs has an entry for each CRD of the policy, sorted
                  by name.
                items:
                  description: CRDStatus is the state of one CRD under a policy.
                  properties:
                    behind:
                      description: Behind is true when a managed CRD lacks a version,
                        field, type or subresource of its source.
                      type: boolean
                    degraded:
                      description: Degraded is true when a person should look at this
                        CRD.
                      type: boolean
                    direction:
                      description: |-
                        Direction says how the source was judged against the live CRD, when it was adopted or the
                        source last changed.
                      type: string
                    directionSign:
                      description: DirectionSign is the evidence for Direction.
                      type: string
                    fenced:
                      description: Fenced are the first few paths at which an update
                        has closed the schema to new values.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    fields:
                      description: Fields are what a gate must find in the live schema,
                        from the rule.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    findings:
                      description: |-
                        Findings are the differences that remain between the source and the live CRD, the harmful
                        ones first. The list is capped; "crd-manager plan --policy" shows all.
                      items:
                        description: Finding is one difference between a source and
                          a live CRD. It never holds an object's values.
                        properties:
                          accept:
                            description: Accept is what a rule has to list to accept
                              the finding, if it is held.
                            type: string
                          count:
                            description: Count is the number of stored objects that
                              the change would harm.
                            type: integer
                          id:
                            description: ID is Kind:path or Kind:version, as a rule's
                              accept takes it.
                            type: string
                          message:
                            description: Message says what differs.
                            type: string
                          objects:
                            description: Objects names the first few of them, as namespace/name.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - id
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    generation:
                      description: Generation is the CRD's generation when it was
                        judged.
                      format: int64
                      type: integer
                    kept:
                      description: Kept is what the CRD has beyond its source, and
                        why. The list is capped.
                      items:
                        description: Kept is one thing that a CRD has beyond its source.
                        properties:
                          id:
                            description: ID is that of the finding which would take
                              it away.
                            type: string
                          reason:
                            description: Reason is why it is kept.
                            type: string
                        required:
                        - id
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    lastReady:
                      description: |-
                        LastReady is what the CRD served when it was last ready, if it is not ready now. The gates
                        of earlier revisions check this.
                      properties:
                        fields:
                          description: Fields must exist in the live schema.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        versions:
                          description: Versions must be served. None means any.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    message:
                      description: Message is the cause and the next step, for people.
                      type: string
                    migration:
                      description: Migration is the progress of rewriting stored objects.
                      properties:
                        done:
                          description: Done is the number of objects rewritten so
                            far.
                          type: integer
                        total:
                          description: Total is the number of objects to rewrite,
                            as far as is known.
                          type: integer
                      required:
                      - done
                      - total
                      type: object
                    mode:
                      description: Mode is the mode in force, which is Require for
                        a CRD of the distribution.
                      enum:
                      - Manage
                      - CreateOnly
                      - Require
                      - Ignore
                      type: string
                    name:
                      description: Name is the CRD's name.
                      type: string
                    optional:
                      description: Optional CRDs do not hold the policy's Ready back.
                      type: boolean
                    owned:
                      description: Owned is true when the CRD is this policy's.
                      type: boolean
                    owner:
                      description: Owner is this policy, another one, a Helm release,
                        Flux, a field manager or the like.
                      type: string
                    protection:
                      description: 'Protection is what is really in force: None, Markers
                        or Enforced.'
                      type: string
                    provided:
                      description: Provided holds digests of the spec that the distribution
                        last wrote, for a CRD of its own.
                      type: string
                    ready:
                      description: Ready is true when the CRD is usable now.
                      type: boolean
                    reason:
                      description: Reason is the cause of the state, as a constant
                        for programs.
                      type: string
                    record:
                      description: Record is a copy of the CRD's record, from which
                        what is kept is put back if the CRD is replaced or deleted.
                      type: string
                    recreatedAt:
                      description: RecreatedAt is when the CRD last came back under
                        a new UID, without its objects.
                      format: date-time
                      type: string
                    removeAt:
                      description: RemoveAt is when the wait ends, after which what
                        is kept goes if nothing holds its release.
                      format: date-time
                      type: string
                    schemaProtection:
                      description: |-
                        SchemaProtection says whether protect: Schema is in force, if a rule asks for it: Enforced,
                        Inactive or NotApplicable. Message has the cause.
                      type: string
                    sharedLastReady:
                      description: SharedLastReady is the position, from 1, of LastReady
                        in the status's sharedNeeds.
                      type: integer
                    sharedNeeds:
                      description: SharedNeeds is the position, from 1, of Versions
                        and Fields in the status's sharedNeeds.
                      type: integer
                    spent:
                      description: Spent are the rule's accepts that have been used,
                        and no longer count. The list is capped.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    state:
                      description: State sums the CRD up in a word.
                      type: string
                    uid:
                      description: UID is the CRD's UID, or the last one seen while
                        it is missing.
                      type: string
                    versions:
                      description: Versions are what a gate must find served. None
                        means any.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - owned
                  - ready
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              distribution:
                description: Distribution is k3s, rke2, other or unknown.
                type: string
              fromPolicyFile:
                description: FromPolicyFile is true if that manager replaces the spec
                  from its --policy-file at each start.
                type: boolean
              lastServedTime:
                description: |-
                  LastServedTime is when a manager last took the policy up, or changed this status. It stands
                  still while nothing changes. "crd-manager status" tells whether the manager is alive.
                format: date-time
                type: string
              leaderElection:
                description: LeaderElection is true if that manager holds a lease,
                  by which others can tell that it is gone.
                type: boolean
              notes:
                description: Notes tell of what does no harm now, and that a person
                  should know.
                items:
                  description: Note is something that a person should know about a
                    policy.
                  properties:
                    message:
                      description: Message is the cause and the next step.
                      type: string
                    reason:
                      description: Reason is Retired, ObjectsForbidden or SourceWarning.
                      type: string
                    subject:
                      description: Subject is the CRD or the API group that the note
                        is about.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes, or -1 before the first look.
                format: int64
                type: integer
              readyRevisions:
                description: ReadyRevisions are the last few revisions that reached
                  Ready, oldest first.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              removeAfter:
                description: RemoveAfter is that manager's --remove-after.
                type: string
              revision:
                description: |-
                  Revision is the --revision of the manager that wrote this status, if the policy and its
                  sources were that revision's.
                type: string
              servedBy:
                description: ServedBy is the namespace and name of the manager that
                  serves the policy.
                type: string
              sharedNeeds:
                description: |-
                  SharedNeeds holds the entries' versions and fields, each list once, if the status would
                  otherwise be too large to store.
                items:
                  description: Needs are what a gate checks of a CRD.
                  properties:
                    fields:
                      description: Fields must exist in the live schema.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    versions:
                      description: Versions must be served. None means any.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              sources:
                description: Sources has an entry for each chart and remote source
                  that was read.
                items:
                  description: SourceStatus is what was read from a chart or a remote
                    source.
                  properties:
                    digest:
                      description: Digest is that of what was read. A source's digest
                        can be set to it.
                      type: string
                    name:
                      description: Name is the source's address, with a chart's version.
                      type: string
                  required:
                  - digest
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              summary:
                description: Summary counts the CRDs by state, in one line.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label value, so it has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
