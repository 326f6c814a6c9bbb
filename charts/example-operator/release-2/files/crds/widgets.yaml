apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  labels:
    app.kubernetes.io/version: 2.0.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer}
                shape: {type: string}
            status:
              type: object
              properties:
                size: {type: integer}
                shape: {type: string}
                release: {type: integer}
                reconciles: {type: integer}
