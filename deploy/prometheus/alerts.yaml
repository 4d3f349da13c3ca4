# Alerts for Billet. Each has an entry in docs/operations/runbook.md, and a test in alerts_test.yaml.
#
# Gauges are read with `max`: when one replica takes over from another, both have series for a
# while.
groups:
  - name: billet-fleet
    rules:
      - alert: BilletTargetStale
        expr: max by (pool) (billet_targets{state="stale"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has targets with no fresh report: {{ $value }}"
          runbook: docs/operations/runbook.md#billettargetstale

      # A workload that is gated, or whose pool is paused, waits because somebody said so.
      - alert: BilletLongWait
        expr: max by (pool, reason) (billet_longest_wait_seconds{reason!~"gated|paused"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A workload in pool {{ $labels.pool }} has waited for long: {{ $labels.reason }}"
          runbook: docs/operations/runbook.md#billetlongwait

      - alert: BilletWorkloadOverdue
        expr: >-
          max by (pool) (billet_workloads_overdue) > 0
          or sum by (pool) (
            (billet_overdue_total unless last_over_time(billet_overdue_total[1h] offset 15m))
            or increase(billet_overdue_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Workloads were placed in pool {{ $labels.pool }}, and no report shows them"
          runbook: docs/operations/runbook.md#billetworkloadoverdue

      # A counter's series begins at its first event, which `increase` alone would miss.
      - alert: BilletDrift
        expr: >-
          sum by (pool) (
            (billet_drifts_total unless last_over_time(billet_drifts_total[1h] offset 15m))
            or increase(billet_drifts_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Workloads in pool {{ $labels.pool }} are not where they were placed"
          runbook: docs/operations/runbook.md#billetdrift

      - alert: BilletRuleFailed
        expr: >-
          sum by (pool, task, cause) (
            (billet_rule_failures_total
              unless last_over_time(billet_rule_failures_total[1h] offset 15m))
            or increase(billet_rule_failures_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "In pool {{ $labels.pool }}, {{ $labels.task }} {{ $labels.cause }}"
          runbook: docs/operations/runbook.md#billetrulefailed

      - alert: BilletPoolNearlyFull
        expr: >-
          max by (pool, resource) (billet_capacity_room)
          / (max by (pool, resource) (billet_capacity_ceiling) > 0) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Pool {{ $labels.pool }} has {{ $value | humanizePercentage }} of its
            {{ $labels.resource }} left
          runbook: docs/operations/runbook.md#billetpoolnearlyfull

      - alert: BilletFailoverAtRisk
        expr: max by (pool) (billet_failover_domains{state="at_risk"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has domains whose loss it would not survive: {{ $value }}"
          runbook: docs/operations/runbook.md#billetfailoveratrisk

  - name: billet-services
    rules:
      - alert: BilletConsumerLag
        expr: max by (stream) (billet_consumer_lag_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Messages in {{ $labels.stream }} wait for over a minute"
          runbook: docs/operations/runbook.md#billetconsumerlag

      - alert: BilletOutboxStuck
        expr: max(billet_outbox_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Decisions are stored, but their events do not reach NATS
          runbook: docs/operations/runbook.md#billetoutboxstuck

      # Each service is named, so that one which never started is missed too.
      - alert: BilletServiceDown
        expr: >-
          (
            label_replace(vector(1), "service", "capacity-reporting", "", "")
            or label_replace(vector(1), "service", "placement", "", "")
            or label_replace(vector(1), "service", "placement-sync", "", "")
            or label_replace(vector(1), "service", "pending-cleanup", "", "")
            or label_replace(vector(1), "service", "query", "", "")
          )
          unless on (service) time() - billet_heartbeat_time_seconds < 150
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} is at work"
          runbook: docs/operations/runbook.md#billetservicedown
