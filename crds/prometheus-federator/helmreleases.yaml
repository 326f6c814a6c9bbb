# Field names and types are those of prometheus-federator's API. Its clients write null for
# what is unset, so nearly everything is nullable.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.cattle.io
spec:
  group: helm.cattle.io
  scope: Namespaced
  names:
    kind: HelmRelease
    plural: helmreleases
    singular: helmrelease
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Release Name
          type: string
          jsonPath: .spec.release.name
        - name: Release Namespace
          type: string
          jsonPath: .spec.release.namespace
        - name: Version
          type: string
          jsonPath: .status.version
        - name: State
          type: string
          jsonPath: .status.state
      schema:
        openAPIV3Schema:
          description: A Helm release whose resources are held to what Helm last deployed.
          type: object
          properties:
            spec:
              description: Which release to hold.
              type: object
              properties:
                release:
                  description: Identifies the release.
                  type: object
                  properties:
                    name:
                      description: The release's name.
                      nullable: true
                      type: string
                    namespace:
                      description: The namespace of the release's Helm record.
                      nullable: true
                      type: string
            status:
              description: What was last seen of the release.
              type: object
              properties:
                conditions:
                  description: Observations about holding the release.
                  nullable: true
                  type: array
                  items:
                    description: One observation.
                    type: object
                    properties:
                      lastTransitionTime:
                        description: When status last changed.
                        nullable: true
                        type: string
                      lastUpdateTime:
                        description: When the condition was last written.
                        nullable: true
                        type: string
                      message:
                        description: The cause, for people.
                        nullable: true
                        type: string
                      reason:
                        description: The cause, for programs.
                        nullable: true
                        type: string
                      status:
                        description: True, False or Unknown.
                        nullable: true
                        type: string
                      type:
                        description: What is observed.
                        nullable: true
                        type: string
                description:
                  description: Helm's summary of the release's last operation.
                  nullable: true
                  type: string
                notes:
                  description: The chart's rendered notes.
                  nullable: true
                  type: string
                state:
                  description: The state of the release, in a word.
                  nullable: true
                  type: string
                version:
                  description: The release's revision number.
                  type: integer
