# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a stale target, counted once across two replicas, and not a cordoned one
    interval: 1m
    input_series:
      - {series: 'billet_targets{pool="hcp", state="stale", instance="a"}', values: 2x15 0x10}
      - {series: 'billet_targets{pool="hcp", state="stale", instance="b"}', values: 2x15 0x10}
      - {series: 'billet_targets{pool="vms", state="cordoned", instance="a"}', values: 1x25}
    alert_rule_test:
      - {alertname: BilletTargetStale, eval_time: 9m}
      - alertname: BilletTargetStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pool: hcp, severity: warning}
            exp_annotations:
              summary: "Pool hcp has targets with no fresh report: 2"
              runbook: docs/operations/runbook.md#billettargetstale
      - {alertname: BilletTargetStale, eval_time: 17m}

  - name: a long wait, unless somebody asked for it
    interval: 1m
    input_series:
      - {series: 'billet_longest_wait_seconds{pool="hcp", reason="quota"}', values: 0+60x30}
      - {series: 'billet_longest_wait_seconds{pool="hcp", reason="gated"}', values: 0+60x30}
      - {series: 'billet_longest_wait_seconds{pool="vms", reason="paused"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: BilletLongWait, eval_time: 19m}
      - alertname: BilletLongWait
        eval_time: 22m
        exp_alerts:
          - exp_labels: {pool: hcp, reason: quota, severity: warning}
            exp_annotations:
              summary: "A workload in pool hcp has waited for long: quota"
              runbook: docs/operations/runbook.md#billetlongwait

  - name: overdue, for as long as it is held, and for a while if it was released
    interval: 1m
    input_series:
      - {series: 'billet_workloads_overdue{pool="holds"}', values: 0x4 1x40}
      - {series: 'billet_workloads_overdue{pool="releases"}', values: 0x45}
      - {series: 'billet_overdue_total{pool="releases"}', values: _x5 1x40}
    alert_rule_test:
      - {alertname: BilletWorkloadOverdue, eval_time: 4m}
      - alertname: BilletWorkloadOverdue
        eval_time: 6m
        exp_alerts:
          - &held
            exp_labels: {pool: holds, severity: warning}
            exp_annotations:
              summary: Workloads were placed in pool holds, and no report shows them
              runbook: docs/operations/runbook.md#billetworkloadoverdue
          - exp_labels: {pool: releases, severity: warning}
            exp_annotations:
              summary: Workloads were placed in pool releases, and no report shows them
              runbook: docs/operations/runbook.md#billetworkloadoverdue
      - {alertname: BilletWorkloadOverdue, eval_time: 40m, exp_alerts: [*held]}

  - name: the first drift, and a later one
    interval: 1m
    input_series:
      - {series: 'billet_drifts_total{pool="hcp"}', values: _x5 1x34 2x30}
    alert_rule_test:
      - {alertname: BilletDrift, eval_time: 4m}
      - alertname: BilletDrift
        eval_time: 5m
        exp_alerts: &drifted
          - exp_labels: {pool: hcp, severity: warning}
            exp_annotations:
              summary: Workloads in pool hcp are not where they were placed
              runbook: docs/operations/runbook.md#billetdrift
      - {alertname: BilletDrift, eval_time: 30m}
      - {alertname: BilletDrift, eval_time: 42m, exp_alerts: *drifted}
      - {alertname: BilletDrift, eval_time: 65m}

  - name: a rule that failed once
    interval: 1m
    input_series:
      - series: 'billet_rule_failures_total{pool="gpu", task="preempt", cause="took over 20 s"}'
        values: _x5 1x30
    alert_rule_test:
      - {alertname: BilletRuleFailed, eval_time: 4m}
      - alertname: BilletRuleFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pool: gpu, task: preempt, cause: took over 20 s, severity: warning}
            exp_annotations:
              summary: In pool gpu, preempt took over 20 s
              runbook: docs/operations/runbook.md#billetrulefailed
      - {alertname: BilletRuleFailed, eval_time: 30m}

  - name: a pool that is nearly full of one resource, but not of one that it lacks
    interval: 1m
    input_series:
      - {series: 'billet_capacity_room{pool="hcp", resource="nic"}', values: 5x20}
      - {series: 'billet_capacity_ceiling{pool="hcp", resource="nic"}', values: 100x20}
      - {series: 'billet_capacity_room{pool="hcp", resource="cpu"}', values: 11x20}
      - {series: 'billet_capacity_ceiling{pool="hcp", resource="cpu"}', values: 100x20}
      - {series: 'billet_capacity_room{pool="hcp", resource="gpu"}', values: 0x20}
      - {series: 'billet_capacity_ceiling{pool="hcp", resource="gpu"}', values: 0x20}
    alert_rule_test:
      - {alertname: BilletPoolNearlyFull, eval_time: 14m}
      - alertname: BilletPoolNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {pool: hcp, resource: nic, severity: warning}
            exp_annotations:
              summary: Pool hcp has 5% of its nic left
              runbook: docs/operations/runbook.md#billetpoolnearlyfull

  - name: a loss that is not covered for long, and not one that a drain uncovers for a while
    interval: 1m
    input_series:
      - {series: 'billet_failover_domains{pool="vms", state="at_risk"}', values: 2x20}
      - {series: 'billet_failover_domains{pool="hcp", state="at_risk"}', values: 1x10 0x10}
      - {series: 'billet_failover_domains{pool="hcp", state="covered"}', values: 3x20}
    alert_rule_test:
      - {alertname: BilletFailoverAtRisk, eval_time: 14m}
      - alertname: BilletFailoverAtRisk
        eval_time: 16m
        exp_alerts:
          - exp_labels: {pool: vms, severity: warning}
            exp_annotations:
              summary: "Pool vms has domains whose loss it would not survive: 2"
              runbook: docs/operations/runbook.md#billetfailoveratrisk

  - name: lag that lasts, and not a burst
    interval: 1m
    input_series:
      - {series: 'billet_consumer_lag_seconds{stream="BILLET_INTENTS"}', values: 0+60x15}
      - {series: 'billet_consumer_lag_seconds{stream="BILLET_REPORTS"}', values: 0x5 90 120 90 0x7}
    alert_rule_test:
      - {alertname: BilletConsumerLag, eval_time: 6m}
      - alertname: BilletConsumerLag
        eval_time: 8m
        exp_alerts:
          - exp_labels: {stream: BILLET_INTENTS, severity: critical}
            exp_annotations:
              summary: Messages in BILLET_INTENTS wait for over a minute
              runbook: docs/operations/runbook.md#billetconsumerlag

  - name: a stuck outbox, until it drains
    interval: 1m
    input_series:
      - {series: billet_outbox_age_seconds, values: 0 0 0+60x6 0x5}
    alert_rule_test:
      - {alertname: BilletOutboxStuck, eval_time: 4m}
      - alertname: BilletOutboxStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Decisions are stored, but their events do not reach NATS
              runbook: docs/operations/runbook.md#billetoutboxstuck
      - {alertname: BilletOutboxStuck, eval_time: 10m}

  - name: a service that stopped or never started, and not one that has a replica left
    interval: 1m
    input_series:
      - {series: 'billet_heartbeat_time_seconds{service="placement"}', values: 0+60x5}
      - {series: 'billet_heartbeat_time_seconds{service="query", instance="a"}', values: 0+60x5}
      - {series: 'billet_heartbeat_time_seconds{service="query", instance="b"}', values: 0+60x60}
      - {series: 'billet_heartbeat_time_seconds{service="placement-sync"}', values: 0+60x60}
      - {series: 'billet_heartbeat_time_seconds{service="capacity-reporting"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: BilletServiceDown, eval_time: 1m}
      - alertname: BilletServiceDown
        eval_time: 6m
        exp_alerts:
          - &never_started
            exp_labels: {service: pending-cleanup, severity: critical}
            exp_annotations:
              summary: No replica of pending-cleanup is at work
              runbook: docs/operations/runbook.md#billetservicedown
      - alertname: BilletServiceDown
        eval_time: 10m
        exp_alerts: &both
          - *never_started
          - exp_labels: {service: placement, severity: critical}
            exp_annotations:
              summary: No replica of placement is at work
              runbook: docs/operations/runbook.md#billetservicedown
      - {alertname: BilletServiceDown, eval_time: 60m, exp_alerts: *both}
