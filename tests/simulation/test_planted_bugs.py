"""A check that cannot fail proves nothing. Each of these bugs must trip the check named."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling import round as rounds
from billet_scheduling.actions import allocate, claiming, preempt, reclaim, search, victims
from billet_scheduling.facts import slices
from billet_scheduling.messages import commands
from billet_scheduling.placing import board, crews, labels, line, queues, room
from billet_scheduling.placing.trial import Victim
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
    patch.setattr(room.Room, "hold", lambda *_: None)


@planted("figures")
def a_starting_workload_is_free(patch):
    patch.setattr(capacity, "_starting", lambda *_: {})


@planted("over_quota")
def limits_are_not_applied(patch):
    patch.setattr(queues.QueueTree, "over_limit", lambda *_: [])


@planted("over_quota")
def quotas_are_not_applied(patch):
    patch.setattr(queues.QueueTree, "over_quota", lambda *_: [])


@planted("ineligible")
def every_taint_is_tolerated(patch):
    wrap(patch, labels.Labels, "_tainted", lambda real, self, _: real(self, frozenset({"spot"})))


@planted("gang_in_part")
def a_gang_is_placed_one_by_one(patch):
    patch.setattr(crews.Crews, "missing", lambda *_: 0)


@planted("gang_in_part")
def a_gang_is_evicted_one_by_one(patch):
    patch.setattr(preempt, "with_its_gang", lambda _, workload: (workload,))


@planted("protected")
def min_runtime_is_not_applied(patch):
    patch.setattr("billet_scheduling.placing.evictables.safe_until", lambda *_: 0)


@planted("protected")
def reclaim_takes_from_any_other_queue(patch):
    def rule(self, queue, *_):
        return None if queue in self.path else (1, "", "")

    patch.setattr(reclaim._Reclaim, "_rule", rule)


@planted("spareable")
def one_victim_too_many_is_taken(patch):
    def greedy(_, start, rules, candidates, lacking):
        trial = victims.take(start, rules, candidates, lacking)
        for workload in candidates if trial else ():
            if workload.key not in trial.evicted and (victim := rules[0].victim(trial, workload)):
                trial.evict(victim)
        return trial

    wrap(patch, search, "take", greedy)
    patch.setattr(search, "spare", lambda _, trial, *rest: trial)


@planted("spareable")
def room_on_its_way_is_not_counted(patch):
    wrap(patch, claiming, "Trial", lambda real, board, hopeful: real(board))


@planted("idle")
def freed_room_wakes_nobody(patch):
    patch.setattr(line.Line, "wake_for", lambda *_: None)


@planted("undone")
def preempt_finds_no_victim(patch):
    patch.setattr(preempt._Preempt, "victim", lambda *_: None)


@planted("out_of_turn")
def the_line_is_served_from_its_end(patch):
    last_first = property(lambda cohort: (cohort.request.priority, -cohort.members[0][0]))
    patch.setattr(line.Cohort, "place", last_first)


@planted("ranking")
def every_pool_packs(patch):
    wrap(patch, commands, "_policy", lambda real, message: replace(real(message), strategy="pack"))


@planted("paused")
def a_pause_stops_nothing(patch):
    patch.setattr("billet_scheduling.placing.claims._PAUSED", None)


@planted("seq")
def seq_is_the_clock(patch):
    patch.setattr(Pool, "next_seq", lambda pool: pool.now)


@planted("unsettled")
def whatever_runs_is_evicted_again(patch):
    def restless(real, board, budget):
        for workload in list(board.pool.workloads.values()):
            if workload.phase == "running":
                trial = allocate.Trial(board)
                trial.evict(Victim((workload,), "preempt", ""))
                trial.commit()
        return real(board, budget)

    patch.setitem(rounds._CHORES, "allocate", lambda *args: restless(allocate.allocate, *args))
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


def the_board_misses_a_change_in_allocation(patch):
    patch.setattr(board.Board, "_note_change", lambda *_: None)


def a_slice_lacks_the_workloads_that_a_report_lists(patch):
    patch.setattr(slices, "keys_to_revisit", lambda *_: set())


def a_batch_is_placed_only_after_its_last_intent(patch):
    def all_at_once(real, board, letters):
        for letter in letters[:-1]:
            with suppress(Rejected):
                rounds.apply_intent(board, letter)
                board.sync()
        real(board, letters[-1:])

    wrap(patch, twins, "run_round", all_at_once)


@pytest.mark.parametrize(
    ("stage", "bug"),
    [
        (twins.WithColdBoard, the_board_misses_a_change_in_allocation),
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
