# Rows that exist only once something was removed. It comes first, because a week passes in it.
# The rest must take under ten minutes, or its tombstones are pruned.
removals:
  before:
    - pool: {report_ttl: 1d}
    - queue: {name: pruned}
    - remove_queue: {name: pruned}
    - request: {workload: forgotten}
    - delete: forgotten
    - wait: 604800
    - stored: (SELECT pruned_revision > 0 FROM pools)
    - queue: {name: removed}
    - remove_queue: {name: removed}
    - report: {target: n1, capacity: {cpu: 4}}
    - request: {workload: alone, gang: {name: alone, size: 1}, resources: {cpu: 1}}
    - stored: EXISTS (SELECT FROM gangs)
    - delete: alone
    - stored: (SELECT count(DISTINCT kind) = 3 FROM tombstones)
    - report: {target: retired, capacity: {cpu: 4}}
    - remove_target: {name: retired}
  after:
    - request: {workload: forgotten, resources: {cpu: 4}}
    - expect: {forgotten: placed n1, alone: released}

# Every field of a policy, a target, a report and a request.
settings:
  before:
    - pool:
        strategy: pack
        rank_by: [cpu]
        prefer_fewer_guests: true
        fit_against: ceiling
        overcommit: {cpu: 150}
        default_resources: {memory: 1Gi}
        learn: [memory]
        actions: [allocate, preempt]
        in_quota_reclaim: true
        on_overdue: release
        new_targets: cordoned
        max_moves: 3
        report_ttl: 2h
        provision_timeout: 3h
        lost_after: 4h
        retry_after: 5h
        probe_timeout: 6h
        eviction_timeout: 7h
        stale_gang_after: 8h
        min_runtime: 9h
        starvation_after: 10h
    - target:
        name: east
        shard: east-shard
        labels: {zone: a, tier: gold}
        taints: [dedicated, licensed]
        ceiling: {cpu: 64}
        headroom: {memory: 1Gi}
        overcommit: {cpu: 200}
    - target: {name: spare, schedulable: false}
    - report:
        target: east
        capacity: {cpu: 8, memory: 64Gi}
        ceiling: {memory: 128Gi}
        requested: {cpu: 12, memory: 8Gi}
        usage: {cpu: 2500m, memory: 6Gi}
        ready: [guest-1, guest-2]
        not_ready: [guest-3]
        counted: {guest-3: {memory: 1Gi}}
        finished: [guest-0]
        labels: {rack: r1}
    - report: {target: sick, capacity: {cpu: 8}, healthy: false}
    - report: {target: spare, current: false}
    - headers: {traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01}
    - request:
        workload: Café d'Été/1
        resources: {cpu: 8}
        selector: {zone: [a, b]}
        avoid: {rack: r9}
        prefer: {tier: gold}
        tolerations: [dedicated, licensed]
        group: cafes
        spread_by: zone
        max_per_domain: 2
        priority: 5
        movable: true
        metadata: {owner: 'a "quoted" \ name'}
    - headers: {}
    - request: {workload: gated, gates: [approval], tolerations: [dedicated, licensed]}
    - request: {workload: guest-1, resources: {cpu: 6}, running_on: east}
    - pause: {}
    - expect: {Café d'Été/1: placed east, gated: waiting paused, guest-1: running east}
  ask:
    fill: {resources: {cpu: 8}, tolerations: [dedicated, licensed]}
    plan: {messages: [{type: pool.paused, paused: false}, {type: workload.deleted, workload: gated}]}
  after:
    - provisioned: {workload: Café d'Été/1, shard: east-shard, attempt: latest}
    - request: {workload: gated, tolerations: [dedicated, licensed]}
    - expect: {Café d'Été/1: {type: workload.confirmed}, gated: waiting paused}
    - pause: {paused: false}
    - expect: {gated: placed east}

# What reports and the provisioner say after a placement.
reality:
  before:
    - pool: {report_ttl: 1d, provision_timeout: 1m, lost_after: 5m, retry_after: 1h}
    - report: {target: n1, capacity: {cpu: 8}}
    - request: {workload: overdue, resources: {cpu: 1}}
    - request: {workload: lost, resources: {cpu: 1}}
    - report: {target: n1, capacity: {cpu: 8}, requested: {cpu: 1}, ready: [lost]}
    - report: {target: n1, capacity: {cpu: 8}}
    - wait: 300
    - expect: {lost: lost, overdue: {type: workload.overdue}}
    - request: {workload: missing, resources: {cpu: 1}}
    - request: {workload: deleted, resources: {cpu: 1}}
    - report: {target: n1, capacity: {cpu: 8}, requested: {cpu: 2}, ready: [missing, deleted]}
    - report: {target: n1, capacity: {cpu: 8}, requested: {cpu: 1}, ready: [deleted]}
    - delete: deleted
    - request: {workload: refused, resources: {cpu: 1}}
    - refused: {workload: refused, message: no such image}
    - request: {workload: second-try, resources: {cpu: 1}}
    - report: {target: n2, capacity: {cpu: 2}}
    - expect: {refused: placed n2}
    - refused: {workload: second-try}
    - expect: {second-try: placed n2}
    - report: {target: n2, capacity: {cpu: 2}, requested: {cpu: 2}, ready: [refused, second-try]}
  after:
    - stopped: {workload: lost}
    - report: {target: n1, capacity: {cpu: 8}}
    - expect: {lost: placed n1}
    - report: {target: n1, capacity: {cpu: 8}, requested: {cpu: 2}, ready: [lost, overdue]}
    - expect: {lost: running n1, overdue: running n1, missing: running n1}
    - wait: 300
    - expect: {missing: lost}

reclaim:
  before:
    - pool: {report_ttl: 1d, eviction_timeout: 1d}
    - queue: {name: org, quota: {gpu: 4}, limit: {gpu: 8}}
    - queue: {name: owners, parent: org, quota: {gpu: 4}, priority: 2, weight: 1.5}
    - queue: {name: borrowers}
    - request: {workload: borrower, queue: borrowers, resources: {gpu: 4}, preemptible: true}
    - report: {target: n1, capacity: {gpu: 4}, requested: {gpu: 4}, ready: [borrower]}
    - request: {workload: owner, queue: owners, resources: {gpu: 4}}
    - expect: {owner: nominated n1, borrower: {phase: evicting, reason: reclaim}}
    - request: {workload: over-quota, queue: owners, resources: {gpu: 1}}
    - expect: {over-quota: waiting quota}
  after:
    - stopped: {workload: borrower}
    - expect: {owner: nominated n1, borrower: waiting}
    - report: {target: n1, capacity: {gpu: 4}}
    - expect: {owner: placed n1, borrower: waiting insufficient_capacity}

preempt:
  before:
    - pool: {report_ttl: 1d, eviction_timeout: 1d, retry_after: 1d}
    - request: {workload: stubborn, resources: {cpu: 1}, priority: 1, preemptible: true}
    - report: {target: n1, capacity: {cpu: 1}, requested: {cpu: 1}, ready: [stubborn]}
    - request: {workload: victim, resources: {cpu: 1}, priority: 2, preemptible: true}
    - report: {target: n2, capacity: {cpu: 1}, requested: {cpu: 1}, ready: [victim]}
    - request: {workload: urgent, resources: {cpu: 1}, priority: 9}
    - expect: {stubborn: evicting}
    - refused: {workload: stubborn, message: it is busy}
    - expect: {stubborn: running n1, victim: evicting, urgent: nominated n2}
  after:
    - stopped: {workload: victim}
    - report: {target: n2, capacity: {cpu: 1}}
    - expect: {urgent: placed n2, victim: waiting insufficient_capacity, stubborn: running n1}

starvation:
  before:
    - pool: {report_ttl: 1d, eviction_timeout: 1d, starvation_after: 5s}
    - request: {workload: small, resources: {cpu: 1}}
    - report: {target: n1, capacity: {cpu: 2}, requested: {cpu: 1}, ready: [small]}
    - request: {workload: large, resources: {cpu: 2}}
    - wait: 5
    - expect: {large: nominated n1}
    - request: {workload: later, resources: {cpu: 1}}
    - expect: {later: waiting insufficient_capacity}
  after:
    - expect: {large: nominated n1, later: waiting}
    - report: {target: n1, capacity: {cpu: 2}, finished: [small]}
    - expect: {small: released, large: placed n1}

moves:
  before:
    - pool: {report_ttl: 1d, eviction_timeout: 1d, strategy: balance}
    - target: {name: new, shard: new-shard}
    - request: {workload: live, resources: {cpu: 2}, movable: true}
    - request: {workload: restarted, resources: {cpu: 2}, movable: true}
    - request: {workload: anchored, resources: {cpu: 1}}
    - report: {target: old, capacity: {cpu: 8}, requested: {cpu: 5}, ready: [live, restarted, anchored]}
    - report: {target: new, capacity: {cpu: 8}}
    - cordon: {name: old, drain: true}
    - expect: {live: {phase: evicting, to: new}, restarted: {phase: evicting, to: new}}
  ask:
    drain: {target: old}
    without: {targets: [old]}
  after:
    - provisioned: {workload: live, shard: new-shard}
    - stopped: {workload: restarted}
    - expect:
        live: {type: workload.confirmed, target: new, attempts: 1}
        restarted: {type: workload.placed, shard: new-shard, previous_target: old, attempts: 2}
    - report: {target: old, capacity: {cpu: 8}, requested: {cpu: 1}, ready: [anchored]}
    - report: {target: new, capacity: {cpu: 8}, requested: {cpu: 4}, ready: [live, restarted]}
    - expect: {live: running new, restarted: running new, anchored: running old}

probes:
  before:
    - pool: {report_ttl: 1d, probe_timeout: 2h, retry_after: 1d}
    - target: {name: c1, probe: true}
    - target: {name: c2, probe: true}
    - report: {target: c1, capacity: {cpu: 64}}
    - report: {target: c2, capacity: {cpu: 4}}
    - request: {workload: second-choice, resources: {cpu: 1}}
    - answer: {workload: second-choice, target: c1, answer: gated}
    - request: {workload: late-yes, resources: {cpu: 8}}
    - answer: {workload: late-yes, target: c1, answer: unschedulable}
    - request: {workload: unanswered, resources: {cpu: 8}}
    - expect: {second-choice: probing c2, late-yes: waiting, unanswered: probing c1}
  after:
    - answer: {workload: second-choice, target: c2, answer: reserved}
    - saw: {type: probe.cancelled, workload: second-choice, candidate: c1}
    - answer: {workload: late-yes, target: c1, answer: reserved}
    - expect: {second-choice: placed c2, late-yes: placed c1, unanswered: probing c1}
    - wait: 7200
    - expect: {unanswered: waiting}

gangs:
  before:
    - pool: {report_ttl: 1d, provision_timeout: 1d, retry_after: 1d, stale_gang_after: 6h}
    - report: {target: n1, capacity: {gpu: 4}, labels: {zone: a}}
    - request: {workload: ending, count: 2, gang: {name: ending, size: 2}, resources: {gpu: 1}}
    - request:
        workload: broken
        count: 2
        gang: {name: broken, size: 2, together_by: zone}
        resources: {gpu: 1}
    - tally: {"* placed n1": 4}
    - delete: ending-0
    - refused: {workload: broken-0}
    - request: {workload: half-0, gang: {name: half, size: 2}, resources: {gpu: 1}}
    - expect: {broken-0: waiting, half-0: waiting gang_incomplete}
  after:
    - request: {workload: half-1, gang: {name: half, size: 2}, resources: {gpu: 1}}
    - tally: {half-* placed n1: 2}
    - wait: 21600
    - expect: {broken-1: {phase: evicting, reason: stale_gang}, ending-1: placed n1}
    - stopped: {workload: broken-1}
    - expect: {broken-1: waiting}

# It comes last, because no event is published after it.
outbox:
  before:
    - pool: {report_ttl: 1d, provision_timeout: 1d}
    - report: {target: n1, capacity: {cpu: 1}}
    - headers: {traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01}
    - unpublished: {workload: unannounced, resources: {cpu: 1}}
    - stored: EXISTS (SELECT FROM outbox WHERE type = 'workload.placed')
  after:
    - provisioned: {workload: unannounced, target: n1}
    - expect: {unannounced: {type: workload.confirmed}}
