"""Bugs in placing and evicting. Each must trip the check named."""

from collections import Counter

import pytest
from msgspec.structs import replace

from billet_scheduling.actions import commit, make_room
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.actions.ready_timeout import ReadyTimeout
from billet_scheduling.eviction import preempt, reclaim
from billet_scheduling.eviction.target_search import TargetVictimSearch
from billet_scheduling.eviction.victims import VictimPicker
from billet_scheduling.facts import (
    departures,
)
from billet_scheduling.facts.held_target import HeldTarget
from billet_scheduling.index import labels
from billet_scheduling.index.gangs import GangIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.messages import commands
from billet_scheduling.model.time import to_datetime
from billet_scheduling.parts import devices, layout, nodes
from billet_scheduling.parts.occupancy import Occupancy
from billet_scheduling.select import model_choice
from billet_scheduling.select import trial as trials
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.state import capacity
from billet_scheduling.state.pool import Pool
from tests.simulation.dice import Dice
from tests.simulation.hosts import Host
from tests.simulation.judged import Judged
from tests.simulation.open_choices import Broken
from tests.simulation.planting import Bugs, wrap

planted = Bugs()


@planted("overbooked", seed=36)
def the_members_of_a_gang_do_not_see_each_other(patch):
    patch.setattr(Availability, "take", lambda *_: None)


@planted("figures", seed=1)
def a_starting_workload_is_free(patch):
    patch.setattr(capacity, "starting_on", lambda *_: {})


@planted("over_quota", seed=29)
def limits_are_not_applied(patch):
    patch.setattr(trials, "over_limit", lambda *_: [])


@planted("over_quota", seed=20)
def quotas_are_not_applied(patch):
    patch.setattr(trials, "over_quota", lambda *_: [])


@planted("ineligible", seed=1)
def every_taint_is_tolerated(patch):
    wrap(
        patch,
        labels,
        "_tainted",
        lambda real, pool, names, _: real(pool, names, frozenset({"spot"})),
    )


@planted("gang_in_part")
def a_gang_is_placed_one_by_one(patch):
    patch.setattr(GangIndex, "missing", lambda *_: 0)


@planted("gang_in_part", seed=50)
def a_gang_is_evicted_one_by_one(patch):
    patch.setattr(VictimPicker, "_with_its_gang", lambda picker, trial, workload: (workload,))


@planted("protected", seed=10)
def min_runtime_is_not_applied(patch):
    patch.setattr("billet_scheduling.index.evictable.safe_until", lambda *_: 0)


@planted("protected", seed=4)
def reclaim_takes_from_any_other_queue(patch):
    patch.setattr(reclaim._Reclaim, "_rule", lambda *_: 1)


@planted("spareable", seed=1)
def one_victim_too_many_is_taken(patch):
    def greedy(real, picker, start, candidates, lacking):
        trial, policy = real(picker, start, candidates, lacking), picker.policies[0]
        for workload in candidates if trial else ():
            is_left = workload.key not in trial.evicted
            if is_left and (victim := picker.victim(policy, trial, workload)):
                trial.evict(victim)
        return trial

    wrap(patch, VictimPicker, "take", greedy)
    patch.setattr(VictimPicker, "spare", lambda picker, start, trial, *rest: trial)


@planted("spareable", seed=26)
def room_on_its_way_is_not_counted(patch):
    wrap(patch, make_room, "Trial", lambda real, index, include_releasing: real(index))


@planted("idle", seed=1)
def freed_room_wakes_nobody(patch):
    patch.setattr(Allocate, "room_freed", lambda *_: None)


@planted("undone", seed=5)
def preempt_finds_no_victim(patch):
    patch.setattr(preempt._Preempt, "victim", lambda *_: None)


@planted("out_of_turn", seed=1)
def the_line_is_served_from_its_end(patch):
    last_first = property(lambda group: (group.request.priority, -group.members[0][0]))
    patch.setattr(ShapeGroup, "turn", last_first)


@planted("ranking", seed=2)
def every_pool_packs(patch):
    wrap(patch, commands, "_policy", lambda real, message: replace(real(message), strategy="pack"))


@planted("paused", seed=9)
def a_pause_stops_nothing(patch):
    patch.setattr("billet_scheduling.select.wait_reasons.PAUSED", None)


@planted("seq")
def seq_is_the_clock(patch):
    patch.setattr(Pool, "next_seq", lambda pool: pool.now)


@planted("picture", seed=1)
def a_workload_never_returns_to_a_target_that_it_is_leaving(patch):
    patch.setattr(departures, "_may_return", lambda *_: False)


@planted("ineligible", seed=14)
def a_late_step_is_not_checked(patch):
    patch.setattr(HeldTarget, "is_still_usable", lambda _: True)


