"""Counting how many workloads of one shape the targets and the queues have room for."""

from collections import Counter, defaultdict

import numpy as np
from msgspec.structs import replace

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import models_in
from billet_scheduling.model.workload import Constraints, Request
from billet_scheduling.parts.shortage import misfit
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.domains import members_in_domain
from billet_scheduling.select.no_fit import split_too_finely
from billet_scheduling.select.quota import Excess, over_limit, over_quota
from billet_scheduling.views.model_names import model_names

_ENDLESS = 2**200
"""More than any pool has room for, and more than any quota allows."""
_MOST_IN_PARTS = 2**31
"""The parts are searched with arrays, which hold no larger count."""


def tightest_quota(index: PoolIndex, request: Request, needs: Amounts) -> Excess | None:
    tree = index.queues
    if tree is None or not request.queue:
        return None
    # Endless needs exceed every limit and quota, so asking for them lists all the bounds.
    endless = dict.fromkeys(needs, _ENDLESS)
    bounds = over_limit(tree, request.queue, endless)
    bounds += [] if request.preemptible else over_quota(tree, request.queue, endless)
    stops = (replace(bound, needed=needs[bound.resource]) for bound in bounds)
    return min(stops, key=allowed_by, default=None)


def allowed_by(quota: Excess | None) -> int:
    return max(0, quota.bound - quota.held) // quota.needed if quota else _ENDLESS


class Count:
    """The room on the eligible targets, for one model after another."""

    def __init__(
        self,
        index: PoolIndex,
        request: Request,
        needs: Amounts,
        options: list[Amounts],
        rows: list[int],
        basis: Basis,
    ) -> None:
        self._index, self._request, self._needs, self._basis = index, request, needs, basis
        self._room, self._options = Availability(index), options
        self._alone: Counter[str] = Counter()
        """For each resource, how many would fit if it were the only one."""
        self._stops: Counter[str] = Counter()
        """For each cause, on how many targets it is what runs out first."""
        self._by_option = [0] * len(options)
        self._on_target = {row: self._count_on(index.targets.names[row]) for row in rows}

    def shown(self) -> queries.Room:
        allowed = [
            min(most, self._allowed_by_queues(option))
            for most, option in zip(self._by_option, self._options, strict=True)
        ]
        in_stores = {
            resource: max(0, available) // need
            for resource, need in self._needs.items()
            if (available := self._index.stores.free(resource)) is not None
        }
        bounds = [
            (self._commonest_stop(), sum(self._on_target.values())),
            ("max_per_domain", _capped(self._room, self._request.constraints, self._on_target)),
            ("quota", min(sum(allowed), self._allowed_by_queues(self._needs))),
            *in_stores.items(),
        ]
        limited_by, count = min(bounds, key=lambda bound: bound[1])
        by_resource = {resource: most for resource, most in self._alone.items() if most < _ENDLESS}
        return queries.Room(
            count=count if count < _ENDLESS else None,
            limited_by=limited_by if count < _ENDLESS else None,
            by_resource=by_resource | in_stores,
            targets=sum(map(bool, self._on_target.values())),
            by_model=self._by_model(allowed, count) if count < _ENDLESS else {},
        )

    def _commonest_stop(self) -> str | None:
        stops, alone = self._stops, self._alone
        return max(stops, key=lambda cause: (stops[cause], -alone[cause]), default=None)

    def _allowed_by_queues(self, needs: Amounts) -> int:
        return allowed_by(tightest_quota(self._index, self._request, needs))

    def _count_on(self, target: str) -> int:
        room, needs, basis = self._room, self._needs, self._basis
        copies = dict.fromkeys(needs, _ENDLESS) | fit.copies_on(room, target, needs, basis)
        self._alone.update(copies)
        by_totals, count = min(copies.values(), default=_ENDLESS), 0
        for at, option in enumerate(self._options):
            more = min(by_totals - count, self._copies(target, option))
            self._by_option[at] += more
            count += more
        # Pods that need none of the resource take the same nodes, whichever the model.
        count = min(count, self._copies(target, needs)) if len(self._options) > 1 else count
        if count == by_totals:
            self._stops.update(r for r, most in copies.items() if most == count < _ENDLESS)
        else:
            self._stops.update(map(split_too_finely, self._split_too_finely(target, count)))
        return count

    def _copies(self, target: str, needs: Amounts) -> int:
        room, pods = self._room, self._request.constraints.pods
        by_totals = min(fit.copies_on(room, target, needs, self._basis).values(), default=_ENDLESS)
        most = min(by_totals, _MOST_IN_PARTS)
        in_parts = fit.copies_in_parts(room, target, needs, pods, self._basis, most)
        return by_totals if in_parts == most else in_parts

    def _split_too_finely(self, target: str, count: int) -> list[str]:
        """The resources in which the parts have no room for one more."""
        pods, labels = self._request.constraints.pods, self._index.pool.policy.models
        parts = self._room.parts(target)
        found = misfit(parts, self._needs, pods, self._basis, count + 1) if parts else None
        return found.resources if found else sorted(labels.keys() & self._needs.keys())

    def _by_model(self, allowed: list[int], count: int) -> dict[str, int]:
        found: Counter[str] = Counter()
        for most, option in zip(allowed, self._options, strict=True):
            for name in model_names(models_in(option, self._index.pool.policy.models)):
                found[name] += min(most, count)
            count -= min(most, count)
        return dict(found)


def _capped(room: Availability, constraints: Constraints, counts: dict[int, int]) -> int:
    """The sum of the counts, with no domain taking more than `max_per_domain` leaves it."""
    if constraints.max_per_domain is None:
        return sum(counts.values())
    members = members_in_domain(room, constraints)
    codes = np.arange(len(members))
    if constraints.spread_by is not None:
        codes = room.targets.labels.domains(constraints.spread_by).codes
    taken: defaultdict[int, int] = defaultdict(int)
    for row, count in counts.items():
        left = constraints.max_per_domain - int(members[row])
        taken[int(codes[row])] = min(left, taken[int(codes[row])] + count)
    return sum(taken.values())
