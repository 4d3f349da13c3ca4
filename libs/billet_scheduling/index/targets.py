"""A pool's targets as arrays with one row each, in name order, so that all are judged at once."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from billet_scheduling.index.changes import Change, Rise, Topic
from billet_scheduling.index.columns import UNCHECKED, Columns, Ints, Mask, with_rows
from billet_scheduling.index.labels import Labels
from billet_scheduling.index.parts import PartsIndex
from billet_scheduling.index.releasing_room import ReleasingRoom
from billet_scheduling.index.starting_room import StartingRoom
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import models_among, resource_of
from billet_scheduling.model.target import Target
from billet_scheduling.model.time import NEVER
from billet_scheduling.state.capacity import Account, account_of, guests_on
from billet_scheduling.state.pool import Pool, WorkloadChange

_JOURNAL_LENGTH = 2**16
_STATUS = np.dtype(
    [(flag, np.bool_) for flag in ("cordoned", "stale", "unhealthy", "probe", "draining", "down")]
)


class TargetChanges(Struct):
    """What a refresh found."""

    names: set[str]
    topics: set[Topic]
    rises: list[Rise] = []


class TargetIndex:
    """A cache of figures that are computed from these arrays stays valid for one `epoch`.

    Within an epoch only the free room and the guests change, and the `journal` says in which rows.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.accounts: dict[str, Account] = {}
        self.releasing: dict[str, Amounts] = {}
        """The room that is on its way on each target that has any."""
        self.leaving: dict[str, Amounts] = {}
        """The part of that which no workload holds any more."""
        self.totals: tuple[Amounts, Amounts] = ({}, {})
        """The sum of the last known limits, for each `Basis`."""
        self.unchecked: Counter[str] = Counter()
        """For each resource, how many targets do not check it."""
        self.overcommitted: Counter[str] = Counter()
        """For each resource, how many targets give out more than they have."""
        self.draining = {name for name, target in pool.targets.items() if target.draining}
        self.status = np.zeros(0, _STATUS)
        self.open: Mask = np.zeros(0, np.bool_)
        """The targets that are not cordoned, stale or unhealthy."""
        self.guests: Ints = np.zeros(0, np.int64)
        self.columns = Columns()
        self.parts = PartsIndex(pool)
        self.labels = Labels(pool, self.names)
        self.expires_at = NEVER
        """The passing of time changes no row before this."""
        self.epoch = 0
        self.journal: Ints = np.zeros(_JOURNAL_LENGTH, np.int64)
        self.journal_end = 0
        self._least_largest: dict[tuple[str, Basis], int] = {}
        self._models: dict[str, list[str]] = {}
        self._expiry: Ints = np.zeros(0, np.int64)
        self._releasing_room = ReleasingRoom(pool)
        self._starting_room = StartingRoom(pool)
        self._dirty, self._stores = set(pool.targets), set(pool.stores)
        self._have_labels_changed = False

    @property
    def version(self) -> tuple[int, int]:
        """It changes with anything about the targets, except for the room that is releasing."""
        return self.epoch, self.journal_end

    @property
    def bases_to_try(self) -> tuple[Basis, ...]:
        """The policy's bases. Where no target can grow, the ceiling has nothing to add."""
        bases = self.pool.policy.bases
        return bases[:1] if self.totals[0] == self.totals[1] else bases

    def column(self, resource: str) -> int:
        """The position of a resource in `columns`. A new one is filled in, and begins an epoch."""
        if resource not in self.columns.positions:
            self.columns.add(resource)
            for row, name in enumerate(self.names):
                self.columns.write(resource, row, self.accounts[name], self.releasing.get(name, {}))
            self._begin_epoch()
        return self.columns.positions[resource]

    def least_largest(self, resource: str, basis: Basis) -> int:
        """A workload that needs no more of a resource than this is too large for no target."""
        if (resource, basis) not in self._least_largest:
            at = self.column(resource)
            least = int(self.columns.largest[basis, at].min(initial=UNCHECKED))
            self._least_largest[resource, basis] = least
        return self._least_largest[resource, basis]

    def models(self, resource: str) -> list[str]:
        """The models of a resource that some target has or could add, in name order."""
        if resource not in self._models:
            names = {*self.totals[Basis.CEILING], *+self.unchecked}
            self._models[resource] = models_among(names, resource)
        return self._models[resource]

    def releasing_on(self, name: str) -> set[str]:
        """The keys of the workloads whose room is counted in a target's `releasing`."""
        return self._releasing_room.keys_on(name)

    def named(self, names: Iterable[str]) -> Mask:
        """The rows of those of these targets that exist."""
        mask = np.zeros(len(self.names), np.bool_)
        mask[[self.rows[name] for name in names if name in self.rows]] = True
        return mask

    def target_changed(self, old: Target | None, new: Target) -> None:
        self._dirty.add(new.name)
        if self._stores != self.pool.stores.keys():
            # Even with an overcommit of 0, a target that does not reach a store has none of it.
            self._stores = set(self.pool.stores)
            self._dirty.update(self.names)
        (self.draining.add if new.draining else self.draining.discard)(new.name)
        if old is None or old.report is not new.report:
            self._releasing_room.report_changed(new.name)
            self._starting_room.report_changed(new.name)
        if old and _read_by_filters(old) != _read_by_filters(new):
            self._have_labels_changed = True

    def default_size_changed(self) -> None:
        self._starting_room.default_size_changed()
        self._dirty.update(name for name in self.names if self.pool.targets[name].report.not_ready)

    def workload_changed(self, change: WorkloadChange) -> None:
        if change.old_holds.releasing or change.new_holds.releasing:
            self._dirty.update(self._releasing_room.workload_changed(change))
        if change.key in self.pool.listed_on:
            self._dirty.update(self._starting_room.workload_changed(change))
        if self.parts.of:
            self._dirty.update(self.parts.workload_changed(change, self.rows))
        before, after = change.old_holds.reserved, change.new_holds.reserved
        is_growth = after and change.new and change.new.resize
        if not (before or is_growth):
            for name, size in after.items():
                self._reserve(name, size)
        elif before != after:
            self._dirty.update(before, after)

    def refresh(self) -> TargetChanges | None:
        """Bring the arrays up to date with the records and the time."""
        now = self.pool.now
        if now >= self.expires_at:
            self._dirty.update(self.names[row] for row in np.flatnonzero(self._expiry <= now))
        elif not self._dirty:
            return None
        dirty, self._dirty = self._dirty, set()
        changes = TargetChanges(dirty, {Change.TARGET})
        if self._add_and_remove_rows(dirty) or self._have_labels_changed:
            self.labels, self._have_labels_changed = Labels(self.pool, self.names), False
            changes.topics.add(Change.ELIGIBILITY)
        for name in dirty:
            if name in self.rows:
                self._refresh_row(name, changes)
        if Change.ELIGIBILITY in changes.topics or Change.TOTALS in changes.topics:
            self._begin_epoch()
        self.expires_at = self._expiry.item(self._expiry.argmin()) if self.names else NEVER
        return changes

    def _reserve(self, name: str, size: Amounts) -> None:
        """A new reservation helps nobody, so it is subtracted at once and needs no refresh."""
        row = self.rows.get(name)
        if row is None or name in self._dirty:
            self._dirty.add(name)
            return
        if not self.columns.subtract(row, size):
            self._dirty.add(name)
        self.guests[row] += 1
        self._log(row)

    def _refresh_row(self, name: str, changes: TargetChanges) -> None:
        pool, row, columns = self.pool, self.rows[name], self.columns
        target = pool.targets[name]
        account = account_of(pool, target, self._starting_room.on(target))
        self._set_account(name, account, changes.topics)
        releasing, self.leaving[name], expiry = self._releasing_room.on(target)
        was_releasing = self.releasing.pop(name, {})
        if releasing:
            self.releasing[name] = releasing
        self._refresh_status(target, row, expiry, changes.topics)

        before, had_guests = columns.available_on(row), self.guests.item(row)
        for resource in columns.positions:
            columns.write(resource, row, account, releasing)
        after, guests = columns.available_on(row), guests_on(pool, target)
        has_changed = after != before and self._note_room(name, before, after, changes)
        if releasing != was_releasing or (releasing and has_changed):
            changes.topics.add(Change.RELEASING)
        has_parts = target.report.has_parts or name in self.parts.of
        if has_parts or self.parts.devices.most:
            leaving = self.releasing_on(name)
            changes.rises += self.parts.refresh(target, row, leaving, changes.topics)
        if after != before or guests != had_guests or has_parts:
            self.guests[row] = guests
            self._log(row)

    def _refresh_status(self, target: Target, row: int, expiry: int, topics: set[Topic]) -> None:
        """Also note when time alone next changes the row, which is by `expiry` at the latest."""
        pool, is_stale = self.pool, self.pool.is_stale(target)
        closed = (target.is_cordoned, is_stale, not target.is_healthy)
        status = (*closed, target.config.probe, target.draining, target.down)
        if status != self.status.item(row):
            topics.add(Change.ELIGIBILITY)
            self.status[row] = status
        self.open[row] = not any(closed)
        if target.ceiling_retry_at > pool.now:
            expiry = min(expiry, target.ceiling_retry_at)
        if not is_stale:
            expiry = min(expiry, target.stale_at(pool.policy.report_ttl_us))
        self._expiry[row] = expiry

    def _note_room(
        self, name: str, before: list[int], after: list[int], changes: TargetChanges
    ) -> bool:
        """Report how a target's figures changed on the widest basis. False if they did not."""
        policy, has_changed = self.pool.policy, False
        first = policy.widest_basis * len(self.columns.positions)
        for resource, at in self.columns.positions.items():
            had, has = before[first + at], after[first + at]
            has_changed |= has != had
            if has > had:
                changes.rises.append((name, resource, had, has))
                # A waiting workload has no model yet, so it watches the resource itself.
                if base := resource_of(resource, policy.models):
                    changes.rises.append((name, base, had, has))
                changes.topics.update((Change.ROOM, (Change.ROOM, name)))
        if has_changed:
            changes.topics.add(Change.AVAILABLE)
        return has_changed

    def _set_account(self, name: str, account: Account | None, topics: set[Topic]) -> None:
        old = self.accounts.pop(name, None)
        if account:
            self.accounts[name] = account
        if old and account and _capacity_of(old) == _capacity_of(account):
            return
        topics.add(Change.TOTALS)
        if old and account and old.largest != account.largest:
            topics.add(Change.ELIGIBILITY)
        for entry, sign in ((old, -1), (account, 1)):
            if entry:
                self.unchecked.update(dict.fromkeys(entry.unchecked, sign))
                self.overcommitted.update(dict.fromkeys(entry.largest[Basis.CEILING], sign))
                for total, limits in zip(self.totals, entry.limits, strict=True):
                    add_to(total, {r: limit for r, limit in limits.items() if limit > 0}, sign)

    def _add_and_remove_rows(self, dirty: set[str]) -> bool:
        """Give new targets a row, and drop those of removed ones. True if there were any."""
        live = {name for name in dirty if self.pool.live_target(name)}
        added = sorted(name for name in live if name not in self.rows)
        removed = {name for name in dirty - live if name in self.rows}
        if not added and not removed:
            return False
        kept = [name for name in self.names if name not in removed]
        edits = [self.rows[name] for name in removed], [bisect_left(kept, name) for name in added]
        self.status, self.open, self.guests, self._expiry = (
            with_rows(array, *edits)
            for array in (self.status, self.open, self.guests, self._expiry)
        )
        self.columns.change_rows(*edits)
        self.parts.devices.change_rows(*edits)
        for name in removed:
            self.parts.remove(name)
            self._set_account(name, None, set())
            self.releasing.pop(name, None)
            self.leaving.pop(name, None)
        self.names = sorted(kept + added)
        self.rows = {name: row for row, name in enumerate(self.names)}
        return True

    def _log(self, row: int) -> None:
        if self.journal_end == _JOURNAL_LENGTH:
            self._begin_epoch()
        self.journal[self.journal_end] = row
        self.journal_end += 1

    def _begin_epoch(self) -> None:
        self.epoch += 1
        self._least_largest.clear()
        self._models.clear()
        self.journal_end = 0


def _read_by_filters(target: Target) -> tuple[object, ...]:
    groups = [(g.labels, g.taints, g.capacity, g.has_nodes) for g in target.report.node_groups]
    return target.config, target.report.labels, groups, target.report.devices.keys()


def _capacity_of(account: Account) -> tuple[object, ...]:
    return account.limits, account.largest, account.unchecked
