# crd-manager as a k3s or rke2 add-on, for Kubernetes 1.30 and later. Set the image, and copy this
# file to /var/lib/rancher/k3s/server/manifests/ or /var/lib/rancher/rke2/server/manifests/.
# Generated from the chart by scripts/addon.sh.
---
# The backups outlast the manager.
apiVersion: v1
kind: Namespace
metadata:
  name: crd-manager-backups
  labels:
    objectset.rio.cattle.io/prune: "false"
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    fluxcd.controlplane.io/prune: disabled
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crd-manager
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
---
# For the operators that gate on a policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crd-manager.kube-system-gate
rules:
  - apiGroups: [crdmanager.cattle.io]
    resources: [crdpolicies]
    verbs: [get, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
---
# To inspect and migrate the objects of the CRDs that the manager keeps current.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crd-manager.kube-system-kinds
rules:
  - apiGroups: ["helm.cattle.io"]
    resources: ["helmreleases","helmreleases/status","projecthelmcharts","projecthelmcharts/status"]
    verbs: ["get","list","watch","update"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crd-manager.kube-system
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch]
  # To trim storedVersions after a migration.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [update]
  - apiGroups: [crdmanager.cattle.io]
    resources: [crdpolicies]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [crdmanager.cattle.io]
    resources: [crdpolicies/status]
    verbs: [update]
  # To tell enforced protection from markers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch]
  # To know how long a write to an object may be under way, and whether admission may change it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations, mutatingadmissionpolicies]
    verbs: [list]
  # To see whether another manager, which has one of our policies or CRDs, is alive.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  # Events about a cluster-scoped object go to the namespace "default".
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Kubernetes fills in the rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crd-manager.kube-system-objects
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        crdmanager.cattle.io/aggregate-to: "default"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crd-manager.kube-system-kinds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crd-manager.kube-system-kinds}
subjects:
  - {kind: ServiceAccount, name: crd-manager, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crd-manager.kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crd-manager.kube-system}
subjects:
  - {kind: ServiceAccount, name: crd-manager, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crd-manager.kube-system-objects
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crd-manager.kube-system-objects}
subjects:
  - {kind: ServiceAccount, name: crd-manager, namespace: "kube-system"}
---
# The manager cannot read its backups back.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crd-manager.kube-system-backup
  namespace: "crd-manager-backups"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crd-manager
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [crd-manager-default]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crd-manager.kube-system-backup
  namespace: "crd-manager-backups"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crd-manager.kube-system-backup}
subjects:
  - {kind: ServiceAccount, name: crd-manager, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crd-manager
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crd-manager}
subjects:
  - {kind: ServiceAccount, name: crd-manager, namespace: "kube-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: crd-manager
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
spec:
  selector:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crd-manager
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: crd-manager
    app.kubernetes.io/instance: "crd-manager"
    app.kubernetes.io/component: manager
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: crd-manager
      app.kubernetes.io/instance: "crd-manager"
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/component: manager
        app.kubernetes.io/instance: crd-manager
        app.kubernetes.io/name: crd-manager
      annotations:
        # The manager applies the policy: a chart cannot, on a cluster that does not know the kind yet. It is
        # part of the pod, so that one which starts again after a failed upgrade still has its own.
        crdmanager.cattle.io/policy-file: |
          apiVersion: crdmanager.cattle.io/v1alpha1
          kind: CRDPolicy
          metadata:
            annotations:
              crdmanager.cattle.io/revision: be371ac3bca5
            name: default
          spec:
            manager: default
            rules:
            - adopt: IfUnclaimed
              name: '*.helm.cattle.io'
            sources:
            - embedded: prometheus-federator
            - embedded: helm-controller
            suspend: false
    spec:
      serviceAccountName: crd-manager
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: cattle.io/os
          operator: Equal
          value: linux
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoExecute
          key: node-role.kubernetes.io/etcd
          operator: Exists
      priorityClassName: "system-cluster-critical"
      containers:
        - name: manager
          image: "crd-manager:v0.3.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          args:
            - run
            - --namespace=kube-system
            - --name=default
            - --policy-file=/etc/crd-manager/policy.yaml
            - --revision=be371ac3bca5
            - --distribution=auto
            - --suspend=false
            - --remove-after=1h
            - --backup-namespace=crd-manager-backups
            - --log-level=info
            - --log-format=text
          env:
            - name: GOMEMLIMIT
              value: "256MiB"
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 9
            timeoutSeconds: 3
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          volumeMounts:
            - {name: policy, mountPath: /etc/crd-manager, readOnly: true}
      volumes:
        - name: policy
          downwardAPI:
            items:
              - path: policy.yaml
                fieldRef: {fieldPath: "metadata.annotations['crdmanager.cattle.io/policy-file']"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: crd-manager.kube-system-guard
  labels:
    crdmanager.cattle.io/guard: "true"
    objectset.rio.cattle.io/prune: "false"
  # The guard outlives its release, or a second "helm uninstall" would get through.
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    fluxcd.controlplane.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        crdmanager.cattle.io/protect: "true"
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
  validations:
    - expression: >-
        has(oldObject.metadata.annotations) &&
        'crdmanager.cattle.io/allow-delete' in oldObject.metadata.annotations &&
        oldObject.metadata.annotations['crdmanager.cattle.io/allow-delete'] == 'true'
      # Not Invalid, on which Flux's force would try a delete of its own.
      reason: Forbidden
      messageExpression: >-
        'deleting this CRD deletes all of its objects. To allow it: kubectl annotate crd ' +
        oldObject.metadata.name + ' crdmanager.cattle.io/allow-delete=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: crd-manager.kube-system-guard
  labels:
    crdmanager.cattle.io/guard: "true"
    objectset.rio.cattle.io/prune: "false"
  # The guard outlives its release, or a second "helm uninstall" would get through.
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    fluxcd.controlplane.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  policyName: crd-manager.kube-system-guard
  validationActions: [Deny]
