"""Bugs in deadlines, held room and backfill. Each must trip the check named."""

import pytest

from billet_scheduling.actions import overruns
from billet_scheduling.actions.backfill import Backfill
from billet_scheduling.actions.replan import Replan
from billet_scheduling.actions.starvation import StarvationGuard
from billet_scheduling.facts import timers
from billet_scheduling.index.ends import EndIndex
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.select.holding.held_room import HeldRoom
from billet_scheduling.select.holding.planner import Planner
from billet_scheduling.state import lifecycle
from tests.simulation.open_choices import Broken
from tests.simulation.planting import Bugs, wrap
from tests.simulation.true_durations import play_true_durations

planted = Bugs()


@planted("expiry", "deadlines", seed=67)
def a_nominee_never_expires(patch):
    wrap(patch, timers, "_expires_at", lambda real, w: NEVER if w.nomination else real(w))


@planted("expiry", "deadlines")
def a_running_workload_expires(patch):
    patch.setattr(timers, "_expires_at", lambda workload: workload.expires_at or NEVER)


@planted("expiry", "deadlines")
def the_last_reason_is_lost(patch):
    patch.setattr(lifecycle, "_last_wait", lambda _: None)


@planted("starving", "durations gangs", seed=16)
def a_gang_is_not_guarded(patch):
    wrap(
        patch,
        StarvationGuard,
        "hold_room_for",
        lambda real, s, g: not g.request.gang and real(s, g),
    )


@planted("planned_start", "durations", seed=17)
def the_closest_targets_are_held_and_not_the_soonest(patch):
    patch.setattr(EndIndex, "between", lambda *_: iter(()))


@planted("planned_start", "durations")
def the_planned_start_is_too_early(patch):
    def early(real, *arguments):
        plan = real(*arguments)
        return plan and plan._replace(at=max(0, plan.at - SECOND))

    wrap(patch, Planner, "on_these_targets", early)


@planted("planned_start", "durations", seed=6)
def a_plan_is_never_corrected(patch):
    patch.setattr(Replan, "_replan", lambda *_: None)


@planted("backfill", "durations", seed=6)
def any_duration_may_borrow(patch):
    patch.setattr(HeldRoom, "may_borrow", lambda *_: True)
    patch.setattr(Backfill, "_ending_by", lambda _, __, group: group)


@planted("overbooked", "durations", seed=20)
def all_held_room_is_spare(patch):
    patch.setattr(HeldRoom, "spare", property(lambda held: held.on_target))


@planted("idle", "durations", seed=6)
def held_room_is_never_lent(patch):
    patch.setattr(Backfill, "run", lambda _: True)


@planted("overrun", "durations", seed=20)
def an_overrun_is_borne(patch):
    patch.setattr(overruns.Overruns, "_has_overrun", lambda *_: False)


@planted("overrun", "durations", seed=6)
def a_borrower_is_stopped_early(patch):
    patch.setattr(overruns, "GRACE_US", -SECOND)


@pytest.mark.parametrize("bug", planted.cases)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    bug.plant(monkeypatch)
    assert bug.first_seed_that_shows_it() is not None


def test_a_delay_of_the_guarded_workload_is_caught(monkeypatch):
    all_held_room_is_spare(monkeypatch)
    with pytest.raises(Broken, match="delayed"):
        sum(map(play_true_durations, range(20)))
