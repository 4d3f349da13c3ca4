"""Each of these bugs in history must make `usage` differ from the checker's own sum."""

import pytest

from billet_scheduling.model.stay import Cause
from billet_scheduling.state import stays
from billet_scheduling.views.usage import UsageSums
from tests.simulation.planting import Bugs, wrap

bug = Bugs()


def overlook(patch, cause):
    def ending(real, old, new):
        found = real(old, new)
        return None if found and found.cause == cause else found

    wrap(patch, stays, "_ending", ending)


@bug("usage", "resizes", seed=0)
def a_resize_begins_no_stay(patch):
    overlook(patch, Cause.RESIZED)


@bug("usage", seed=3)
def a_drift_begins_no_stay(patch):
    overlook(patch, Cause.DRIFTED)


@bug("usage", seed=0)
def an_eviction_ends_no_stay(patch):
    overlook(patch, Cause.EVICTED)


@bug("usage", seed=0)
def a_stay_is_counted_from_before_the_period(patch):
    def add(real, sums, page):
        period, sums.period = sums.period, sums.period._replace(since=0)
        real(sums, page)
        sums.period = period

    wrap(patch, UsageSums, "add", add)


@pytest.mark.parametrize("planted", bug.cases)
def test_a_planted_bug_is_found(planted, monkeypatch):
    planted.plant(monkeypatch)
    assert planted.first_seed_that_shows_it() is not None
