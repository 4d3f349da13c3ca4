"""Learning the default size of a workload from the targets' reports."""

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import Action
from billet_scheduling.index.changes import Change
from billet_scheduling.model.amounts import Amounts, larger, total_of
from billet_scheduling.model.time import NEVER, SECOND
from billet_scheduling.state.pool import Pool

_REST_US_PER_TARGET = 100
"""Learning reads every report, so a large pool rests longer between times: up to a second."""


class LearnSizes(Action):
    name = "learn"
    wakes_on = frozenset({Change.TARGET})
    rests_until = 0

    def run(self) -> bool:
        pool = self.pool
        if pool.policy.learn and pool.now >= self.rests_until and self.take_due():
            self.rests_until = pool.now + min(SECOND, len(pool.targets) * _REST_US_PER_TARGET)
            if (learned := learned_sizes(pool)) != pool.state.learned:
                commit.learn(self.index, learned)
        return True

    @property
    def is_waiting(self) -> bool:
        return bool(self.pool.policy.learn)

    @property
    def due_at(self) -> int:
        return self.rests_until if self.is_waiting and self.is_due else NEVER


def learned_sizes(pool: Pool) -> Amounts:
    """The pool's average use per ready workload. With no report to go by, the last value stays."""
    reports = [
        target.report
        for target in pool.targets.values()
        if pool.is_fresh(target) and len(target.report.ready) > len(target.report.not_ready)
    ]
    learn = pool.policy.learn
    if not reports:
        return {r: amount for r, amount in pool.state.learned.items() if r in learn}
    ready = sum(len(report.ready) for report in reports)
    totals = larger(total_of(r.requested for r in reports), total_of(r.usage for r in reports))
    return {resource: -(-totals.get(resource, 0) // ready) for resource in learn}
