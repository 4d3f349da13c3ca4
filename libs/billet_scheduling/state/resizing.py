"""The steps of a resize. None changes the workload's phase. Each stores it and sends its event."""

from msgspec.structs import replace

from billet import events
from billet.quantities import format_resources
from billet_scheduling.model.sizes import asking_for, size_after_resize, with_size
from billet_scheduling.model.workload import PLACELESS, QUEUED, Wait, Workload
from billet_scheduling.state.events import announce
from billet_scheduling.state.pool import Pool


def order(pool: Pool, workload: Workload) -> Workload:
    """Tell the provisioner to carry out the resize that is under way."""
    assert workload.placement and workload.resize
    return announce(
        pool,
        replace(workload, resize=replace(workload.resize, is_ordered=True)),
        events.WorkloadResizing,
        resources=format_resources(size_after_resize(workload)),
        metadata=workload.request.metadata,
        shard=workload.placement.shard,
    )


def keep_waiting(pool: Pool, workload: Workload, wait: Wait) -> Workload:
    assert workload.next_resize
    return announce(
        pool,
        replace(workload, next_resize=replace(workload.next_resize, wait=wait)),
        events.WorkloadResizeWaiting,
        resources=format_resources(size_after_resize(workload) | workload.next_resize.resources),
        reason=wait.reason,
        message=wait.message,
        detail=wait.detail,
    )


def announce_size(pool: Pool, workload: Workload) -> Workload:
    size = format_resources(workload.size)
    return announce(pool, workload, events.WorkloadResized, resources=size)


def answer_again(pool: Pool, workload: Workload) -> Workload:
    """Say where its latest resize stands."""
    if workload.next_resize and workload.phase not in PLACELESS:
        return keep_waiting(pool, workload, workload.next_resize.wait or QUEUED)
    if workload.resize and workload.resize.awaits_answer:
        return order(pool, workload)
    return announce(pool, workload)


def finished(workload: Workload) -> Workload:
    """The workload once the resize under way is real. It is not stored."""
    if workload.resize is None:
        return workload
    asking = asking_for(workload, workload.resize.resources)
    return replace(with_size(asking, size_after_resize(workload)), resize=None)


def with_resizes_asked_for(workload: Workload) -> Workload:
    """The workload as it gives up its target. It will be placed at its new size.

    A restart has room kept only for the size that it was granted, so its resize goes on waiting.
    """
    workload = finished(workload)
    if workload.next_resize is None or workload.is_restart:
        return workload
    return replace(asking_for(workload, workload.next_resize.resources), next_resize=None)
