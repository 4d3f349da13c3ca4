"""Holding room for a starving claim, and lending it meanwhile."""

from datetime import datetime

import pytest

from billet_scheduling.model.time import to_microseconds
from tests.support.hardware import cluster, group, host, pods
from tests.support.sandbox import START_US, Sandbox

HOUR_S = 3600


def gpu(count):
    return {"gpu": count}


def a_pool(*names, **policy):
    pool = Sandbox(starvation_after=0, report_ttl="9d", provision_timeout="9d", **policy)
    pool.hosts(**dict.fromkeys(names, gpu(8)))
    return pool


def run(pool, name, target, count, duration=None, **fields):
    pool.request(name, gpu(count), duration=duration, selector={"name": target}, **fields)
    assert pool.state(name) == f"placed {target}"


def gang(pool, name, size, count, together_by=None, **fields):
    terms = {"name": name, "size": size, "together_by": together_by}
    for number in range(size):
        pool.request(f"{name}{number}", gpu(count), gang=terms, **fields)


def planned_s(pool, name):
    start = pool.states[name].get("planned_start")
    return start and round((to_microseconds(datetime.fromisoformat(start)) - START_US) / 10**6)


def with_a_borrower(**policy):
    pool = a_pool("a", **policy)
    run(pool, "first", "a", 6, "1h")
    pool.request("large", gpu(8))
    assert pool.request("short", gpu(2), duration="10m")["held_for"] == "large"
    return pool


def test_a_workload_that_is_too_long_is_told_what_would_do():
    pool = a_pool("a")
    run(pool, "first", "a", 6, "1h")
    pool.request("large", gpu(8))
    message = pool.request("long", gpu(2), duration="2h")["message"]
    assert "Room on a is held for large" in message
    assert message.endswith("give a `duration` that ends by 2030-03-17 18:46:40 UTC")
    assert pool.request("long", gpu(2), duration="59m")["phase"] == "placed"


def test_with_no_durations_there_is_no_planned_start_and_nothing_is_lent():
    pool = a_pool("a")
    run(pool, "first", "a", 6)
    pool.request("large", gpu(8))
    pool.request("short", gpu(2), duration="1s")
    assert (planned_s(pool, "large"), pool.states["short"]["phase"]) == (None, "waiting")


def test_only_a_borrower_is_stopped_for_running_long():
    pool = with_a_borrower(min_runtime="1d")
    pool.wait(600)
    assert not pool.victims()
    pool.wait(2)
    stopped = pool.states["short"]
    assert (stopped["reason"], stopped["for_workload"]) == ("overrun", "large")
    pool.wait(5 * HOUR_S)
    assert pool.victims() == ["short"]


def test_one_that_overran_borrows_again_only_with_a_new_duration():
    pool = with_a_borrower()
    pool.wait(602)
    pool.provisioner("stopped", "short")
    pool.wait(1)
    pool.report("a", gpu(8))
    assert pool.request("short", gpu(2), duration="10m")["phase"] == "waiting"
    assert pool.request("short", gpu(2), duration="20m")["phase"] == "placed"


@pytest.mark.parametrize(
    ("duration", "stopped_at_s"), [("30m", 1800), ("9h", HOUR_S), (None, HOUR_S)]
)
def test_a_borrower_may_extend_its_duration_up_to_the_planned_start(duration, stopped_at_s):
    pool = with_a_borrower()
    pool.request("short", gpu(2), duration=duration)
    pool.wait(stopped_at_s - 1)
    assert (pool.victims(), planned_s(pool, "large")) == ([], HOUR_S)
    pool.wait(3)
    assert pool.victims() == ["short"]


def test_a_borrower_runs_on_once_the_room_is_not_held_for_that_workload():
    pool = with_a_borrower()
    pool.send("workload.deleted", workload="large")
    pool.request("large", gpu(8))
    pool.wait(HOUR_S)
    assert (pool.state("large"), pool.victims()) == ("nominated a", [])


def test_a_loan_keeps_its_length_when_the_clock_falls():
    pool = with_a_borrower()
    pool.request("short", gpu(2), duration="9h")
    pool.set_clock_back(24 * HOUR_S)
    pool.report("a", gpu(8))
    pool.wait(HOUR_S + 2)
    assert pool.victims() == ["short"]


def test_the_start_is_planned_anew_when_the_clock_falls():
    pool = with_a_borrower()
    pool.set_clock_back(24 * HOUR_S)
    pool.report("a", gpu(8))
    assert planned_s(pool, "large") == -23 * HOUR_S


