from billet import queries
from billet_scheduling.state.faults import note_fault
from billet_scheduling.views.status import status
from tests.support.sandbox import Sandbox

CPU = {"cpu": 4}


def status_of(pool, limit=None):
    pool.pool.begin(pool.now)
    return status(pool.pool, queries.StatusRequest(limit=limit), pool.index)


def concerns(pool):
    return {one.code: [a.name for a in one.affected] for one in status_of(pool).concerns}


def test_a_pool_that_is_only_full_needs_nobody():
    pool = Sandbox()
    assert concerns(pool) == {"no_targets": []}
    pool.hosts(a=CPU)
    for name in "xy":
        pool.request(name, CPU)
    pool.request("gated", CPU, gates=["data"])
    found = status_of(pool)
    assert (found.states, found.phases) == ({"ready": 1}, {"placed": 1, "waiting": 2})
    assert (found.reasons, found.concerns) == ({"insufficient_capacity": 1, "gated": 1}, [])


def test_workloads_in_trouble_are_listed_until_that_is_put_right():
    pool = Sandbox(report_ttl="1d", lost_after="1m", provision_timeout="1m")
    pool.hosts(a=CPU, b=CPU)
    for name in ("Late", "gone", "twin"):
        pool.request(name, {"cpu": 1}, selector={"name": "a"})
    pool.report("a", CPU, ready=["gone", "twin"])
    pool.report("b", CPU, ready=["twin"])
    for _ in range(2):
        pool.report("a", CPU, ready=["twin"])
        pool.wait(61)
    pool.report("a", CPU, ready=["twin"])
    assert concerns(pool) == {"lost": ["gone"], "listed_twice": ["twin"], "overdue": ["Late"]}

    pool.report("b", CPU)
    pool.report("a", CPU, ready=["twin", "late", "gone"])
    assert concerns(pool) == {}


def test_a_target_in_trouble_is_listed_unless_it_is_cordoned_and_empty():
    pool = Sandbox()
    pool.send("target.configured", name="new")
    pool.report("sick", CPU, healthy=False)
    pool.report("off", CPU, age_s=600)
    pool.report("busy", CPU, age_s=600, ready=["vm"])
    for name in ("off", "busy"):
        pool.send("target.cordoned", name=name)
    assert concerns(pool) == {"stale": ["busy", "new"], "unhealthy": ["sick"]}

    stale = status_of(pool, limit=1).concerns[0]
    assert (stale.total, len(stale.affected)) == (2, 1)
    assert stale.message.startswith("2 targets are stale")
    assert "`billet --pool test failover TARGET`" in stale.advice


def test_a_broken_constraint_and_a_loss_that_would_not_be_survived_are_listed():
    pool = Sandbox(survive_loss_of="name")
    pool.hosts(a=CPU, b={"cpu": 1})
    for name in ("db-1", "db-2"):
        pool.adopt(name, "a", {"cpu": 2}, group="db", max_per_domain=1, preemptible=False)
    assert concerns(pool) == {"failover_at_risk": ["a"], "broken_constraint": ["db-1"]}


def test_a_drain_is_listed_only_if_it_cannot_finish():
    pool = Sandbox()
    pool.hosts(a=CPU, b=CPU, c=CPU)
    pool.adopt("pinned", "a", {"cpu": 1}, movable=False)
    pool.adopt("free", "b", {"cpu": 1})
    for name in "ab":
        pool.send("target.cordoned", name=name, drain=True)
    assert concerns(pool) == {"drain_blocked": ["a"]}


def test_a_wait_that_cannot_end_by_itself_is_listed():
    pool = Sandbox()
    pool.hosts(a=CPU)
    pool.queue("default", quota={"cpu": 100})
    pool.request("giant", {"cpu": 5})
    pool.request("typo", {"cpu": 1}, queue="defualt")
    assert concerns(pool) == {"unknown_queue": ["typo"], "never_fits": ["giant"]}


def test_a_pause_and_what_was_set_aside_come_first():
    pool = Sandbox()
    pool.report("a", CPU, healthy=False)
    pool.send("pool.paused")
    note_fault(pool.pool, "preempt", "took over 20 s", tolerated=0)
    assert list(concerns(pool).items()) == [
        ("paused", []),
        ("action_set_aside", ["preempt"]),
        ("unhealthy", ["a"]),
    ]


def test_a_move_that_nobody_carries_out_is_listed():
    pool = Sandbox(report_ttl="1d", eviction_timeout="1m")
    pool.hosts(a=CPU, b=CPU), pool.adopt("vm", "a", CPU)
    pool.send("workload.move_requested", workload="vm"), pool.wait(59)
    assert concerns(pool) == {}
    pool.wait(2)
    assert concerns(pool) == {"eviction_overdue": ["vm"]}
