# Field names and types are those of prometheus-federator's API. Its clients write null for
# what is unset, so nearly everything is nullable.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: projecthelmcharts.helm.cattle.io
spec:
  group: helm.cattle.io
  scope: Namespaced
  names:
    kind: ProjectHelmChart
    plural: projecthelmcharts
    singular: projecthelmchart
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Status
          type: string
          jsonPath: .status.status
        - name: System Namespace
          type: string
          jsonPath: .status.systemNamespace
        - name: Release Namespace
          type: string
          jsonPath: .status.releaseNamespace
        - name: Release Name
          type: string
          jsonPath: .status.releaseName
        - name: Target Namespaces
          type: string
          jsonPath: .status.targetNamespaces
      schema:
        openAPIV3Schema:
          description: A request to a project operator to deploy its chart for one project's namespaces.
          type: object
          properties:
            spec:
              description: What to deploy, and for which namespaces.
              type: object
              properties:
                helmApiVersion:
                  description: Picks the operator, and so the chart, that serves this object.
                  nullable: true
                  type: string
                projectNamespaceSelector:
                  description: Selects the project's namespaces, where the operator does not derive them from a project label.
                  type: object
                  nullable: true
                  properties:
                    matchExpressions:
                      description: Conditions on a namespace's labels, all of which must hold.
                      nullable: true
                      type: array
                      items:
                        description: One condition on one label.
                        type: object
                        properties:
                          key:
                            description: The label to look at.
                            nullable: true
                            type: string
                          operator:
                            description: In, NotIn, Exists or DoesNotExist.
                            nullable: true
                            type: string
                          values:
                            description: The values for In and NotIn.
                            nullable: true
                            type: array
                            items:
                              nullable: true
                              type: string
                    matchLabels:
                      description: Labels that a namespace must carry.
                      nullable: true
                      type: object
                      additionalProperties:
                        nullable: true
                        type: string
                values:
                  description: Helm values laid over the chart's own.
                  nullable: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              description: What the operator last did.
              type: object
              properties:
                dashboardValues:
                  description: Values that the deployed chart publishes for dashboards, such as its URLs.
                  nullable: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                releaseName:
                  description: The name of the Helm release.
                  nullable: true
                  type: string
                releaseNamespace:
                  description: The namespace that the release is installed in.
                  nullable: true
                  type: string
                status:
                  description: The state of the deployment, in a word.
                  nullable: true
                  type: string
                statusMessage:
                  description: The state of the deployment, explained.
                  nullable: true
                  type: string
                systemNamespace:
                  description: The namespace of the operator's own HelmChart and HelmRelease objects.
                  nullable: true
                  type: string
                targetNamespaces:
                  description: The namespaces that the release covers.
                  nullable: true
                  type: array
                  items:
                    nullable: true
                    type: string
