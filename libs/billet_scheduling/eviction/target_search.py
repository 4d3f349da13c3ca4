"""The exact search for victims on one target."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from billet_scheduling.eviction.by_part import victims_by_part
from billet_scheduling.eviction.victims import VictimPicker, cost
from billet_scheduling.model.holds import freed_by, holds
from billet_scheduling.model.workload import Workload
from billet_scheduling.parts.node_table import POD_SLOTS
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.claims import Member
from billet_scheduling.select.trial import Trial, Victim

_FEW = 32
"""If parts must be cleared and there are more candidates, the first order that works is used."""
_FIRST_PARTS_TRIED = 4


class TargetVictimSearch:
    """Each method returns a fork of `start` in which the target has room for `times` members."""

    def __init__(
        self, start: Trial, picker: VictimPicker, member: Member, target: str, times: int = 1
    ) -> None:
        self._start, self._picker, self._target, self._times = start, picker, target, times
        self._needs, self._pods = member.needs, member.workload.pods
        self._total = {resource: amount * times for resource, amount in member.needs.items()}
        self._shortfall = fit.to_free(start.room, target, self._total)

    def cheapest(self, candidates: list[Workload]) -> Trial | None:
        """The candidates come with the lowest priority first, and then the newest."""
        if self._fits_parts(self._start.room):
            return self._cheapest_by_totals(candidates)
        found = self._clearing_parts(candidates)
        return min(islice(found, None if len(candidates) <= _FEW else 1), key=cost, default=None)

    def first_found(self, candidates: list[Workload]) -> Trial | None:
        """Like `cheapest`, but it compares no orders."""
        if self._fits_parts(self._start.room):
            return self._in_order(candidates)
        return next(self._clearing_parts(candidates), None)

    def _clearing_parts(self, candidates: list[Workload]) -> Iterator[Trial]:
        candidates = [w for w in candidates if w.key not in self._start.evicted]
        if self._could_fit_parts(candidates):
            yield from filter(None, map(self._in_order, self._orders_by_part(candidates)))
            if len(candidates) <= _FEW and (trial := self._cheapest_by_totals(candidates)):
                yield trial

    def _cheapest_by_totals(self, candidates: list[Workload]) -> Trial | None:
        first = self._in_order(candidates)
        top = cost(first).top_priority if first else candidates[-1].request.priority
        is_single = first and len(first.victims) == len(self._start.victims) + 1
        if is_single and top <= candidates[0].request.priority:
            return first
        # The newest may be many small ones where one large one would do. Also, a queue that is only
        # just above its share can give up one workload, which must then be large enough.
        largest = sorted(candidates, key=lambda w: (w.request.priority > top, -self._help_from(w)))
        if found := [trial for trial in (first, self._in_order(largest)) if trial]:
            return min(found, key=cost)
        # Taking the smallest first keeps a queue above its share for longest, so more may be taken.
        return self._in_order(largest[::-1])

    def _orders_by_part(self, candidates: list[Workload]) -> Iterator[list[Workload]]:
        """The policy may protect a victim on the cheapest part, so start at each of a few."""
        room, target = self._start.room, self._target
        by_part = victims_by_part(room, target, self._needs, self._pods, candidates)
        # A workload whose pods are unbound is on no part, and yet keeps room on them.
        top = by_part[0][-1].request.priority if by_part else candidates[-1].request.priority
        unbound = [
            w for w in candidates if w.pods and w.phase == "placed" and w.request.priority <= top
        ]
        for skipped in range(max(1, min(len(by_part), _FIRST_PARTS_TRIED))):
            first = unbound[:_FEW] if len(candidates) > _FEW and not skipped else []
            yield list({w.key: w for w in chain(first, *by_part[skipped:], candidates)}.values())

    def _in_order(self, candidates: list[Workload]) -> Trial | None:
        trial = self._picker.take(self._start, candidates, self._lacking)
        return trial and self._picker.spare(self._start, trial, self._if_it_fits, self._is_needed)

    def _fits_parts(self, room: Availability) -> bool:
        return fit.fits_parts(room, self._target, self._needs, self._pods, times=self._times)

    def _could_fit_parts(self, candidates: list[Workload]) -> bool:
        room = self._start.room.fork()
        room.free_parts(self._target, (workload.key for workload in candidates))
        return bool(candidates) and self._fits_parts(room)

    def _lacking(self, trial: Trial) -> Collection[str]:
        if self._fits_parts(trial.room):
            return fit.to_free(trial.room, self._target, self._total)
        # Any victim may help: a pod takes a slot on its node, and may keep other pods off it.
        return (*trial.pool.state.resources, POD_SLOTS) if self._pods else self._needs

    def _if_it_fits(self, trial: Trial) -> Trial | None:
        return None if self._lacking(trial) else trial

    def _is_needed(self, trial: Trial, victim: Victim) -> bool:
        here = [workload for workload in victim.workloads if workload.target == self._target]
        if not fit.fits_beside(trial.room, self._target, self._total, freed_by(here)):
            return True
        if self._target not in trial.index.targets.parts.of:
            return False
        room = trial.room.fork()
        room.free_parts(self._target, (workload.key for workload in here), -1)
        return not self._fits_parts(room)

    def _help_from(self, workload: Workload) -> float:
        """How much of the shortfall it would make up, with each resource counting for up to 1."""
        freed, shortfall = holds(workload).occupied, self._shortfall or self._needs
        return sum(min(1, freed.get(r, 0) / lack) for r, lack in shortfall.items())


def room_for_several(
    start: Trial, picker: VictimPicker, member: Member, most: int, candidates: list[Workload]
) -> Trial | None:
    """A fork in which the candidates' target has room for such members, up to `most` of them."""
    target, needs = candidates[0].target or "", member.needs
    left = [workload for workload in candidates if workload.key not in start.evicted]
    count = min([most, *fit.copies_on(start.room, target, needs, freed=freed_by(left)).values()])
    if target in start.index.targets.parts.of:
        room = start.room.fork()
        room.free_parts(target, (workload.key for workload in left))
        count = fit.copies_in_parts(room, target, needs, member.workload.pods, room.widest, count)
    while count > 0:
        search = TargetVictimSearch(start, picker, member, target, count)
        if trial := search.first_found(candidates):
            return trial
        count //= 2  # The policy protects some of the candidates.
    return None
