"""The targets that are closest to fitting a claim, for when no durations say which free first."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from billet_scheduling.model.workload import Decision
from billet_scheduling.select import fit
from billet_scheduling.select.choose import Choice
from billet_scheduling.select.claims import Claim, Member
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.gang_packing import eligible_for_any, hardest_first, smallest_needs
from billet_scheduling.select.holding.planner import without_devices
from billet_scheduling.select.model_choice import allowed_options
from billet_scheduling.select.scope import Scope
from billet_scheduling.select.trial import Assignment, Trial

_MOST_DOMAINS = 4


def closest_targets(start: Trial, claim: Claim) -> list[Assignment]:
    """Targets that would hold the whole claim if they were empty, or none."""
    for scope in islice(_scopes(start, claim), _MOST_DOMAINS):
        search, to_spare = _Search(start, scope), len(claim.members) - claim.count
        for member in hardest_first(start.room, claim):
            if not search.assign(member) and (to_spare := to_spare - 1) < 0:
                break
            if len(search.now.assignments) == claim.count:
                return search.now.assignments
    return []


def _scopes(start: Trial, claim: Claim) -> Iterator[Scope]:
    """Those that are large enough. With `together_by`, each is a domain, the emptiest first."""
    room, scope = start.room, claim.scope
    if len(claim.members) == 1:
        yield scope
        return
    needs = smallest_needs(claim)
    copies = fit.copies_when_empty(room, needs, claim.count) * eligible_for_any(room, claim)
    if scope.together_by is None or scope.domain is not None:
        if copies.sum() >= claim.count:
            yield scope
        return
    domains, rows = room.targets.labels.domains(scope.together_by), np.flatnonzero(copies)
    size = np.bincount(domains.codes, copies)
    free = np.bincount(domains.codes[rows], len(needs) - fit.distance(room, needs, rows), len(size))
    for value, code in sorted(domains.values.items(), key=lambda pair: -free[pair[1]]):
        if size[code] >= claim.count:
            yield replace(scope, domain=value)


class _Search:
    """It assigns each member twice: to the pool as it is, and to one whose targets are empty."""

    def __init__(self, start: Trial, scope: Scope) -> None:
        self.now, self._when_empty, self._scope = start.fork(), start.fork(), scope
        self._emptied: set[str] = set()

    def assign(self, member: Member) -> bool:
        room, workload = self.now.room, member.workload
        eligible = np.flatnonzero(eligible_for(room, workload, self._scope))
        for needs in allowed_options(self.now, workload, member.needs):
            rows = fit.large_enough(room, needs, eligible)
            for row in rows[fit.distance(room, needs, rows).argsort(kind="stable")]:
                if self._assign_to(room.targets.names[row], Member(workload, needs)):
                    return True
        return False

    def _assign_to(self, target: str, member: Member) -> bool:
        room, workload, needs = self._when_empty.room, member.workload, member.needs
        if target not in self._emptied:
            self._emptied.add(target)
            room.empty(target)
        if not fit.fits_on(room, target, needs, workload.pods):
            return False
        hardware = fit.hardware_on(room, target, needs, workload.pods)
        choice = Choice(target, Decision(room.widest, False, ()), hardware)
        self._when_empty.assign(workload, choice)
        self.now.assign(*without_devices(Assignment(workload, choice)))
        return True
