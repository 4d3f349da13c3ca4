"""Which waiting groups fit the room that is already being released, and so need no victims.

In a pool with turnover, room is always on its way, and every release wakes the actions that evict.
Each of their searches would end at once, but a long line has thousands. So groups are checked once,
and from then on together: while one target can take the largest needs among them, it can take any.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from billet_scheduling.index.changes import Change, Listener, Topic
from billet_scheduling.index.columns import Mask
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts, larger
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts.devices import is_divisible
from billet_scheduling.select import estimates, fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import eligible_under, has_cacheable_filters
from billet_scheduling.select.filters.filter import Terms, terms_of
from billet_scheduling.select.scope import Scope

_SCOPE = Scope(may_probe=False)
_MOST_COPIES = 100
_UPSETTING = frozenset({Change.ELIGIBILITY, Change.DEFAULT_SIZE})


@dataclass(slots=True)
class _Alike:
    """Groups that may use the same targets, and one target on which any of them would fit."""

    eligible: Mask
    groups: set[ShapeGroup] = field(default_factory=set)
    largest: Amounts = field(default_factory=dict)
    """No group needs more than this of any resource."""
    target: str = ""
    checked_at: object = None
    """The state of the targets in which `target` last had room."""


class ComingRoom(Listener):
    def __init__(self, index: PoolIndex) -> None:
        self.uncovered: set[ShapeGroup] = set(index.waiting.groups.values())
        """The waiting groups that are not known to fit that room."""
        self._index = index
        self._by_terms: dict[Terms, _Alike] = {}
        self._terms_of: dict[ShapeGroup, Terms] = {}
        index.listen(self)

    @property
    def checks(self) -> int:
        """How many checks `recheck` makes."""
        return len(self._by_terms)

    def recheck(self) -> set[ShapeGroup]:
        """Bring `uncovered` up to date with the room, and return the groups that this adds."""
        added: set[ShapeGroup] = set()
        for terms, alike in list(self._by_terms.items()):
            if alike.checked_at == self._state_of(alike.target):
                continue
            room = Availability(self._index, include_releasing=True)
            if not (alike.groups and self._find_target(room, alike, alike.largest)):
                added |= alike.groups
                self._give_up(terms)
        return added

    def take_in(self, groups: Iterable[ShapeGroup]) -> None:
        """Take out of `uncovered` those of the groups that fit that room. Call `recheck` first."""
        if not self._index.targets.releasing:
            return
        room = Availability(self._index, include_releasing=True)
        could_fit: Callable[[Amounts], bool] | None = None
        taken: set[ShapeGroup] = set()
        for group in groups:
            if (terms := self._simple_terms(room, group)) is None:
                continue
            if (alike := self._by_terms.get(terms)) is None:
                alike = self._by_terms[terms] = _Alike(eligible_under(room, terms))
            largest = larger(alike.largest, group.needs)
            if not alike.target or largest != alike.largest:
                could_fit = could_fit or estimates.could_fit_after(room, estimates.nothing)
                if not (could_fit(largest) and self._find_target(room, alike, largest)):
                    continue
            alike.groups.add(group)
            self._terms_of[group] = terms
            taken.add(group)
        if taken:
            # A set that is changed in place keeps its size, and stays as slow to loop over.
            self.uncovered = self.uncovered - taken

    def _simple_terms(self, room: Availability, group: ShapeGroup) -> Terms | None:
        """None unless its size and lasting filters alone say where the group fits."""
        pool, asked, needs = room.pool, group.request, group.needs
        if asked.gang or asked.constraints.pods or not pool.policy.models.keys().isdisjoint(needs):
            return None
        # One and a half GPUs fit no devices, even where two would.
        if not all(is_divisible(needs.get(r, 0)) for r in room.targets.parts.devices.most):
            return None
        terms = terms_of(self._index.waiting.head(group), _SCOPE, pool.now)
        is_lasting = terms in self._by_terms or has_cacheable_filters(terms)
        return terms if is_lasting else None

    def _find_target(self, room: Availability, alike: _Alike, needs: Amounts) -> bool:
        """Keep the target if it has room for these needs, or else take the one with the most."""
        if not (alike.target and fit.fits_on(room, alike.target, needs, ())):
            if not len(rows := np.flatnonzero(fit.fits(room, needs, (), alike.eligible))):
                return False
            copies = fit.copies(room, needs, _MOST_COPIES)[rows]
            alike.target = room.targets.names[rows[copies.argmax()]]
        alike.largest, alike.checked_at = needs, self._state_of(alike.target)
        return True

    def _state_of(self, name: str) -> object:
        targets = self._index.targets
        return targets.version, targets.releasing.get(name)

    def _give_up(self, terms: Terms) -> None:
        for group in self._by_terms.pop(terms).groups:
            del self._terms_of[group]
            self.uncovered.add(group)

    def notice(self, topics: set[Topic]) -> None:
        if not _UPSETTING.isdisjoint(topics):
            for terms in list(self._by_terms):
                self._give_up(terms)

    def joined_group(self, group: ShapeGroup, workload: Workload) -> None:
        if group not in self._terms_of:
            self.uncovered.add(group)

    def left_group(self, group: ShapeGroup, workload: Workload) -> None:
        if not group.members:
            self.uncovered.discard(group)
            if terms := self._terms_of.pop(group, None):
                self._by_terms[terms].groups.remove(group)
