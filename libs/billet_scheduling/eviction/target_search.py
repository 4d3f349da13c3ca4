"""The exact search for victims on one target."""

from billet_scheduling.eviction.victims import VictimPicker, cost
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.holds import freed_by, holds
from billet_scheduling.model.workload import Workload
from billet_scheduling.select import fit
from billet_scheduling.select.trial import Trial, Victim


class TargetVictimSearch:
    """Each method returns a fork of `start` in which the target has room for the needs."""

    def __init__(self, start: Trial, picker: VictimPicker, needs: Amounts, target: str) -> None:
        self._start, self._picker, self._needs, self._target = start, picker, needs, target
        self._shortfall = self._lacking(start)

    def cheapest(self, candidates: list[Workload]) -> Trial | None:
        """The candidates come with the lowest priority first, and then the newest."""
        first = self.in_order(candidates)
        top = cost(first).top_priority if first else candidates[-1].request.priority
        is_single = first and len(first.victims) == len(self._start.victims) + 1
        if is_single and top <= candidates[0].request.priority:
            return first
        # The newest may be many small ones where one large one would do. Also, a queue that is only
        # just above its share can give up one workload, which must then be large enough.
        largest = sorted(candidates, key=lambda w: (w.request.priority > top, -self._help_from(w)))
        if found := [trial for trial in (first, self.in_order(largest)) if trial]:
            return min(found, key=cost)
        # Taking the smallest first keeps a queue above its share for longest, so more may be taken.
        return self.in_order(largest[::-1])

    def in_order(self, candidates: list[Workload]) -> Trial | None:
        trial = self._picker.take(self._start, candidates, self._lacking)
        return trial and self._picker.spare(self._start, trial, self._if_it_fits, self._is_needed)

    def _lacking(self, trial: Trial) -> Amounts:
        return fit.to_free(trial.room, self._target, self._needs)

    def _if_it_fits(self, trial: Trial) -> Trial | None:
        return None if self._lacking(trial) else trial

    def _is_needed(self, trial: Trial, victim: Victim) -> bool:
        kept = freed_by(w for w in victim.workloads if w.target == self._target)
        return not fit.fits_beside(trial.room, self._target, self._needs, kept)

    def _help_from(self, workload: Workload) -> float:
        """How much of the shortfall it would make up, with each resource counting for up to 1."""
        freed = holds(workload).occupied
        return sum(min(1, freed.get(r, 0) / lack) for r, lack in self._shortfall.items())


def room_for_several(
    start: Trial, picker: VictimPicker, needs: Amounts, most: int, candidates: list[Workload]
) -> Trial | None:
    """A fork in which the candidates' target has room for these needs, up to `most` times over."""
    target = candidates[0].target or ""
    freed = freed_by(w for w in candidates if w.key not in start.evicted)
    count = min([most, *fit.copies_on(start.room, target, needs, freed=freed).values()])
    while count > 0:
        total = {resource: amount * count for resource, amount in needs.items()}
        if trial := TargetVictimSearch(start, picker, total, target).in_order(candidates):
            return trial
        count //= 2  # The policy protects some of the candidates.
    return None
