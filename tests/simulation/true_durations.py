"""A pool in which every duration is true. No guarded workload may then start later than planned."""

from random import Random

from billet import events
from billet_scheduling.forward.run import ForwardRun
from billet_scheduling.model.time import SECOND
from tests.simulation.open_choices import Broken
from tests.support.hardware import host
from tests.support.sandbox import Sandbox, parsed

_JOBS = 12


def play_true_durations(seed):
    """Returns how many planned starts were kept. Half of the pools get no later arrivals."""
    dice = Random(f"true durations {seed}")
    pool, queues = _a_pool(dice)
    gaps_s, at, arrivals = dice.choice(((0,), (0, 0, 5, 60))), pool.now, []
    for number in range(_JOBS):
        at += dice.choice(gaps_s) * SECOND
        arrivals.append((at, [parsed(one) for one in _a_job(dice, f"job{number}", queues)]))
    promised, kept = {}, 0
    for changes in ForwardRun(pool, lambda workload: workload.ends_at).transactions(arrivals):
        for event in changes.events:
            kept += _judge(event, promised)
    if left := [one.id for one in pool.workloads.values() if one.phase != "released"]:
        raise Broken("delayed", f"{left} never ran")
    return kept


def _judge(event, promised):
    if isinstance(event, events.WorkloadEvicting | events.InputRejected):
        raise Broken("delayed", f"with true durations, {event}")
    if isinstance(event, events.WorkloadNominated):
        start = event.planned_start
        if start is None or start > promised.get(event.workload, start):
            raise Broken("delayed", f"the planned start of {event.workload} is put off to {start}")
        promised[event.workload] = start
    elif isinstance(event, events.WorkloadPlaced) and event.workload in promised:
        if event.time > (start := promised.pop(event.workload)):
            raise Broken("delayed", f"{event.workload} starts at {event.time}, not by {start}")
        return 1
    return 0


def _a_pool(dice):
    sandbox = Sandbox(
        strategy=dice.choice(("pack", "spread", "balance")),
        starvation_after=dice.choice((0, 0, 30)),
        eviction_timeout=dice.choice((200, 600)),
        models={"gpu": "model"} if dice.random() < 0.3 else {},
        actions=["allocate", "preempt"],
    )
    for number in range(dice.randint(2, 4)):
        labels = {"model": dice.choice(("a100", "t4")), "zone": "ab"[number // 2]}
        if dice.random() < 0.5:
            host(sandbox, f"t{number}", 0, 0, 0, 0, labels=labels)
        else:
            sandbox.report(f"t{number}", {"gpu": 4, "cpu": 64}, labels=labels)
    queues = dice.choice((["default"], ["a", "b"]))
    for name in queues if len(queues) > 1 else ():
        sandbox.queue(name, quota={"gpu": dice.choice((8, 12, 16))})
    return sandbox.pool, queues


def _a_job(dice, name, queues):
    request = {
        "type": "workload.requested",
        "resources": {"gpu": dice.choice((0.5, 1, 1, 1, 2, 3, 4, 4)), "cpu": dice.randint(1, 40)},
        "duration": dice.choice((10, 40, 100, 300, 900)) + dice.randint(0, 3),
        "queue": dice.choice(queues),
        "preemptible": dice.random() < 0.1,
    }
    if dice.random() < 0.75:
        return [request | {"workload": name}]
    gang = {"name": name, "size": 2, "together_by": dice.choice((None, "zone"))}
    return [request | {"workload": f"{name}-{member}", "gang": gang} for member in range(2)]
