"""A cache of why each shape fits nowhere, for the many requests that find a pool just as full."""

from collections.abc import Hashable

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import has_cacheable_filters
from billet_scheduling.select.filters.filter import terms_of
from billet_scheduling.select.no_fit import Blocked, why_no_fit
from billet_scheduling.select.scope import Scope

_MOST_ANSWERS = 1024


class NoFitCache:
    """Answers exactly as `why_no_fit` does. Use it only with the room of an empty trial."""

    def __init__(self) -> None:
        self._version = -1, -1
        self._answers: dict[Hashable, Blocked] = {}

    def why_no_fit(
        self,
        room: Availability,
        workload: Workload,
        needs: Amounts,
        scope: Scope,
        options: list[Amounts],
    ) -> Blocked:
        if self._version != room.targets.version or len(self._answers) >= _MOST_ANSWERS:
            self._version, self._answers = room.targets.version, {}
        terms = terms_of(workload, scope, room.pool.now)
        key = terms, *(tuple(size.items()) for size in (needs, *options))
        if (blocked := self._answers.get(key)) is None:
            blocked = why_no_fit(room, workload, needs, scope, options)
            if has_cacheable_filters(terms):
                self._answers[key] = blocked
        return blocked
