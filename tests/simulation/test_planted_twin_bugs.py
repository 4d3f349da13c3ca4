"""Bugs that break no rule, but make two ways to the same decision disagree."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

from billet.errors import Rejected
from billet_scheduling import round as rounds
from billet_scheduling.facts import (
    slices,
)
from billet_scheduling.index.pool_index import PoolIndex
from tests.simulation import twins
from tests.simulation.planting import SEEDS, wrap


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
    ("stage", "bug", "first"),
    [
        (twins.WithColdAgenda, the_index_misses_a_change_in_allocation, 32),
        (twins.WithReplica, a_field_is_lost_in_storage, 7),
        (twins.WithStandby, a_field_is_lost_in_storage, 7),
        (twins.WithSlices, a_slice_lacks_the_workloads_that_a_report_lists, 0),
        (twins.WithBatches, a_batch_is_placed_only_after_its_last_intent, 0),
    ],
)
def test_a_twin_disagrees_when(stage, bug, first, monkeypatch):
    bug(monkeypatch)
    with pytest.raises(AssertionError):
        for seed in (first, *SEEDS):
            with suppress(KeyError, ValueError):
                stage().play(seed, 30)
