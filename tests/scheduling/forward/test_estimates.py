"""Estimated starts, and what is said where there can be none."""

import gc
import weakref

from billet import queries
from billet_scheduling.forward.run import ForwardRun
from billet_scheduling.model.time import SECOND
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.estimated_starts import bare_records, with_estimates
from billet_scheduling.views.explain import explain
from billet_scheduling.views.waiting_line import list_line
from tests.support.sandbox import Sandbox

HOUR = 3600


def endless():
    return lambda: False


def told(row, pool):
    """The seconds until its start, or else the reason and the workloads that it depends on."""
    if row.estimated_start:
        return round((row.estimated_start - pool.time).total_seconds())
    return " ".join([row.no_estimate, *(one.workload for one in row.depends_on)])


def explained(box, workload, timer=endless):
    box.pool.begin(box.now)
    reply = explain(box.index(), queries.ExplainRequest(workload=workload))
    return with_estimates(reply, bare_records(box.pool), timer)


def start_of(box, workload, timer=endless):
    return told(explained(box, workload, timer), box.pool)


def line_of(box):
    reply = list_line(box.index(), queries.LineRequest())
    rows = with_estimates(reply, bare_records(box.pool), endless).workloads
    return {row.workload: told(row, box.pool) for row in rows}


def pool_of(*gpus, **policy):
    box = Sandbox(report_ttl="30d", **policy)
    box.hosts(**{f"n{number}": {"gpu": count} for number, count in enumerate(gpus, 1)})
    return box


def test_each_in_line_starts_when_those_ahead_have_ended_and_the_pool_is_left_as_it_was():
    box = pool_of(8)
    box.request("first", {"gpu": 8}, duration="1h")
    box.request("second", {"gpu": 6}, duration="2h")
    box.request("third", {"gpu": 6})
    box.request("small", {"gpu": 2}, duration="5m")
    before = dict(box.pool.workloads), dict(box.pool.targets), box.pool.state
    assert line_of(box) == {"second": HOUR, "third": 3 * HOUR, "small": HOUR}
    assert (box.pool.workloads, box.pool.targets, box.pool.state) == before


def test_reports_do_not_go_stale_in_the_run_but_a_stale_target_stays_so():
    box = Sandbox()
    box.report("silent", {"gpu": 8}, age_s=600)
    box.hosts(n1={"gpu": 8})
    box.request("first", {"gpu": 8}, duration="3d")
    box.request("next", {"gpu": 8})
    assert start_of(box, "next") == 72 * HOUR


def test_a_start_behind_workloads_with_no_duration_names_them_and_gives_no_time():
    box = pool_of(8, 8, 2)
    box.request("small", {"gpu": 2}, selector={"name": "n3"})
    box.request("known", {"gpu": 8}, duration="1h")
    box.request("open", {"gpu": 8})
    box.request("next", {"gpu": 8})
    assert start_of(box, "next") == "unknown_end open"


def test_an_unknown_duration_that_cannot_affect_a_start_does_not_hide_it():
    box = pool_of(8)
    box.request("notebook", {"gpu": 1})
    box.request("train", {"gpu": 7}, duration="1h")
    box.request("half", {"gpu": 4}, duration="1h")
    box.request("whole", {"gpu": 8})
    assert line_of(box) == {"half": HOUR, "whole": "unknown_end notebook"}


def test_a_start_depends_on_one_ahead_in_line_that_has_no_duration():
    box = pool_of(8)
    box.request("first", {"gpu": 8}, duration="1h")
    box.request("open", {"gpu": 8})
    box.request("last", {"gpu": 8})
    assert line_of(box) == {"open": HOUR, "last": "unknown_end open"}
    assert explained(box, "last").depends_on[0].target is None


def test_an_overrun_duration_is_no_longer_believed():
    box = pool_of(8)
    box.request("slow", {"gpu": 8}, duration="10m")
    box.request("next", {"gpu": 8})
    box.wait(601)
    assert explained(box, "next").depends_on == [
        queries.Dependency(workload="slow", queue="default", target="n1", overrun=True)
    ]


def test_a_start_that_quota_stops_depends_on_its_own_queue_alone():
    box = pool_of(8, 8)
    box.queue("red", quota={"gpu": 4})
    box.queue("blue", quota={"gpu": 4})
    for name, queue in (("red-1", "red"), ("blue-1", "blue"), ("red-2", "red")):
        box.request(name, {"gpu": 4}, queue=queue)
    assert start_of(box, "red-2") == "unknown_end red-1"


def test_an_eviction_that_min_runtime_delays_is_foreseen():
    box = pool_of(8, min_runtime="30m")
    box.queue("default", quota={"gpu": 8})
    box.request("spot", {"gpu": 8}, duration="9h", preemptible=True)
    box.request("urgent", {"gpu": 8}, priority=9)
    assert start_of(box, "urgent") == HOUR // 2


def test_what_no_end_would_help_has_no_start():
    box = pool_of(8)
    box.request("open", {"gpu": 8})
    box.request("huge", {"gpu": 9})
    box.request("gated", {"gpu": 1}, gates=["budget"])
    box.request("pair", {"gpu": 1}, gang={"name": "pair", "size": 2})
    assert set(line_of(box).values()) == {"blocked"}