def test_a_gang_borrows_whole_and_is_stopped_whole():
    pool = a_pool("a", "b")
    run(pool, "first", "a", 6, "1h")
    run(pool, "second", "b", 6)
    pool.request("large", gpu(8))
    gang(pool, "pair", 2, 2, duration="1m")
    pool.wait(62)
    assert sorted(pool.victims()) == ["pair0", "pair1"]


def test_a_long_workload_gets_the_devices_that_are_spare():
    pool = a_pool()
    host(pool, "a", 0, 0, 0, 0)
    run(pool, "gone", "a", 1)
    run(pool, "first", "a", 3, "1h")
    pool.send("workload.deleted", workload="gone")
    pool.request("large", gpu(3))
    placed = pool.request("long", gpu(1))
    assert (placed["devices"], placed.get("held_for")) == ({"gpu": ["0"]}, None)
    pool.send("workload.deleted", workload="first")
    assert pool.state("large") == "placed a"


def test_pods_are_planned_by_their_nodes():
    pool = a_pool()
    held = {"slow": ("g0", 1, "9h"), "quick": ("g1", 6, "1h"), "brief": ("g2", 1, "1m")}
    held["stays"] = ("g2", 6, None)
    details = {name: {"nodes": {node: gpu(count)}} for name, (node, count, _) in held.items()}
    cluster(pool, "c", group("g", 1, 6, 7), ready=list(held), details=details)
    for name, (_, count, duration) in held.items():
        pool.request(name, pods=pods(1, count), duration=duration)
    pool.request("large", pods=pods(1, 8))
    assert planned_s(pool, "large") == HOUR_S
    assert pool.request("long", pods=pods(1, 7), duration="2h")["phase"] == "waiting"
    assert pool.request("short", pods=pods(1, 7), duration="5m")["held_for"] == "large"


def test_a_gang_gets_the_domain_that_is_free_soonest_or_else_the_closest():
    for durations, targets in (((1, 9, 2, 3), "cd"), ((None,) * 4, "ab")):
        pool = a_pool()
        for name, zone, count, hours in zip("abcd", "xxyy", (1, 1, 7, 7), durations, strict=True):
            pool.report(name, gpu(8), labels={"zone": zone})
            run(pool, f"on-{name}", name, count, hours and hours * HOUR_S)
        gang(pool, "train", 2, 8, "zone")
        assert {pool.states[name]["target"] for name in ("train0", "train1")} == set(targets)
        assert planned_s(pool, "train0") == (durations[3] and 3 * HOUR_S)


def test_the_plan_follows_a_workload_that_ends_early():
    pool = a_pool("a", "b", "c")
    for name, hours in zip("abc", (1, 2, 9), strict=True):
        run(pool, f"on-{name}", name, 8, hours * HOUR_S)
    gang(pool, "train", 2, 8)
    pool.request("small", gpu(8), duration="90m")
    assert planned_s(pool, "train0") == 2 * HOUR_S
    pool.send("workload.deleted", workload="on-c")
    assert {pool.states[name]["target"] for name in ("train0", "train1")} == {"a", "c"}
    assert (planned_s(pool, "train0"), pool.states["small"]["phase"]) == (HOUR_S, "waiting")


def test_a_plan_outlasts_a_short_overrun_and_not_a_long_one():
    pool = a_pool("a", "b")
    run(pool, "late", "a", 1, "1h")
    run(pool, "slow", "b", 8, "9h")
    pool.request("large", gpu(8))
    pool.wait(HOUR_S + 590)
    assert len(pool.seen("workload.nominated")) == 1
    pool.wait(20)
    assert (pool.state("large"), planned_s(pool, "large")) == ("nominated b", 9 * HOUR_S)


def test_only_a_higher_priority_takes_the_guard_from_a_planned_workload():
    pool = a_pool("a")
    run(pool, "first", "a", 6, "9h")
    pool.request("large", gpu(8))
    pool.request("peer", gpu(8))
    pool.wait(HOUR_S)
    assert pool.state("large") == "nominated a"
    pool.request("urgent", gpu(8), priority=1)
    assert (pool.state("urgent"), pool.states["large"]["phase"]) == ("nominated a", "waiting")


def test_a_planned_workload_still_preempts_once_it_may():
    pool = a_pool("a", min_runtime="5m")
    run(pool, "spot", "a", 6, "9h", preemptible=True)
    pool.request("large", gpu(8), priority=1)
    pool.wait(601)
    assert pool.victims() == ["spot"]