@planted("undone", seed=379)
def victims_are_never_combined(patch):
    patch.setattr(make_room, "combined_policies", lambda *_: ())


@planted("unsettled", seed=1)
def whatever_runs_is_evicted_again(patch):
    def restless(real, allocate):
        for workload in list(allocate.pool.workloads.values()):
            if workload.phase == "running":
                trial = Trial(allocate.index)
                trial.evict(Victim((workload,), "preempt", ""))
                commit.evict(trial)
        return real(allocate)

    wrap(patch, Allocate, "run", restless)
    patch.setattr("tests.simulation.checker.judge_eviction", lambda *_: [])


@planted("overbooked", seed=5)
def every_device_is_idle(patch):
    wrap(patch, Occupancy, "_free_devices", lambda real, *args: dict.fromkeys(real(*args), 1000))


@planted("devices", seed=13)
def a_share_gets_the_emptiest_device(patch):
    def emptiest(real, free, need):
        return tuple(sorted(free, key=free.get, reverse=True)[: devices.count_for(need)])

    wrap(patch, devices, "choose", emptiest)


@planted("overbooked", seed=137)
def unbound_pods_keep_no_node(patch):
    def forgetful(real, table, free, promised, nominated, releasing):
        return real(table, free, Counter(), Counter(), releasing)

    wrap(patch, nodes, "lay_out", forgetful)


@planted("idle", seed=137)
def unbound_pods_are_never_laid_out_anew(patch):
    patch.setattr(layout, "_MOST_SHAPES_MOVED", 0)


@planted("undone", seed=5)
def victims_free_no_part(patch):
    patch.setattr(TargetVictimSearch, "_could_fit_parts", lambda *_: False)


@planted("scale_up", seed=80)
def no_node_is_asked_for(patch):
    patch.setattr(nodes.Nodes, "scale_up", lambda *_: {})


@planted("model", seed=148)
def the_last_model_is_taken_first(patch):
    wrap(patch, model_choice, "accepted", lambda real, *args: real(*args)[::-1])


@planted("over_quota", seed=43)
def no_quota_of_a_model_is_applied(patch):
    def lax(real, *args):
        return [excess for excess in real(*args) if ":" not in excess.resource]

    wrap(patch, Trial, "excesses", lax)


@planted("not_ready", seed=12)
def nothing_is_late(patch):
    patch.setattr(ReadyTimeout, "_evict", lambda *_: None)


@planted("not_ready", seed=12)
def a_workload_is_late_too_soon(patch):
    def hasty(real, message):
        policy = real(message)
        return replace(policy, ready_timeout_us=policy.ready_timeout_us and 10**6)

    wrap(patch, commands, "_policy", hasty)


@planted("overbooked", "ceilings readiness", seed=1207)
def a_ceiling_that_did_not_come_is_still_counted(patch):
    patch.setattr(commit, "distrust_ceiling", lambda *_: None)


@pytest.mark.parametrize("bug", planted.cases)
def test_the_checker_finds_that(bug, monkeypatch):
    bug.plant(monkeypatch)
    assert bug.first_seed_that_shows_it() is not None


def test_the_checker_finds_that_a_stuck_pod_keeps_nothing(monkeypatch):
    """Random worlds seldom get here, since a stuck pod has usually used up the totals too."""

    def play():
        billet, dice = Judged(), Dice(0)
        billet.tell({"type": "pool.configured"} | dice.policy() | {"overcommit": {}})
        billet.tell({"type": "target.configured", "name": "c", "probe": False})
        for name, gpus, used_on_first in (("stuck", 4, 0), ("newcomer", 3, 1)):
            on_nodes = {"n1": {"gpu": used_on_first}, "n2": {"gpu": 2}, "n3": {"gpu": 2}}
            group = {"name": "g", "labels": {}, "taints": [], "capacity": {"gpu": 4}, "can_add": 0}
            billet.tell(
                {"type": "capacity.reported", "target": "c", "observed_at": to_datetime(billet.now)}
                | Host(dice, {"gpu": 12}, {}).report()
                | {"node_groups": [group | {"nodes": on_nodes}]}
            )
            pods = [{"count": 1, "resources": {"gpu": gpus}, "selector": {}, "tolerations": []}]
            billet.tell(
                {"type": "workload.requested", "workload": name, "resources": {}, "pods": pods}
                | {"queue": "default", "priority": 0, "preemptible": False}
            )
        billet.rest()

    play()
    monkeypatch.setattr(layout, "_kept_by_stuck_pods", lambda table, coming, stuck: 0 * coming)
    with pytest.raises(Broken, match="overbooked: newcomer"):
        play()
