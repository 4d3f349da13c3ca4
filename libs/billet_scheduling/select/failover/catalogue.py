"""What the failover test reads of the workloads that need cover. It is kept between decisions."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.workload import Constraints, Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.failover.restarts import as_restart
from billet_scheduling.select.failover.shape_table import Shape, ShapeTable
from billet_scheduling.select.filters import eligible_under
from billet_scheduling.select.filters.filter import Terms
from billet_scheduling.select.filters.selector import AVOID, SELECTOR
from billet_scheduling.select.scope import ANYWHERE


class Restart(NamedTuple):
    turn: tuple[int, int]
    shape: int
    workload: Workload


class Line:
    """The workloads that a domain's loss would displace, in line order."""

    def __init__(self, restarts: Iterable[Restart]) -> None:
        self.restarts = sorted(restarts, key=lambda restart: restart.turn)

    @cached_property
    def shapes(self) -> Ints:
        return np.array([restart.shape for restart in self.restarts], np.int64)


class Catalogue:
    """It holds for one epoch of the index, in which no target's labels or status change."""

    def __init__(self, index: PoolIndex) -> None:
        # It must not refer to the index, which keeps it, or a dropped pool would stay in memory.
        assert index.cover and index.pool.policy.survive_loss_of
        self._room, self._on_target = Availability(index), index.cover.on_target
        self.valid_for = _state_of(index)
        self._shapes: list[Shape] = []
        self._table = ShapeTable(self._room)
        self.domain_of: dict[str, str] = {}
        self.targets_in: dict[str, list[str]] = {}
        for name in index.targets.names:
            domain = index.pool.targets[name].label(index.pool.policy.survive_loss_of)
            if domain is not None:
                self.domain_of[name] = domain
                self.targets_in.setdefault(domain, []).append(name)
        self._numbers: dict[tuple[object, ...], int] = {}
        self._eligible: dict[Constraints, Mask] = {}
        self._allowed_domains: dict[Constraints, set[str | None]] = {}
        self._restarts: dict[str, list[Restart]] = {}
        self._lines: dict[str, Line] = {}

    @property
    def table(self) -> ShapeTable:
        """It has every shape that has been given a number so far."""
        if new := self._shapes[len(self._table.shapes) :]:
            self._table.extend(new)
        return self._table

    def line(self, domain: str) -> Line:
        if domain not in self._lines:
            self._lines[domain] = Line(chain.from_iterable(map(self._on, self.targets_in[domain])))
        return self._lines[domain]

    def forget(self, target: str) -> None:
        self._restarts.pop(target, None)
        self._lines.pop(self.domain_of.get(target, ""), None)

    def restarts_of(self, workloads: Iterable[Workload], domain: str) -> list[Restart]:
        """Those that are pinned to the domain are left out."""
        unpinned = (w for w in workloads if not self._is_pinned(w.request.constraints, domain))
        return [Restart(w.turn, self._number_of(w), w) for w in map(self._waiting, unpinned)]

    def _waiting(self, workload: Workload) -> Workload:
        return as_restart(workload, self._room.pool.size_to_place(workload))

    def _on(self, target: str) -> list[Restart]:
        if target not in self._restarts:
            holders = self._on_target[target].values()
            self._restarts[target] = self.restarts_of(holders, self.domain_of[target])
        return self._restarts[target]

    def _number_of(self, waiting: Workload) -> int:
        pool, request = self._room.pool, waiting.request
        needs, asked = needs_of(pool.size_of(waiting)), request.constraints
        key = (tuple(needs.items()), asked, request.gang is None)
        if key not in self._numbers:
            in_parts = needs.keys() & {*pool.policy.models, *self._room.devices().most}
            fits_by_totals = not (request.gang or asked.pods or in_parts)
            self._numbers[key] = len(self._shapes)
            self._shapes.append(Shape(needs, asked, fits_by_totals, self._eligible_for(asked)))
        return self._numbers[key]

    def _eligible_for(self, asked: Constraints) -> Mask:
        alone = replace(asked, group=None, spread_by=None, max_per_domain=None, bundle=None)
        if alone not in self._eligible:
            self._eligible[alone] = eligible_under(self._room, Terms(alone, ANYWHERE))
        return self._eligible[alone]

    def _is_pinned(self, asked: Constraints, domain: str) -> bool:
        """Whether its own `selector` and `avoid` rule out every target outside the domain."""
        if not (asked.selector or asked.avoid):
            return False
        if asked not in self._allowed_domains:
            terms, names = Terms(asked, ANYWHERE), self._room.targets.names
            ruled_out = SELECTOR.rules_out(self._room, terms) | AVOID.rules_out(self._room, terms)
            allowed = (names[row] for row in np.flatnonzero(~ruled_out))
            self._allowed_domains[asked] = set(map(self.domain_of.get, allowed))
        return self._allowed_domains[asked] <= {domain}


def catalogue_of(index: PoolIndex) -> Catalogue:
    cover = index.cover
    assert cover
    catalogue: Catalogue | None = cover.prepared
    if catalogue is None or catalogue.valid_for != _state_of(index):
        catalogue = cover.prepared = Catalogue(index)
    while cover.changed:
        catalogue.forget(cover.changed.pop())
    return catalogue


def _state_of(index: PoolIndex) -> tuple[object, ...]:
    return index.targets.epoch, index.pool.default_size
