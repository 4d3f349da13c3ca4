"""Judging `usage`. The checker adds up, transaction by transaction, what its own books say is held.

It knows nothing of stays, and takes no size from Billet.
"""

from collections import Counter, defaultdict
from math import isclose
from typing import NamedTuple

from billet_scheduling.views.periods import Period
from tests.simulation.open_choices import Broken
from tests.simulation.records import PRESENT
from tests.support.stays import StayLog

_THOUSANDTH_MICROSECONDS_IN_AN_HOUR = 1000 * 3600 * 10**6


class Held(NamedTuple):
    workload: str
    queue: str
    target: str
    size: dict


class Meter:
    def __init__(self):
        self.history = StayLog()
        self._times = []
        self._held = []
        """What was held from each of those times until the next."""

    def note(self, pool, books):
        """After each transaction, once the books have heard of it."""
        self.history.take(pool)
        present = (entry for entry in books.entries.values() if entry.phase in PRESENT)
        held = [Held(one.name, one.queue, one.target, dict(one.size)) for one in present]
        if not self._held or held != self._held[-1]:
            self._times.append(books.now)
            self._held.append(held)

    def periods(self, now):
        """All of it, and a part whose edges cut through stays."""
        first, last = self._times[0], self._times[-1]
        third = (last - first) // 3
        return Period(first, now + 1), Period(first + third, last - third + 1)

    def hours(self, period, by):
        """By group and resource."""
        sums = defaultdict(Counter)
        for begin, end, held in zip(
            self._times, [*self._times[1:], period.until], self._held, strict=True
        ):
            length_us = min(end, period.until) - max(begin, period.since)
            for one in held if length_us > 0 else ():
                for resource, amount in one.size.items():
                    sums[getattr(one, by)][resource] += amount * length_us
        return {
            (group, resource): total / _THOUSANDTH_MICROSECONDS_IN_AN_HOUR
            for group, totals in sums.items()
            for resource, total in totals.items()
        }

    def judge(self, now):
        whole, part = self.periods(now)
        for period, by in ((whole, "workload"), (whole, "queue"), (part, "target")):
            self.judge_report(period, self.history.usage(period, by))

    def judge_report(self, period, report):
        own = self.hours(period, report.by)
        told = {(row.name, r): hours for row in report.rows for r, hours in row.hours.items()}
        for key in sorted(own.keys() | told.keys()):
            if not isclose(own.get(key, 0), told.get(key, 0), rel_tol=1e-9, abs_tol=1e-9):
                raise Broken("usage", f"{key} has {told.get(key, 0)} hours, not {own.get(key, 0)}")
