"""The short cut for a new workload must give the same events as joining the line does."""

from billet_scheduling import round as rounds
from billet_scheduling.intents import place_at_once
from tests.simulation.judged import STEPS, Stage

SEEDS = range(755, 805)
"""The first is one of the few in which a careless short cut shows."""


def histories():
    return (Stage().play(seed, STEPS).events for seed in SEEDS)


def test_the_short_cut_changes_no_event(monkeypatch):
    with_it = list(histories())
    monkeypatch.setattr(rounds, "place_at_once", lambda *_: False)
    assert list(histories()) == with_it


def test_it_would_change_events_if_it_ignored_the_others_who_wait(monkeypatch):
    def differs(seed):
        with monkeypatch.context() as patch:
            patch.setattr(place_at_once, "_concerns_others", lambda *_: False)
            careless = Stage().play(seed, STEPS).events
        return careless != Stage().play(seed, STEPS).events

    assert any(map(differs, SEEDS))
