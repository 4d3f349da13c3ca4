"""Finding the targets whose totals would do while their devices, nodes or models would not."""

import numpy as np

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.resource_models import model_name, models_in, without_models
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Pods
from billet_scheduling.parts.shortage import Misfit
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability


def fragmented(
    room: Availability, needs: Amounts, options: list[Amounts], pods: Pods, among: Mask
) -> dict[str, Mask]:
    """For each resource, those of some targets where it is split too finely for every option."""
    found = {r: among & is_short for r, is_short in fit.short_of_devices(room, needs).items()}
    if (pods and room.targets.parts.with_nodes) or options != [needs]:
        rest = among & ~np.logical_or.reduce([~among, *found.values()])
        for option in options:
            rest &= ~fit.fits(room, option, pods, rest)
        for row in np.flatnonzero(rest).tolist():
            for resource in misfit_on(
                room, room.targets.names[row], needs, options, pods
            ).resources:
                found.setdefault(resource, np.zeros_like(among))[row] = True
    return {resource: mask for resource, mask in found.items() if mask.any()}


def fragmentation_in_words(
    room: Availability, needs: Amounts, options: list[Amounts], pods: Pods, found: dict[str, Mask]
) -> str:
    resource, mask = next(iter(found.items()))
    rows, on_devices = np.flatnonzero(mask), fit.short_of_devices(room, needs)
    if resource in on_devices and on_devices[resource][rows].all():
        name = fit.roomiest_in_devices(room, resource, rows)
    else:
        name = _nearest_large_enough(room, options, pods, rows) or room.targets.names[rows[0]]
    return f"{misfit_on(room, name, needs, options, pods).words}, on {name}"


def misfit_on(
    room: Availability, target: str, needs: Amounts, options: list[Amounts], pods: Pods
) -> Misfit:
    """Why no option fits a target whose totals would do."""
    labels = room.pool.policy.models
    with_totals = [option for option in options if not fit.shortfall(room, target, option)]
    for option in (*with_totals, needs):
        if misfit := fit.misfit_on(room, target, option, pods):
            return misfit
    lacking = (fit.shortfall(room, target, option) for option in options)
    nearest = min(lacking, key=lambda lack: sum(lack.values()))
    resource, model = next(iter(models_in(nearest, labels).items()))
    free = max(0, needs[resource] - nearest[model_name(resource, model)])
    return Misfit(
        [resource],
        f"needs {in_words(needs[resource], round_up=True)} {named(resource)} of one model; "
        f"the most free is {in_words(free)}{f' of {named(model)}' if model else ''}",
    )


def could_ever_fit(room: Availability, options: list[Amounts], pods: Pods, rows: Ints) -> bool:
    return _nearest_large_enough(room, options, pods, rows) is not None


def why_parts_never_do(
    room: Availability, options: list[Amounts], pods: Pods, rows: Ints
) -> str | None:
    """For a workload that could never fit: what is wrong with the parts, if the totals would do."""
    base = [without_models(option, room.pool.policy.models) for option in options[:1]]
    for needs in (*options, *base):
        for row in fit.large_enough(room, needs, rows)[:1]:
            name = room.targets.names[row]
            if misfit := fit.misfit_on(room, name, needs, pods, when_empty=True):
                return f"{misfit.words}, even if {name} were empty"
    return None


def _nearest_large_enough(
    room: Availability, options: list[Amounts], pods: Pods, rows: Ints
) -> str | None:
    names = (fit.nearest_large_enough(room, option, pods, rows) for option in options)
    return next(filter(None, names), None)
