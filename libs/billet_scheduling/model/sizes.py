"""The sizes of a workload that holds a target. They differ after a report or during a resize.

| Size | Is | Counts for |
|---|---|---|
| `asked_size` | The request, with its finished resizes | A new placement |
| `Workload.size` | That with the defaults, or what reports state | Its target's own figures |
| `charged_size` | That, with the growth of a resize | Its queue, and its own target |
| `moving_size` | The larger of that and the asked size | A target that does not list it yet |
"""

from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts, beyond, larger
from billet_scheduling.model.workload import Workload


def asked_size(workload: Workload) -> Amounts:
    """What its request and its finished resizes ask for, without the pool's defaults."""
    stated = workload.request.resources
    return stated | workload.resized if workload.resized else stated


def charged_size(holder: Workload) -> Amounts:
    """During a resize, growth counts at once, and a shrink only when it is real."""
    return larger(holder.size, holder.resize.resources) if holder.resize else holder.size


def moving_size(holder: Workload) -> Amounts:
    """What it needs on another target, where it may come up as large as it was asked for."""
    size = charged_size(holder)
    return larger(size, asked_size(holder)) if holder.reported else size


def held_on(holder: Workload, target: str) -> Amounts:
    """What it holds on its own target, or on the one that it moves to."""
    if target != holder.target:
        return moving_size(holder)
    if holder.resize and holder.resize.by_move:
        return holder.size
    # One that has gone missing from the reports comes back no larger than it was.
    return charged_size(holder) if holder.seen else moving_size(holder)


def size_after_resize(holder: Workload) -> Amounts:
    return holder.size | holder.resize.resources if holder.resize else holder.size


def with_size(holder: Workload, size: Amounts) -> Workload:
    """The workload at a new size. It gives up its devices of a resource that it no longer has."""
    devices = {r: names for r, names in holder.hardware.devices.items() if size.get(r) != 0}
    return replace(holder, size=size, hardware=replace(holder.hardware, devices=devices))


def growth_of(holder: Workload) -> Amounts:
    return beyond(holder.resize.resources, holder.size) if holder.resize else {}


def new_in_stores(workload: Workload | None) -> Amounts:
    """What it holds that the figures of a shared resource do not show. A move adds nothing."""
    if workload is None or not workload.held_targets:
        return {}
    if workload.target in workload.reserved:
        return beyond(charged_size(workload), workload.in_stores)
    return growth_of(workload)


def asking_for(workload: Workload, resources: Amounts) -> Workload:
    """The workload once these amounts have replaced the ones that were asked for or reported."""
    reported = {r: amount for r, amount in workload.reported.items() if r not in resources}
    if workload.request.from_report:
        request = replace(workload.request, resources=workload.request.resources | resources)
        return replace(workload, request=request, reported=reported)
    return replace(workload, resized=workload.resized | resources, reported=reported)


def with_resize_begun(workload: Workload, now: int, *, by_move: bool = False) -> Workload:
    """The workload with its waiting resize under way. That takes over any earlier one."""
    assert workload.next_resize
    earlier = workload.resize.resources if workload.resize else {}
    resize = replace(
        workload.next_resize,
        resources=earlier | workload.next_resize.resources,
        since=now,
        wait=None,
        before=workload.size,
        by_move=by_move,
    )
    return replace(workload, resize=resize, next_resize=None)
