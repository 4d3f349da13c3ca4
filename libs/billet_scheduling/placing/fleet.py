"""A pool's targets as columns, one row each in name order, so that choosing is array work."""

from bisect import bisect_left
from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import Workload
from billet_scheduling.placing.columns import Column, Columns, relaid
from billet_scheduling.placing.labels import Labels
from billet_scheduling.state.capacity import Account, account_of
from billet_scheduling.state.pool import Pool

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_JOURNAL_LENGTH = 2**16
_STATUS = np.dtype(
    [(flag, np.bool_) for flag in ("cordoned", "stale", "unhealthy", "probe", "draining")]
)


class Shift(Struct):
    """What changed in a refresh that could help a waiting workload."""

    eligibility: bool = False
    coming: bool = False
    totals: bool = False
    rises: list[tuple[str, int, int]] = []
    """A resource of which some target has more available: before and after."""
    risen: set[str] = set()


class Fleet:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.accounts: dict[str, Account] = {}
        self.coming: dict[str, Amounts] = {}
        """Room that is on its way: what is being evicted, or is leaving and still listed."""
        self.totals: tuple[Amounts, Amounts] = ({}, {})
        """The sum of the last known limits, by `Basis`."""
        self.unchecked: Counter[str] = Counter()
        self.status = np.zeros(0, _STATUS)
        self.open: Mask = np.zeros(0, np.bool_)
        """Not cordoned, stale or unhealthy."""
        self.guests: Ints = np.zeros(0, np.int64)
        self.columns = Columns()
        self.labels = Labels(pool, self.names)
        self.expires_at = NEVER
        """No later than when the passing of time next changes a row."""
        self.epoch = 0
        """Rises when anything computed from the columns must be thrown away."""
        self.journal: Ints = np.zeros(_JOURNAL_LENGTH, np.int64)
        self.journal_end = 0
        """The rows changed in this epoch are `journal[:journal_end]`."""
        self._expiry: Ints = np.zeros(0, np.int64)
        self._evicting: defaultdict[str, set[str]] = defaultdict(set)
        self._dirty = set(pool.targets)
        self._relabelled = False

    def column(self, resource: str) -> Column:
        if resource not in self.columns.places:
            self.columns.add(resource)
            for row, name in enumerate(self.names):
                self._write(resource, row, name)
            self._new_epoch()
        return self.columns.by_resource[resource]

    def target_changed(self, old: Target | None, new: Target) -> None:
        self._dirty.add(new.name)
        if old and (old.config != new.config or old.report.labels != new.report.labels):
            self._relabelled = True

    def default_size_changed(self) -> None:
        self._dirty.update(name for name in self.names if self.pool.targets[name].report.not_ready)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload, note in ((old, set.discard), (new, set.add)):
            if workload is None:
                continue
            if workload.phase == "evicting" and workload.target:
                note(self._evicting[workload.target], workload.key)
                self._dirty.add(workload.target)
            for name in self.pool.listed_on.get(workload.key, ()):
                is_starting = workload.key in self.pool.targets[name].report.not_ready
                if is_starting or name in workload.departures:
                    self._dirty.add(name)
        if old and old.reserved:
            if not new or (old.reserved, old.size) != (new.reserved, new.size):
                self._dirty.update(old.reserved, new.reserved if new else ())
        elif new:
            for name in new.reserved:
                self._reserve(name, new.size)

    def refresh(self) -> Shift | None:
        """Bring the columns up to date with the records and the time."""
        now = self.pool.now
        if now >= self.expires_at:
            self._dirty.update(self.names[row] for row in np.flatnonzero(self._expiry <= now))
        elif not self._dirty:
            return None
        dirty, self._dirty = self._dirty, set()
        shift = Shift(eligibility=self._lay_out(dirty) or self._relabelled)
        if shift.eligibility:
            self.labels, self._relabelled = Labels(self.pool, self.names), False
        for name in dirty:
            if name in self.rows:
                self._refresh(name, shift)
        if shift.eligibility or shift.totals:
            self._new_epoch()
        self.expires_at = int(self._expiry.min(initial=NEVER))
        return shift

    def _reserve(self, name: str, size: Amounts) -> None:
        """The short way for a new reservation, which can help nobody."""
        row = self.rows.get(name)
        if row is None or name in self._dirty or not self.columns.subtract(row, size):
            self._dirty.add(name)
        else:
            self.guests[row] += 1
            self._note(row)

    def _refresh(self, name: str, shift: Shift) -> None:
        pool, row = self.pool, self.rows[name]
        target = pool.targets[name]
        shift.totals |= self._set_account(name, account_of(pool, target))
        coming, expiry = self._coming(target)
        was_coming = self.coming.pop(name, {})
        if coming:
            self.coming[name] = coming

        is_fresh = pool.is_fresh(target)
        closures = (
            target.cordoned or not target.config.schedulable,
            not is_fresh,
            not target.report.healthy,
        )
        status = (*closures, target.config.probe, target.draining)
        shift.eligibility |= status != self.status[row].item()
        self.status[row], self.open[row] = status, not any(closures)
        stale_at = target.stale_at(pool.policy.report_ttl_us)
        self._expiry[row] = min(expiry, stale_at) if is_fresh else expiry
        listed = len(target.report.ready) + len(target.report.not_ready)
        self.guests[row] = listed + len(pool.reservations[name])

        available = self.columns.available[pool.policy.bases[-1], row]
        before = available.tolist()
        for resource in self.columns.places:
            self._write(resource, row, name)
        after = available.tolist()
        for resource, had, has in zip(self.columns.places, before, after, strict=True):
            if has > had:
                shift.rises.append((resource, had, has))
                shift.risen.add(name)
        # Whoever was counting on the room on its way may now need more, or less.
        shift.coming |= coming != was_coming or (bool(coming) and after != before)
        self._note(row)

    def _write(self, resource: str, row: int, name: str) -> None:
        coming = self.coming.get(name, {}).get(resource, 0)
        self.columns.write(row, resource, self.accounts[name], coming)

    def _coming(self, target: Target) -> tuple[Amounts, int]:
        """The room on its way, and when some of it will first have taken too long to count on."""
        pool, name = self.pool, target.name
        going = []
        for key in self._evicting[name]:
            workload = pool.workloads[key]
            assert workload.eviction
            going.append((workload.eviction.since, workload.size))
        for key in pool.watchers[name]:
            if (departure := pool.workloads[key].departures.get(name)) and target.report.lists(key):
                going.append((departure.since, departure.size))
        total: Amounts = {}
        expiry = NEVER
        for since, size in going:
            if (until := since + pool.policy.eviction_timeout_us) > pool.now:
                add_to(total, size)
                expiry = min(expiry, until)
        return total, expiry

    def _set_account(self, name: str, account: Account | None) -> bool:
        """True if that changed the totals."""
        old = self.accounts.pop(name, None)
        if account:
            self.accounts[name] = account
        if old and account and (old.limits, old.unchecked) == (account.limits, account.unchecked):
            return False
        for entry, sign in ((old, -1), (account, 1)):
            if entry:
                self.unchecked.update(dict.fromkeys(entry.unchecked, sign))
                for total, limits in zip(self.totals, entry.limits, strict=True):
                    add_to(total, {r: limit for r, limit in limits.items() if limit > 0}, sign)
        return True

    def _lay_out(self, dirty: set[str]) -> bool:
        """Add the rows of new targets, and drop those of removed ones. True if there were any."""
        live = {name for name in dirty if self.pool.live_target(name)}
        added = sorted(name for name in live if name not in self.rows)
        removed = {name for name in dirty - live if name in self.rows}
        if not added and not removed:
            return False
        kept = [name for name in self.names if name not in removed]
        gone, gaps = [self.rows[n] for n in removed], [bisect_left(kept, n) for n in added]
        self.status, self.open = relaid(self.status, gone, gaps), relaid(self.open, gone, gaps)
        self.guests = relaid(self.guests, gone, gaps)
        self._expiry = relaid(self._expiry, gone, gaps)
        self.columns.lay_out(gone, gaps)
        for name in removed:
            self._set_account(name, None)
            self.coming.pop(name, None)
        self.names = sorted(kept + added)
        self.rows = {name: row for row, name in enumerate(self.names)}
        return True

    def _note(self, row: int) -> None:
        if self.journal_end == _JOURNAL_LENGTH:
            self._new_epoch()
        self.journal[self.journal_end] = row
        self.journal_end += 1

    def _new_epoch(self) -> None:
        self.epoch += 1
        self.journal_end = 0
