"""The checker's own stays and usage, to hold against those of the queries.

They are compared over each period in which it heard every event and knew every size.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import isclose
from typing import NamedTuple

from tests.soak.amounts import Amounts
from tests.soak.checks.books import PRESENT
from tests.soak.checks.promises import WRONG_HISTORY

_INSTANT = timedelta(microseconds=1)
_DELETION_MARGIN = timedelta(seconds=10)


class Stay(NamedTuple):
    workload: str
    attempt: int
    queue: str
    target: str
    size: Amounts
    began_at: datetime
    ended_at: datetime | None = None
    ended_by: str | None = None


@dataclass
class Period:
    """Its edges lie between transactions."""

    since: datetime
    until: datetime
    stays: list[Stay] = field(default_factory=list)

    def cut(self, stays):
        """The part of each that lies within it."""
        for stay in stays:
            if stay.ended_at is None or stay.ended_at > self.until:
                stay = stay._replace(ended_at=self.until, ended_by=None)
            if stay.began_at < self.until and stay.ended_at > self.since:
                yield stay._replace(began_at=max(stay.began_at, self.since))


class History:
    def __init__(self, books):
        self.periods = []
        """Those that are over, and have yet to be judged."""
        self._books = books
        self._period = None
        self._open = {}
        self._lacks_a_size = False

    def take_event(self, before, after, time):
        """`before` and `after` are the workload's entry."""
        if not self._period:
            return
        name = after.order.name
        old, new = self._open.pop(name, None), _stay_of(after, time)
        if old and new and old == new._replace(began_at=old.began_at):
            new = old
        elif old:
            self._period.stays.append(old._replace(ended_at=time, ended_by=_end(before, after)))
        if new:
            self._open[name] = new
            # A report may give the size in the same transaction, but the stay would still lack it.
            self._lacks_a_size |= not new.size

    def end_transaction(self, time):
        entries = [entry for entry in self._books.entries.values() if entry.phase in PRESENT]
        if self._period:
            self._period.until = time - _INSTANT
        lacked_a_size, self._lacks_a_size = self._lacks_a_size, False
        if lacked_a_size or not all(entry.size for entry in entries):
            self.end_period()
        elif not self._period:
            self._period = Period(time + _INSTANT, time)
            self._open = {entry.order.name: _stay_of(entry, time) for entry in entries}

    def end_period(self):
        period, self._period = self._period, None
        if period and period.since < period.until:
            period.stays += self._open.values()
            self.periods.append(period)

    def forget(self):
        """A clock that is set back rewrites the stays that then lie in the future."""
        self.periods, self._period = [], None


async def judge(period, ask, checked):
    """`ask` takes a query's name and its request."""
    usage = await ask("usage", _edges(period) | {"by": "queue"})
    if usage["complete_since"]:  # Older stays are being deleted.
        period.since = datetime.fromisoformat(usage["complete_since"]) + _DELETION_MARGIN
        return await judge(period, ask, checked) if period.since < period.until else []
    stays = await _all_stays(period, ask)
    found = [*_judge_stays(period, stays), *_judge_usage(period, usage)]
    found += _judge_usage(period, await ask("usage", _edges(period) | {"by": "target"}))
    checked.update({"stays": len(stays), "sums of usage": 2})
    return found


async def _all_stays(period, ask):
    stays, page = {}, {"next": None}
    while True:
        page = await ask("stays", _edges(period) | {"after": page["next"]})
        stays |= {stay["stay"]: stay for stay in page["stays"]}
        if not page["next"]:
            return stays.values()


def _judge_stays(period, told):
    # Billet may join the stays that begin and end in one transaction.
    own, told = (
        Counter(stay for stay in period.cut(stays) if stay.began_at < stay.ended_at)
        for stays in (period.stays, map(_read, told))
    )
    for stay in own - told:
        yield WRONG_HISTORY, f"it lacks {stay}"
    for stay in told - own:
        yield WRONG_HISTORY, f"it should not have {stay}"


def _judge_usage(period, report):
    own, told = defaultdict(float), defaultdict(float)
    for stay in period.cut(period.stays):
        group = getattr(stay, report["by"])
        hours = (stay.ended_at - stay.began_at) / timedelta(hours=1)
        own[group, "evictions"] += stay.ended_by == "evicted"
        for resource, amount in stay.size.written().items():
            own[group, resource] += amount * hours
    for row in report["rows"]:
        told[row["name"], "evictions"] = row["evictions"]
        told |= {(row["name"], resource): hours for resource, hours in row["hours"].items()}
    for key in sorted(own.keys() | told.keys()):
        if not isclose(own[key], told[key], rel_tol=1e-9, abs_tol=1e-9):
            yield WRONG_HISTORY, f"{key} is {told[key]}, not {own[key]}, in {_edges(period)}"


def _stay_of(entry, time):
    order = entry.order
    stay = Stay(order.name, entry.attempt, order.queue, entry.target, entry.size, time)
    return stay if entry.phase in PRESENT else None


def _end(before, after):
    if after.phase in PRESENT and after.attempt == before.attempt:
        if after.target == before.target:
            return "resized"
        return "moved" if after.target == before.to else "drifted"
    if after.phase == "lost":
        return "lost"
    if after.phase == "released":
        return "evicted" if before.phase == "evicting" and not before.to else "released"
    return "evicted" if before.phase == "evicting" else "stopped"


def _read(stay):
    return Stay(
        *(stay[name] for name in ("workload", "attempt", "queue", "target")),
        Amounts.read(stay["resources"]),
        datetime.fromisoformat(stay["began_at"]),
        stay["ended_at"] and datetime.fromisoformat(stay["ended_at"]),
        # The events do not always tell a refusal from a stop.
        "stopped" if stay["ended_by"] == "refused" else stay["ended_by"],
    )


def _edges(period):
    return {"since": period.since.isoformat(), "until": period.until.isoformat()}
