"""Finding the targets whose totals would do while their devices, nodes or models would not."""

from itertools import chain

import numpy as np

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.resource_models import model_name, models_in, without_models
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Pods
from billet_scheduling.parts.shortage import Misfit, misfit, nearness
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability

_TARGETS_COMPARED = 32


class Fragmentation:
    """For one workload. Its `options` are its needs with each model that it may get."""

    def __init__(
        self, room: Availability, needs: Amounts, options: list[Amounts], pods: Pods
    ) -> None:
        self._room, self._needs, self._options, self._pods = room, needs, options, pods

    def among(self, targets: Mask) -> dict[str, Mask]:
        """For each resource, those of these targets where it is split too finely."""
        room, needs, pods = self._room, self._needs, self._pods
        found = {r: targets & is_short for r, is_short in fit.short_of_devices(room, needs).items()}
        if (pods and room.targets.parts.with_nodes) or self._options != [needs]:
            rest = ~np.logical_or.reduce([~targets, *found.values()])
            for option in self._options:
                rest &= ~fit.fits(room, option, pods, rest)
            for row in np.flatnonzero(rest).tolist():
                for resource in self.on(room.targets.names[row]).resources:
                    found.setdefault(resource, np.zeros_like(targets))[row] = True
        return {resource: mask for resource, mask in found.items() if mask.any()}

    def on(self, target: str) -> Misfit:
        """Why no option fits one of those targets."""
        room, parts = self._room, self._room.parts(target)
        with_totals = (one for one in self._options if not fit.shortfall(room, target, one))
        for option in chain(with_totals, [self._needs]):
            pods = fit.pods_for(room, option, self._pods)
            if parts and (found := misfit(parts, option, pods, room.widest)):
                return found
        return self._split_between_models(target)

    def in_words(self, found: dict[str, Mask]) -> str:
        """What stands in the way on the target that comes nearest."""
        resource, mask = next(iter(found.items()))
        rows, names = np.flatnonzero(mask), self._room.targets.names
        if (most := self._room.devices().most.get(resource)) is not None:
            name = names[int(rows[most[rows].argmax()])]
        else:
            some = (names[row] for row in rows[:_TARGETS_COMPARED].tolist())
            name = max(some, key=lambda name: self._nearness(name, resource))
        return f"{self.on(name).words()}, on {name}"

    def could_ever_fit(self, rows: Ints) -> bool:
        """Whether any of these targets would do if it were empty."""
        room, pods = self._room, self._pods
        return any(fit.first_that_could_fit(room, one, pods, rows) for one in self._options)

    def why_never(self, rows: Ints) -> str | None:
        """If none would: what is wrong with the parts of one whose totals would do."""
        room = self._room
        for option in (*self._options, without_models(self._needs, room.pool.policy.models)):
            for row in fit.large_enough(room, option, rows)[:1].tolist():
                name, pods = room.targets.names[row], fit.pods_for(room, option, self._pods)
                parts = room.parts(name)
                if parts and (found := misfit(parts.emptied(), option, pods, room.widest)):
                    return f"{found.words()}, even if {name} were empty"
        return None

    def _nearness(self, target: str, resource: str) -> tuple[int, int]:
        room, parts = self._room, self._room.parts(target)
        if not (parts and parts.nodes and self._pods):
            return 0, 0
        each = (fit.pods_for(room, option, self._pods) for option in self._options)
        return max(nearness(parts.nodes, pods, room.widest, resource) for pods in each)

    def _split_between_models(self, target: str) -> Misfit:
        lacking = (fit.shortfall(self._room, target, option) for option in self._options)
        nearest = min(lacking, key=lambda lack: sum(lack.values()))
        resource, model = next(iter(models_in(nearest, self._room.pool.policy.models).items()))
        need = self._needs[resource]
        free = max(0, need - nearest[model_name(resource, model)])
        words = (
            f"needs {in_words(need, round_up=True)} {named(resource)} of one model; "
            f"the most free is {in_words(free)}{f' of {named(model)}' if model else ''}"
        )
        return Misfit([resource], lambda: words)
