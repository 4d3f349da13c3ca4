from collections import Counter
from itertools import count

import pytest

from billet_scheduling.forward import ideal_targets, run
from billet_scheduling.forward.estimates import estimate_starts
from billet_scheduling.model.workload import PLACELESS
from tests.simulation.estimated_starts import WrongEstimate, judge
from tests.simulation.judged import Stage
from tests.simulation.planting import wrap

SEEDS = range(100, 130)


def test_every_estimate_is_the_real_start():
    judged = sum(map(judge, SEEDS), Counter())
    of = ("a gang", "pods", "a fraction", "a nominee", "a victim")
    assert {f"estimate of {kind}" for kind in of} <= judged.keys()
    assert {"estimate across preempt", "estimate across reclaim"} <= judged.keys()


def victims_never_stop(patch):
    wrap(patch, run, "_answer_for", lambda real, one: None if one.eviction else real(one))


def devices_never_come_free(patch):
    def keeping_shares(real, targets, report, guest, times):
        changed = real(targets, report, guest, times)
        return changed if times > 0 else ideal_targets.replace(changed, devices=report.devices)

    wrap(patch, ideal_targets.IdealTargets, "_with", keeping_shares)


@pytest.mark.parametrize("plant", [victims_never_stop, devices_never_come_free])
def test_a_bug_in_the_forward_run_shows(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(WrongEstimate):
        for seed in SEEDS:
            judge(seed)


class Estimating(Stage):
    """It asks for estimates in the midst of drift, losses, resizes, probes and refusals."""

    messages = 0

    def tell(self, message):
        super().tell(message)
        self.messages += 1
        keys = [key for key, one in self.pool.workloads.items() if one.phase in PLACELESS]
        if keys and self.messages % 15 == 0:
            estimates = estimate_starts(self.pool, keys, timer=self._some_transactions)
            assert "too_far" not in {one.why_not for one in estimates.values()}

    def _some_transactions(self):
        steps = count()
        return lambda: next(steps) > 20_000


def test_a_forward_run_comes_to_an_end_from_any_state():
    assert sum(Estimating().play(seed).messages for seed in range(6)) > 6 * 15
