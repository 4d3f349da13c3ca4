"""A round does a bounded amount of work, and a message's work does not grow with the pool.

Work is counted in function calls, which are the same on every machine.
"""

import cProfile

import pytest

from billet_scheduling.actions.action import Action
from billet_scheduling.actions.make_room import MakeRoom
from tests.support.hardware import cluster, group, host, pods
from tests.support.sandbox import Sandbox, parsed


def calls_in(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


def tell(pool, kind, names, **fields):
    pool.deliver(*(parsed({"type": kind, "workload": name} | fields) for name in names))
    pool.settle()


def ask_for_unlike(pool, names, **fields):
    sizes = ({"cpu": 1, "memory": n + 1} for n in range(len(names)))
    request = {"type": "workload.requested"} | fields
    pool.deliver(
        *(
            parsed(request | {"workload": w, "resources": s})
            for w, s in zip(names, sizes, strict=True)
        )
    )
    pool.settle()


def a_gang_in_a_queue(count):
    pool = Sandbox()
    pool.queue("default")
    pool.hosts(host={"cpu": count, "memory": "1Ti"})
    names, gang = [f"w{n}" for n in range(count)], {"name": "g", "size": count}
    return lambda: ask_for_unlike(pool, names, gang=gang)


def deletions_on_one_target(count, listed_as):
    pool, names = Sandbox(), [f"w{n}" for n in range(count)]
    pool.hosts(host={"cpu": count})
    tell(pool, "workload.requested", names, resources={"cpu": 1})
    pool.report("host", {"cpu": count}, **{listed_as: names})
    return lambda: tell(pool, "workload.deleted", names)


def reservations_that_come_and_go(count, report, **size):
    pool, names = Sandbox(), [f"w{n}" for n in range(count)]
    report(pool)
    return lambda: [
        tell(pool, "workload.requested", names, **size),
        tell(pool, "workload.deleted", names),
    ]


def on_devices(count):
    return reservations_that_come_and_go(count, lambda p: host(p, "h", 0), resources={"gpu": "1m"})


def on_nodes(count):
    return reservations_that_come_and_go(
        count, lambda p: cluster(p, "c", group("g", 0)), pods=pods(1, "1m")
    )


def nothing_comes_up(count):
    pool = Sandbox(ready_timeout="10s")
    pool.hosts(host={"cpu": count})
    tell(pool, "workload.requested", [f"w{n}" for n in range(count)], resources={"cpu": 1})
    return lambda: pool.wait(11)


def deletions_beside(count, make_stuck):
    """Each of these frees room that is of no use to the workloads that are stuck."""
    pool, stuck, others = Sandbox(), [f"w{n}" for n in range(count)], range(count)
    pool.hosts(full={"cpu": count, "memory": "1Ti"}, other={"cpu": count})
    others = [f"other{n}" for n in others]
    tell(pool, "workload.requested", others, resources={"cpu": 1}, selector={"name": "other"})
    make_stuck(pool, stuck)
    return lambda: [tell(pool, "workload.deleted", [name]) for name in others]


def a_drain_with_nowhere_to_go(pool, names):
    ask_for_unlike(pool, names, movable=True, selector={"name": "full"})
    pool.send("target.cordoned", name="full", drain=True)


def a_gang_that_is_too_large(pool, names):
    ask_for_unlike(pool, [*names, "more"], gang={"name": "g", "size": len(names) + 1})


def a_line_behind_held_room(count):
    """Each has a duration of its own, and every other one is short enough to borrow."""
    pool = Sandbox(starvation_after=0)
    pool.hosts(host={"cpu": 2})
    pool.request("first", {"cpu": 1}, duration="1h")
    pool.request("large", {"cpu": 2})

    def work():
        for n in range(count):
            tell(pool, "workload.requested", [f"long{n}"], resources={"cpu": 1}, duration=9000 + n)
            tell(pool, "workload.requested", [f"short{n}"], resources={"cpu": 1}, duration=1 + n)
            tell(pool, "workload.deleted", [f"short{n}"])

    return work


@pytest.mark.parametrize(
    "load",
    [
        pytest.param(a_gang_in_a_queue, id="a gang in a queue"),
        pytest.param(lambda n: deletions_on_one_target(n, "ready"), id="ready deletions"),
        pytest.param(lambda n: deletions_on_one_target(n, "not_ready"), id="not-ready deletions"),
        pytest.param(on_devices, id="reservations on devices"),
        pytest.param(on_nodes, id="reservations on nodes"),
        pytest.param(a_line_behind_held_room, id="backfill"),
        pytest.param(nothing_comes_up, id="ready_timeout"),
        pytest.param(lambda n: deletions_beside(n, a_drain_with_nowhere_to_go), id="a stuck drain"),
        pytest.param(lambda n: deletions_beside(n, a_gang_that_is_too_large), id="a stuck gang"),
    ],
)
def test_four_times_the_load_takes_about_four_times_the_work(load):
    assert calls_in(load(400)) < 4.5 * calls_in(load(100))


def test_a_drain_that_finds_no_room_stops_when_its_steps_run_out(monkeypatch):
    monkeypatch.setattr(Action, "steps_per_round", 10)
    pool = Sandbox()
    pool.hosts(full={"cpu": 50, "memory": "1Ti"})
    ask_for_unlike(pool, [f"w{n}" for n in range(50)], movable=True)
    pool.deliver(parsed({"type": "target.cordoned", "name": "full", "drain": True}))
    assert pool.round_at == pool.now
    pool.settle()
    pool.report("spare", {"cpu": 1, "memory": "1Ti"})
    assert pool.victims() == ["w0"]


def test_what_happens_in_the_middle_of_a_pass_starts_another(monkeypatch):
    pool, cpu = Sandbox(actions=["allocate", "preempt"]), {"cpu": 1}
    pool.hosts(wanted=cpu, other=cpu)
    pool.adopt("firm", "wanted", cpu, preemptible=False)
    for name, priority in {"first": 9, "second": 8, "third": 7}.items():
        pool.request(name, cpu, priority=priority, selector={"name": "wanted"})
    monkeypatch.setattr(MakeRoom, "steps_per_round", 1)
    spot = {"type": "workload.requested", "resources": cpu, "preemptible": True}
    # Each round tries one claimant, so the pass is at `third` when `firm` becomes a candidate.
    pool.deliver(parsed(spot | {"workload": "low", "running_on": "other"}))
    deletion = {"type": "workload.deleted", "workload": "third"}
    pool.deliver(parsed(spot | {"workload": "firm"}), parsed(deletion))
    pool.settle()
    assert (pool.victims(), pool.state("first")) == (["firm"], "nominated wanted")