def test_the_next_starving_workload_is_guarded_before_those_behind_it_are_placed():
    pool = a_pool("a")
    run(pool, "first", "a", 8, "1h")
    pool.request("half", gpu(4), duration="1h")
    pool.request("large", gpu(8))
    pool.request("long", gpu(4), duration="9h")
    pool.send("workload.deleted", workload="first")
    assert (pool.state("half"), pool.state("large")) == ("placed a", "nominated a")
    assert pool.states["long"]["phase"] == "waiting"


def test_room_is_lent_but_not_quota():
    pool = a_pool("a")
    pool.queue("default", quota=gpu(15))
    run(pool, "first", "a", 6, "1h")
    pool.request("large", gpu(8))
    assert pool.request("two", gpu(2), duration="1m")["reason"] == "quota"
    assert pool.request("one", gpu(1), duration="1m")["held_for"] == "large"


def test_turning_the_guard_off_frees_its_room_at_once():
    pool = a_pool("a")
    run(pool, "first", "a", 6, "1h")
    pool.request("large", gpu(8))
    pool.request("long", gpu(2))
    pool.send("pool.configured")
    assert pool.state("long") == "placed a"


def test_a_higher_priority_that_can_never_fit_takes_nobodys_turn():
    pool = a_pool("a", "b")
    for name in "xy":
        pool.queue(name, quota=gpu(16))
    run(pool, "first", "a", 6, "10h", queue="x")
    run(pool, "second", "b", 2, "20h", queue="x")
    pool.request("large", gpu(8), queue="x")
    pool.request("later", gpu(8), queue="y")
    pool.request("huge", gpu(9), priority=9, queue="y")
    pool.wait(1300)
    assert (pool.state("large"), pool.states["later"]["phase"]) == ("nominated a", "waiting")


def test_a_higher_priority_gets_held_room_at_the_timeout_without_having_starved():
    pool = Sandbox(starvation_after="1h", report_ttl="9d", provision_timeout="9d")
    pool.hosts(a=gpu(8))
    run(pool, "first", "a", 6, "10h")
    pool.request("large", gpu(8))
    pool.wait(HOUR_S + 100)
    pool.request("peer", gpu(1))
    pool.request("urgent", gpu(1), priority=100)
    pool.wait(600)
    assert (pool.state("urgent"), pool.state("large")) == ("placed a", "nominated a")
    assert pool.states["peer"]["phase"] == "waiting"


def test_the_room_of_one_that_is_overrunning_makes_none_spare():
    pool = a_pool("a")
    run(pool, "late", "a", 2, "10m")
    run(pool, "first", "a", 4, "1h")
    pool.request("large", gpu(6))
    pool.wait(660)
    assert pool.request("endless", gpu(2))["phase"] == "waiting"


def test_held_room_is_named_though_borrowing_it_would_not_be_enough():
    pool = a_pool("a")
    run(pool, "first", "a", 6, "1h")
    pool.request("large", gpu(8))
    message = pool.request("half", gpu(4))["message"]
    assert message.endswith("Room on a is held for large, which has waited too long")


def test_nothing_is_evicted_for_a_workload_whose_wait_timeout_has_passed():
    pool = Sandbox(report_ttl="9d")
    pool.hosts(a=gpu(8))
    run(pool, "spot", "a", 8, preemptible=True)
    pool.request("hasty", gpu(8), priority=5, wait_timeout="0s")
    pool.wait(2)
    assert (pool.states["hasty"]["reason"], pool.victims()) == ("expired", [])


def test_one_that_would_expire_before_its_planned_start_is_passed_over():
    pool = a_pool("a")
    run(pool, "first", "a", 6, "10h")
    assert pool.request("hasty", gpu(8), wait_timeout="5h")["phase"] == "waiting"
    pool.request("patient", gpu(8))
    assert pool.state("patient") == "nominated a"
    pool.send("workload.deleted", workload="patient")
    run(pool, "first", "a", 6, "4h")
    assert (pool.state("hasty"), planned_s(pool, "hasty")) == ("nominated a", 4 * HOUR_S)


def test_a_guarded_workload_gets_a_planned_start_once_any_workload_has_an_end():
    pool = a_pool("a")
    run(pool, "first", "a", 4), run(pool, "second", "a", 4)
    pool.report("a", gpu(8), requested=gpu(8), ready=["first", "second"])
    pool.hosts(small=gpu(1)), pool.request("large", gpu(8))
    (
        pool.send("workload.deleted", workload="first"),
        pool.send("workload.deleted", workload="second"),
    )
    assert (pool.state("large"), planned_s(pool, "large")) == ("nominated a", None)
    run(pool, "short", "small", 1, "10m")
    assert planned_s(pool, "large") == 0
