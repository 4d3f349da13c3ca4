"""What a workload holds, where, and of what kind.

Capacity, quotas and evictions all count from `holds`, and not from a workload's phase and size.
Each size here has the workload's models in it.
Which targets it has a reservation on is decided by `state.reservations`.
"""

from collections.abc import Iterable

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts, needs_of, total_of
from billet_scheduling.model.resource_models import with_models
from billet_scheduling.model.sizes import charged_size, growth_of, held_on, moving_size
from billet_scheduling.model.workload import Workload


class Releasing(Struct, frozen=True, gc=False):
    """Room that will soon be free, because the workload is being evicted or is leaving."""

    target: str
    size: Amounts
    since: int
    has_left: bool


class Holds(Struct, frozen=True, gc=False):
    targets: tuple[str, ...]
    """Where it counts as a member of its group. During a move, that is both ends."""
    reserved: dict[str, Amounts]
    """The room on each target that the target's report does not show yet.

    That is the whole workload, or on a target that lists it, the growth of a resize.
    """
    occupied: Amounts
    """The room that it takes on its own target, which an eviction would free."""
    allocated: Amounts
    """Its part of its queue's allocation. A move counts once, and a victim not at all."""
    releasing: list[Releasing]


_NOTHING = Holds((), {}, {}, {}, [])


def holds(workload: Workload | None) -> Holds:
    # A workload that is leaving a target takes room there only while the target lists it.
    if workload is None or not (workload.target or workload.departures) or workload.is_archived:
        return _NOTHING
    targets, eviction, releasing = workload.held_targets, workload.eviction, []
    size = with_models(workload.size, workload.hardware.models) if targets else {}
    if targets and (workload.reported or workload.resize):
        reserved = reserved_by(workload)
        allocated = with_models(charged_size(workload), workload.hardware.models)
        listed = {} if targets[0] in workload.reserved else size
        occupied = total_of((listed, reserved.get(targets[0], {})))
    else:
        reserved, allocated, occupied = dict.fromkeys(workload.reserved, size), size, size
    if eviction and workload.phase == "evicting":
        releasing.append(Releasing(targets[0], occupied, eviction.since, has_left=False))
        allocated = allocated if eviction.to else {}
    for name, departure in workload.departures.items():
        releasing.append(Releasing(name, departure.size, departure.since, has_left=True))
    return Holds(targets, reserved, occupied, allocated, releasing)


def reserved_by(workload: Workload | None) -> dict[str, Amounts]:
    if workload is None or not (workload.reserved or workload.resize):
        return {}
    reserved = {}
    for name in workload.held_targets:
        if (size := _reserved_on(workload, name)) is not None:
            reserved[name] = with_models(size, workload.hardware.models)
    return reserved


def _reserved_on(holder: Workload, name: str) -> Amounts | None:
    if name in holder.reserved:
        return held_on(holder, name)
    grows_here = holder.resize is not None and not (name == holder.target and holder.resize.by_move)
    return (growth_of(holder) or None) if grows_here else None


def held_needs(holder: Workload) -> Amounts:
    """What a workload needs, here or elsewhere, if it keeps the models that it has."""
    return needs_of(with_models(moving_size(holder), holder.hardware.models))


def freed_by(victims: Iterable[Workload]) -> Amounts:
    return total_of(holds(victim).occupied for victim in victims)
