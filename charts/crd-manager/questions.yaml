questions:
  - variable: image.repository
    label: Image
    description: The repository that you pushed the crd-manager image to.
    type: string
    required: true
    group: General
  - variable: replicas
    label: Replicas
    description: A second replica stands by.
    type: int
    min: 1
    max: 3
    default: 1
    group: General
  - variable: distribution
    label: Distribution
    description: On k3s and rke2, helmcharts and helmchartconfigs get no write.
    type: enum
    options: [auto, k3s, rke2, other]
    default: auto
    group: General
  - variable: suspend
    label: Suspend
    description: Keep reporting, but write to no CRD. Set this while you restore a backup.
    type: boolean
    default: false
    group: General
  - variable: removeAfter
    label: Remove after
    description: How long to keep what an upgrade drops, for the old operator and for a rollback. For example 30m, 24h or never.
    type: string
    default: 1h
    group: Protection
  - variable: guard.enabled
    label: Delete guard
    description: Refuse to delete protected CRDs. The guard stays after an uninstall.
    type: boolean
    default: true
    group: Protection
  - variable: backup.enabled
    label: Backups
    description: Before an accepted loss, save the harmed objects in Secrets.
    type: boolean
    default: true
    group: Protection
  - variable: networkPolicy.enabled
    label: NetworkPolicy
    description: Admit traffic to the manager's HTTP port, and to no other.
    type: boolean
    default: false
    group: Protection
  - variable: serviceMonitor.enabled
    label: ServiceMonitor
    description: Needs the Prometheus operator's CRDs.
    type: boolean
    default: false
    group: Monitoring
    show_subquestion_if: true
    subquestions:
      - variable: alerts.enabled
        label: Alert rules
        type: boolean
        default: false