def test_a_workload_that_would_expire_first_has_no_start_and_delays_nobody():
    box = pool_of(8)
    box.request("first", {"gpu": 8}, duration="1h")
    box.request("hasty", {"gpu": 8}, duration="1h", wait_timeout="10m")
    box.request("patient", {"gpu": 8})
    assert line_of(box) == {"hasty": "expires", "patient": HOUR}


def test_a_run_ends_although_the_guard_chooses_again_for_ever():
    box = pool_of(8, starvation_after="0s")
    box.request("open", {"gpu": 4})
    box.request("large", {"gpu": 8})
    assert box.state("large") == "nominated n1"
    assert start_of(box, "large") == "unknown_end open"


def test_a_run_that_is_out_of_time_gives_no_start():
    box = pool_of(8)
    box.request("first", {"gpu": 8}, duration="1h")
    box.request("next", {"gpu": 8})
    assert start_of(box, "next", timer=lambda: lambda: True) == "too_far"


def test_guests_that_billet_does_not_know_stay_when_its_own_have_ended():
    box = pool_of(8)
    box.request("own", {"gpu": 4}, duration="1h")
    box.report("n1", {"gpu": 8}, requested={"gpu": 7}, usage={"gpu": 7}, ready=["own", "other"])
    box.request("five", {"gpu": 5}, duration="1h")
    box.request("six", {"gpu": 6})
    assert line_of(box) == {"five": HOUR, "six": "blocked"}


def test_devices_and_nodes_that_no_report_names_come_free_too():
    box = Sandbox()
    group = {"name": "g", "capacity": {"gpu": 4}, "nodes": {"a": {"gpu": 3}, "b": {"gpu": 3}}}
    pods = [{"count": 2, "resources": {"gpu": 3}}]
    box.report("host", {"fpga": 2})
    box.report("cluster", {"gpu": 8})
    box.adopt("on-card", "host", {"fpga": 0.6}, duration="1h", preemptible=False)
    box.adopt("on-nodes", "cluster", None, pods=pods, duration="2h", preemptible=False)
    shares = {"fpga": {"0": 0, "1": 0.6}}
    box.report("host", {"fpga": 2}, requested={"fpga": 0.6}, devices=shares, ready=["on-card"])
    box.report("cluster", {"gpu": 8}, requested={"gpu": 6}, node_groups=[group], ready=["on-nodes"])
    box.request("cards", {"fpga": 2})
    box.request("node", pods=[{"resources": {"gpu": 2}}])
    assert line_of(box) == {"cards": HOUR, "node": 2 * HOUR}


def test_a_shared_resource_comes_free_for_every_target_that_reaches_it():
    box = Sandbox()
    for name in "ab":
        box.report(name, {"cpu": 8}, shared={"disk": {"capacity": 10}})
    for name in ("one", "two", "three"):
        box.request(name, {"cpu": 1, "disk": 8}, duration="1h")
    assert line_of(box) == {"two": HOUR, "three": 2 * HOUR}


def test_probes_are_answered_and_resizes_are_done_in_the_run():
    box = pool_of(8)
    box.send("target.configured", name="n1", probe=True)
    box.adopt("shrinks", "n1", {"gpu": 8}, duration="5h", preemptible=False)
    box.report("n1", {"gpu": 8}, requested={"gpu": 8}, ready=["shrinks"])
    box.request("now", {"gpu": 6}, duration="1h")
    box.request("later", {"gpu": 6})
    box.send("workload.resize_requested", workload="shrinks", resources={"gpu": 2})
    assert line_of(box) == {"now": 0, "later": HOUR}


def test_a_long_wait_under_guard_takes_few_rounds_and_keeps_the_times_of_the_timeouts():
    box = pool_of(8, 8, starvation_after=0)
    box.request("open", {"gpu": 8}, selector={"name": "n1"})
    box.request("long", {"gpu": 8}, duration=14 * 24 * HOUR + 7)
    box.request("guarded", {"gpu": 8}, selector={"name": "n1"})
    box.request("next", {"gpu": 8}, selector={"name": "n2"})
    run = ForwardRun(box.pool.copy(), lambda workload: workload.ends_at)
    chosen_at = {run.agenda.index.guarded[0].since for _ in run.transactions()}
    assert 3 < len(chosen_at) < 20
    assert len({time % (600 * SECOND) for time in chosen_at}) == 1
    assert start_of(box, "next") == 14 * 24 * HOUR + 7


def test_the_copies_of_the_pool_are_freed_without_a_collection(monkeypatch):
    box, copies, copy = pool_of(1), weakref.WeakSet(), Pool.copy
    box.request("running", {"gpu": 1}, duration="1h"), box.request("next", {"gpu": 1})

    def noted_copy(pool):
        copies.add(made := copy(pool))
        return made

    monkeypatch.setattr(Pool, "copy", noted_copy)
    gc.disable()
    try:
        assert (start_of(box, "next"), len(copies)) == (HOUR, 0)
    finally:
        gc.enable()
