# A check without exp_alerts expects silence.
rule_files: [alerts.yaml]
tests:
  - name: not ready
    interval: 1m
    input_series:
      - series: 'crd_manager_policy_condition{job="crd-manager", namespace="ns", policy="p", condition="Ready"}'
        values: 0x20 1x5
      - series: 'crd_manager_policy_condition{job="crd-manager", namespace="ns", policy="q", condition="Synced"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 5m
        alertname: CRDPolicyNotReady
      - eval_time: 15m
        alertname: CRDPolicyNotReady
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, severity: critical}
            exp_annotations:
              summary: 'Operators that gate on policy p cannot start. See "crd-manager status".'
      - eval_time: 25m
        alertname: CRDPolicyNotReady
  - name: behind
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_behind{job="crd-manager", namespace="ns", policy="p", crd="a.b"}'
        values: 1x20 0x5
      - series: 'crd_manager_crd_behind{job="crd-manager", namespace="ns", policy="p", crd="c.d"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 5m
        alertname: CRDBehindSource
      - eval_time: 15m
        alertname: CRDBehindSource
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'a.b lacks part of its source, so new operators may be waiting. See "crd-manager status".'
      - eval_time: 25m
        alertname: CRDBehindSource
  - name: degraded
    interval: 1m
    input_series:
      - series: 'crd_manager_policy_condition{job="crd-manager", namespace="ns", policy="p", condition="Degraded"}'
        values: 1x80 0x10
      - series: 'crd_manager_policy_condition{job="crd-manager", namespace="ns", policy="q", condition="Degraded"}'
        values: 0x90
      - series: 'crd_manager_policy_condition{job="crd-manager", namespace="ns", policy="q", condition="Ready"}'
        values: 1x90
    alert_rule_test:
      - eval_time: 50m
        alertname: CRDPolicyDegraded
      - eval_time: 70m
        alertname: CRDPolicyDegraded
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, severity: warning}
            exp_annotations:
              summary: 'Policy p needs attention. "crd-manager status" gives the cause and the next step.'
      - eval_time: 85m
        alertname: CRDPolicyDegraded
  - name: blocked
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="a.b", state="Blocked", reason="ObjectsHarmed"}'
        values: 1x90
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="c.d", state="Blocked", reason="Suspended"}'
        values: 1x90
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="e.f", state="Blocked", reason="RemovalPending"}'
        values: 1x90
    alert_rule_test:
      - eval_time: 30m
        alertname: CRDUpdateBlocked
      - eval_time: 70m
        alertname: CRDUpdateBlocked
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'The update of a.b is held. See "crd-manager plan --policy p".'
  - name: contested
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="a.b", state="Contested", reason="RivalWriter"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 2m
        alertname: CRDContested
      - eval_time: 10m
        alertname: CRDContested
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'Another writer keeps overwriting a.b. "crd-manager status" names it.'
  - name: recreated
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_recreated_timestamp_seconds{job="crd-manager", namespace="ns", policy="p", crd="a.b"}'
        values: 60x90
    alert_rule_test:
      - eval_time: 2m
        alertname: CRDRecreated
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'a.b was deleted and created again. Restore its objects.'
      - eval_time: 70m
        alertname: CRDRecreated
  - name: overwritten
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="a.b", state="Foreign", reason="DistributionOverwritten"}'
        values: 1x20
      - series: 'crd_manager_crd_state{job="crd-manager", namespace="ns", policy="p", crd="c.d", state="Foreign", reason="ProvidedByDistribution"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 10m
        alertname: DistributionCRDOverwritten
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'Someone overwrote the distribution''s a.b. "crd-manager status" names the writer.'
  - name: unprotected
    interval: 1m
    input_series:
      - series: 'crd_manager_crd_schema_protected{job="crd-manager", namespace="ns", policy="p", crd="a.b"}'
        values: 0x40
      - series: 'crd_manager_crd_schema_protected{job="crd-manager", namespace="ns", policy="p", crd="c.d"}'
        values: 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: CRDSchemaUnprotected
      - eval_time: 35m
        alertname: CRDSchemaUnprotected
        exp_alerts:
          - exp_labels: {namespace: ns, policy: p, crd: a.b, severity: warning}
            exp_annotations:
              summary: 'Other writers can narrow a.b, although a rule asks for protect: Schema. See "crd-manager status".'
  - name: absent
    interval: 1m
    input_series:
      - series: 'crd_manager_leader{job="crd-manager", namespace="ns"}'
        values: 1x20 0x30
    alert_rule_test:
      - eval_time: 20m
        alertname: CRDManagerAbsent
      - eval_time: 45m
        alertname: CRDManagerAbsent
        exp_alerts:
          - exp_labels: {severity: warning, job: crd-manager, namespace: ns}
            exp_annotations:
              summary: 'No crd-manager is at work, so nothing is repaired and no other alert can fire.'
