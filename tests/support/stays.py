"""History without Postgres: the stays that a sandbox's transactions would have stored."""

import msgspec

from billet import queries
from billet_scheduling.model.stay import Cause
from billet_scheduling.model.time import NEVER
from billet_scheduling.state import stays as rule
from billet_scheduling.views.usage import Page, UsageSums, models_named
from tests.support.sandbox import Sandbox

_GROUP_OF = {
    "queue": lambda stay: stay.request.queue,
    "target": lambda stay: stay.target,
    "workload": lambda stay: stay.request.id,
    "model": lambda stay: models_named(stay.models),
}


def _is_evicted(stay):
    return bool(stay.ending) and stay.ending.cause == Cause.EVICTED


class StayLog:
    def __init__(self):
        self.stays = []
        self._last = {}

    def take(self, pool):
        """Note the transaction that the pool has just finished."""
        changes = rule.stay_changes(pool)
        for key, update in changes.updates.items():
            stay = self._last[key]
            stay.ready_at = stay.ready_at or update.ready_at
            stay.ended_at, stay.ending = update.ended_at, update.ending
        self.stays += changes.begun
        self._last |= {stay.key: stay for stay in changes.begun}

    def of(self, key):
        return [stay for stay in self.stays if stay.key == key]

    def sums(self, period, by, step_us=None):
        evicted = {(stay.key, stay.attempt) for stay in self.stays if _is_evicted(stay)}
        rows = [
            (
                *(_GROUP_OF[by](stay), msgspec.json.encode(stay.size).decode()),
                *(stay.began_at, stay.ended_at or NEVER),
                -1 if stay.waited_us is None else stay.waited_us,
                _is_evicted(stay),
                (stay.key, stay.attempt) in evicted,
            )
            for stay in self.stays
            if stay.began_at < period.until
            and ((stay.ended_at or NEVER) > period.since or stay.began_at == period.since)
        ]
        sums = UsageSums(period, step_us)
        if rows:
            sums.add(Page(*zip(*rows, strict=True)))
        return sums

    def usage(self, period, by="queue", step_us=None):
        return self.sums(period, by, step_us).report(queries.UsageRequest(by=by), 0)


class SandboxWithHistory(Sandbox):
    def __init__(self, **policy):
        self.history = StayLog()
        super().__init__(**policy)

    def _commit(self):
        self.history.take(self.pool)
        super()._commit()
