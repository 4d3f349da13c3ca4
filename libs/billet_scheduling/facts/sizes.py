"""Keeping a workload's size in line with its target's report, and ending its resize."""

from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.sizes import with_size
from billet_scheduling.model.target import NO_DETAILS, Target
from billet_scheduling.model.workload import Resize, Workload
from billet_scheduling.state import resizing
from billet_scheduling.state.pool import Pool


def follow_size(pool: Pool, workload: Workload, target: Target) -> Workload:
    """For a workload that its own target lists. It is stored only if there is an event."""
    report, old_size = target.report, workload.size
    stated = without_models(
        report.details.get(workload.key, NO_DETAILS).resources, pool.policy.models
    )
    # One that is not ready may still be starting, and so have only a part of its size.
    is_ready, resize = workload.key not in report.not_ready, workload.resize
    has_ended = resize is not None and _is_real(resize, stated, target, is_ready=is_ready)
    if has_ended:
        workload = resizing.finished(workload)
    # Keep a reported 0 only if it replaces an amount, or if a later request could set one.
    if not workload.request.from_report:
        stated = {r: has for r, has in stated.items() if has or r in workload.size}
    if not is_ready:
        stated = {r: has for r, has in stated.items() if has >= workload.size.get(r, 0)}
    is_known = (
        stated.items() <= workload.reported.items() and stated.items() <= workload.size.items()
    )
    if not is_known:
        workload = with_size(workload, workload.size | stated)
        workload = replace(workload, reported=workload.reported | stated)
        if workload.request.from_report:
            request = replace(workload.request, resources=workload.request.resources | stated)
            workload = replace(workload, request=request)
    if has_ended or (
        workload.size is not old_size and needs_of(workload.size) != needs_of(old_size)
    ):
        return resizing.announce_size(pool, workload)
    return workload


def _is_real(resize: Resize, stated: Amounts, target: Target, *, is_ready: bool) -> bool:
    """Whether a report shows each new amount.

    For one that it does not state, the provisioner's word will do, if the report came after that.
    """
    observed_at = target.observed_at or 0
    was_done = resize.done_at is not None and resize.done_at < observed_at

    def is_shown(resource: str, amount: int) -> bool:
        before = resize.before.get(resource, 0)
        if resource not in stated:
            return amount == before or (was_done and target.current)
        if amount > before:
            return stated[resource] >= amount
        # This resize may have taken over from a shrink, which reports show late. The provisioner
        # has been told to grow the workload back, so its room must not be freed.
        if stated[resource] < amount:
            return was_done
        if amount == before:
            return observed_at > resize.since
        return stated[resource] == amount and (is_ready or was_done)

    return all(is_shown(resource, amount) for resource, amount in resize.resources.items())
