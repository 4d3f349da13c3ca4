"""A check that cannot fail proves nothing. Each of these bugs must trip the check named."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling import round as rounds
from billet_scheduling.actions import commit, make_room
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.eviction import preempt, reclaim
from billet_scheduling.eviction.victims import VictimPicker
from billet_scheduling.facts import departures, probe_answers, provisioning, slices
from billet_scheduling.index import labels
from billet_scheduling.index.gangs import GangIndex
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.messages import commands
from billet_scheduling.select import trial as trials
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.trial import Trial, Victim
from billet_scheduling.state import capacity
from billet_scheduling.state.pool import Pool
from tests.simulation import twins
from tests.simulation.books import Broken
from tests.simulation.judged import Judged

SEEDS = range(400)
BUGS = []


def planted(check):
    def note(bug):
        BUGS.append(pytest.param(bug, check, id=bug.__name__))
        return bug

    return note


def wrap(patch, owner, name, wrapper):
    real = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **options: wrapper(real, *args, **options))


@planted("overbooked")
def the_members_of_a_gang_do_not_see_each_other(patch):
    patch.setattr(Availability, "take", lambda *_: None)


@planted("figures")
def a_starting_workload_is_free(patch):
    patch.setattr(capacity, "starting_on", lambda *_: {})


@planted("over_quota")
def limits_are_not_applied(patch):
    patch.setattr(trials, "over_limit", lambda *_: [])


@planted("over_quota")
def quotas_are_not_applied(patch):
    patch.setattr(trials, "over_quota", lambda *_: [])


@planted("ineligible")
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


@planted("gang_in_part")
def a_gang_is_evicted_one_by_one(patch):
    patch.setattr(VictimPicker, "_with_its_gang", lambda picker, trial, workload: (workload,))


@planted("protected")
def min_runtime_is_not_applied(patch):
    patch.setattr("billet_scheduling.index.evictable.safe_until", lambda *_: 0)


@planted("protected")
def reclaim_takes_from_any_other_queue(patch):
    patch.setattr(reclaim._Reclaim, "_rule", lambda *_: 1)


@planted("spareable")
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


@planted("spareable")
def room_on_its_way_is_not_counted(patch):
    wrap(patch, make_room, "Trial", lambda real, index, include_releasing: real(index))


@planted("idle")
def freed_room_wakes_nobody(patch):
    patch.setattr(Allocate, "room_freed", lambda *_: None)


@planted("undone")
def preempt_finds_no_victim(patch):
    patch.setattr(preempt._Preempt, "victim", lambda *_: None)


@planted("out_of_turn")
def the_line_is_served_from_its_end(patch):
    last_first = property(lambda group: (group.request.priority, -group.members[0][0]))
    patch.setattr(ShapeGroup, "turn", last_first)


@planted("ranking")
def every_pool_packs(patch):
    wrap(patch, commands, "_policy", lambda real, message: replace(real(message), strategy="pack"))


@planted("paused")
def a_pause_stops_nothing(patch):
    patch.setattr("billet_scheduling.select.wait_reasons._PAUSED", None)


@planted("seq")
def seq_is_the_clock(patch):
    patch.setattr(Pool, "next_seq", lambda pool: pool.now)


@planted("picture")
def a_workload_never_returns_to_a_target_that_it_is_leaving(patch):
    patch.setattr(departures, "_may_return", lambda *_: False)


@planted("ineligible")
def a_late_step_is_not_checked(patch):
    for module in (probe_answers, provisioning):
        patch.setattr(module, "may_still_use", lambda *_: True)


@planted("undone")
def victims_are_never_combined(patch):
    patch.setattr(make_room, "combined_policies", lambda *_: ())


@planted("unsettled")
def whatever_runs_is_evicted_again(patch):
    def restless(real, allocate):
        for workload in list(allocate.pool.workloads.values()):
            if workload.phase == "running":
                trial = Trial(allocate.index)
                trial.evict(Victim((workload,), "preempt", ""))
                commit.evict(trial)
        return real(allocate)

    wrap(patch, Allocate, "run", restless)
    patch.setattr("tests.simulation.checker.judge_eviction", lambda *_: None)


@pytest.mark.parametrize(("bug", "check"), BUGS)
def test_the_checker_finds_that(bug, check, monkeypatch):
    bug(monkeypatch)

    def trips(seed):
        try:
            with suppress(KeyError, ValueError):  # A planted bug may also crash the rules.
                Judged().play(seed, 30)
        except AssertionError as error:
            return isinstance(error, Broken) and error.check == check
        return False

    assert any(map(trips, SEEDS))


def a_field_is_lost_in_storage(patch):
    def forgetful(real, record):
        return replace(record, spared_until=0) if hasattr(record, "spared_until") else real(record)

    wrap(patch, twins, "stored", forgetful)


def the_index_misses_a_change_in_allocation(patch):
    patch.setattr(PoolIndex, "_topics_of", lambda *_: [])


def a_slice_lacks_the_workloads_that_a_report_lists(patch):
    patch.setattr(slices, "keys_to_revisit", lambda *_: set())


def a_batch_is_placed_only_after_its_last_intent(patch):
    def all_at_once(real, agenda, messages):
        for message in messages[:-1]:
            with suppress(Rejected):
                rounds.apply_intent(agenda.index, message)
                agenda.refresh()
        real(agenda, messages[-1:])

    wrap(patch, twins, "run_round", all_at_once)


@pytest.mark.parametrize(
    ("stage", "bug"),
    [
        (twins.WithColdAgenda, the_index_misses_a_change_in_allocation),
        (twins.WithReplica, a_field_is_lost_in_storage),
        (twins.WithStandby, a_field_is_lost_in_storage),
        (twins.WithSlices, a_slice_lacks_the_workloads_that_a_report_lists),
        (twins.WithBatches, a_batch_is_placed_only_after_its_last_intent),
    ],
)
def test_a_twin_disagrees_when(stage, bug, monkeypatch):
    bug(monkeypatch)
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            stage().play(seed, 30)
