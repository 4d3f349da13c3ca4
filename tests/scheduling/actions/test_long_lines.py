"""The short cuts that keep a long line cheap must decide as the plain rules do."""

import random

import pytest

from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.actions.coming_room import ComingRoom
from billet_scheduling.actions.make_room import (
    Consolidation,
    MakeRoom,
    Preempt,
    Reclaim,
    ReclaimAndPreempt,
)
from billet_scheduling.index import pool_index
from billet_scheduling.select.no_fit import why_no_fit
from billet_scheduling.select.no_fit_cache import NoFitCache
from tests.simulation.judged import Stage
from tests.support.sandbox import Sandbox, parsed

SIZE = {"cpu": 100, "memory": 100}


def count_calls(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


@pytest.mark.parametrize("seed", range(3))
def test_freed_room_goes_down_a_long_line_in_order_with_few_tries(monkeypatch, seed):
    billet, dice = Sandbox(), random.Random(seed)
    billet.report("a", SIZE, requested=SIZE)
    sizes = {f"w{n}": {r: dice.randint(1, 60) for r in SIZE} for n in range(300)}
    for name, size in sizes.items():
        billet.request(name, size)
    tries = count_calls(monkeypatch, Allocate, "_try_group")

    billet.report("a", SIZE)

    free, expected = dict(SIZE), []
    for name, size in sizes.items():
        if all(size[r] <= free[r] for r in free):
            free = {r: free[r] - size[r] for r in free}
            expected.append(name)
    assert [event["workload"] for event in billet.seen("workload.placed")] == expected
    assert len(tries) < 30


def test_a_workload_that_slept_through_freed_room_is_woken_by_the_next():
    billet = Sandbox()
    billet.report("a", {"cpu": 100}, requested={"cpu": 100})
    for cpu in range(51, 91):
        billet.request(f"w{cpu}", {"cpu": cpu})
    billet.report("a", {"cpu": 100})
    billet.send("workload.deleted", workload="w51")
    assert (billet.state("w52"), billet.state("w53")) == (
        "placed a",
        "waiting insufficient_capacity",
    )


def a_borrower_beside_room_that_is_being_released():
    billet = Sandbox()
    billet.queue("owner", quota={"cpu": 8})
    billet.queue("guest")
    for target, workload in (("a", "leaving"), ("b", "borrower")):
        billet.report(target, {"cpu": 4})
        billet.adopt(workload, target, {"cpu": 4}, queue="guest", movable=False)
        billet.report(target, {"cpu": 4}, requested={"cpu": 4}, ready=[workload])
    billet.send("workload.deleted", workload="leaving")
    return billet


def test_no_victims_are_searched_for_while_the_coming_room_will_do(monkeypatch):
    billet = a_borrower_beside_room_that_is_being_released()
    searches = count_calls(monkeypatch, MakeRoom, "search")
    billet.request("job", {"cpu": 4}, queue="owner")
    assert (billet.state("job"), searches) == ("waiting insufficient_capacity", [])


@pytest.mark.parametrize(
    "lose_it",
    [
        lambda billet: billet.send("target.cordoned", name="a"),
        lambda billet: billet.report("a", {"cpu": 4}, requested={"cpu": 4}),
        lambda billet: billet.deliver(
            parsed({"type": "target.configured", "name": "a", "headroom": {"cpu": 1}})
        ),
    ],
    ids=["cordoned", "taken by something else", "too small"],
)
def test_victims_are_taken_once_the_coming_room_is_lost(lose_it):
    billet = a_borrower_beside_room_that_is_being_released()
    billet.request("job", {"cpu": 4}, queue="owner")
    lose_it(billet)
    billet.settle()
    assert billet.victims() == ["borrower"]


def test_random_worlds_have_the_same_events_without_the_short_cuts(monkeypatch):
    with_them = [Stage().play(seed, 30).events for seed in range(25)]
    monkeypatch.setattr(NoFitCache, "why_no_fit", staticmethod(why_no_fit))
    monkeypatch.setattr(ComingRoom, "take_in", lambda *_: None)
    for action in (Consolidation, Preempt, Reclaim, ReclaimAndPreempt):
        monkeypatch.setattr(action, "may_have_victims", True)
    monkeypatch.setattr(pool_index, "_is_only_coming_up", lambda _: False)
    monkeypatch.setattr(pool_index, "_has_only_a_new_wait", lambda *_: False)
    assert [Stage().play(seed, 30).events for seed in range(25)] == with_them


def test_one_whose_coming_room_is_taken_still_picks_victims_before_a_lower_priority():
    billet = Sandbox()
    billet.hosts(a={"cpu": 8}, b={"cpu": 6})
    for workload, target, cpu in (("leaving", "a", 4), ("v1", "a", 4), ("v2", "b", 6)):
        billet.adopt(workload, target, {"cpu": cpu}, movable=False)
    billet.report("a", {"cpu": 8}, requested={"cpu": 8}, ready=["leaving", "v1"])
    billet.send("workload.deleted", workload="leaving")
    billet.send("pool.paused")
    for workload, cpu, priority in (("high", 8, 10), ("mid", 4, 5), ("low", 6, 1)):
        billet.request(workload, {"cpu": cpu}, priority=priority)
    billet.send("pool.paused", paused=False)
    assert (billet.state("high"), billet.state("mid")) == ("nominated a", "nominated b")


def test_a_long_line_that_misses_freed_room_may_evict_even_if_preempt_has_run():
    billet = Sandbox(actions=["preempt", "allocate"])
    billet.hosts(a={"cpu": 100})
    billet.adopt("victim", "a", {"cpu": 30}, movable=False)
    billet.report("a", {"cpu": 100}, requested={"cpu": 100}, ready=["victim"])
    for cpu in range(35, 55):
        billet.request(f"w{cpu}", {"cpu": cpu}, priority=5)
    billet.report("a", {"cpu": 100}, requested={"cpu": 40}, ready=["victim"])
    assert (billet.state("w35"), billet.state("w36")) == ("placed a", "nominated a")
