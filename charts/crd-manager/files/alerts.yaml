# The chart narrows job=~".+" to its own release. Only severity critical is meant to page.
# Each alert keeps the namespace label, since the routes of an AlertmanagerConfig match on it.
groups:
  - name: crd-manager
    rules:
      - alert: CRDPolicyNotReady
        expr: max by (namespace, policy) (crd_manager_policy_condition{job=~".+", condition="Ready"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Operators that gate on policy {{ $labels.policy }} cannot start. See "crd-manager status".
      - alert: CRDBehindSource
        expr: max by (namespace, policy, crd) (crd_manager_crd_behind{job=~".+"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.crd }} lacks part of its source, so new operators may be waiting. See \"crd-manager status\"."
      - alert: CRDPolicyDegraded
        expr: max by (namespace, policy) (crd_manager_policy_condition{job=~".+", condition="Degraded"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} needs attention. "crd-manager status" gives the cause and the next step.
      - alert: CRDUpdateBlocked
        expr: >-
          max by (namespace, policy, crd)
          (crd_manager_crd_state{job=~".+", state=~"Blocked|Rejected", reason!~"Suspended|RemovalPending"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The update of {{ $labels.crd }} is held. See "crd-manager plan --policy {{ $labels.policy }}".
      - alert: CRDContested
        expr: max by (namespace, policy, crd) (crd_manager_crd_state{job=~".+", state="Contested"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Another writer keeps overwriting {{ $labels.crd }}. "crd-manager status" names it.
      - alert: CRDRecreated
        expr: time() - max by (namespace, policy, crd) (crd_manager_crd_recreated_timestamp_seconds{job=~".+"}) < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.crd }} was deleted and created again. Restore its objects."
      - alert: DistributionCRDOverwritten
        expr: max by (namespace, policy, crd) (crd_manager_crd_state{job=~".+", reason="DistributionOverwritten"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Someone overwrote the distribution's {{ $labels.crd }}. "crd-manager status" names the writer.
      - alert: CRDSchemaUnprotected
        expr: max by (namespace, policy, crd) (crd_manager_crd_schema_protected{job=~".+"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Other writers can narrow {{ $labels.crd }}, although a rule asks for protect: Schema. See \"crd-manager status\"."
      - alert: CRDManagerAbsent
        expr: absent(crd_manager_leader{job=~".+"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No crd-manager is at work, so nothing is repaired and no other alert can fire.
