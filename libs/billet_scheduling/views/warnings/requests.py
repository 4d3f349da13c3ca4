"""Likely slips in what a workload asks for."""

from collections import ChainMap
from collections.abc import Iterator

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.workload import Workload
from billet_scheduling.views.warnings import never_fits
from billet_scheduling.views.warnings.finding import Finding
from billet_scheduling.views.warnings.inventory import Inventory
from billet_scheduling.views.warnings.names import (
    unknown_label,
    unknown_labels_and_values,
    unknown_resources,
)
from billet_scheduling.views.warnings.units import wrong_units


def all_that_is_checked(workload: Workload) -> tuple[object, ...]:
    """Workloads for which this is equal have the same findings."""
    request = workload.request
    terms = (request.constraints, request.gang, request.queue, request.preemptible)
    return (
        workload.phase == "waiting",
        *request.resources.items(),
        *terms,
        *_resized_to(workload).items(),
    )


def _resized_to(workload: Workload) -> Amounts:
    resizes = (one.resources for one in (workload.next_resize, workload.resize) if one)
    return needs_of(dict(ChainMap(*resizes)))


def in_request(fleet: Inventory, index: PoolIndex, workload: Workload) -> Iterator[Finding]:
    request, asked = workload.request, workload.request.constraints
    stated = needs_of(request.resources)
    yield from unknown_resources(fleet, "resources", stated)
    yield from wrong_units(fleet, "resources", stated)
    yield from unknown_resources(fleet, "resize", _resized_to(workload))
    yield from wrong_units(fleet, "resize", _resized_to(workload))
    yield from unknown_labels_and_values(fleet, "selector", asked.selector)
    yield from unknown_labels_and_values(fleet, "avoid", asked.avoid)
    yield from unknown_labels_and_values(fleet, "prefer", asked.prefer)
    for one in asked.pods if fleet.has_nodes else ():
        yield from unknown_labels_and_values(fleet, "pods.selector", one.selector, of_nodes=True)
    yield from unknown_label(fleet, "spread_by", asked.spread_by)
    if request.gang:
        yield from unknown_label(fleet, "together_by", request.gang.together_by)
    if workload.phase == "waiting":
        yield from why_it_never_fits(fleet, index, workload)


def why_it_never_fits(fleet: Inventory, index: PoolIndex, workload: Workload) -> list[Finding]:
    request, needs = workload.request, needs_of(index.pool.size_of(workload))
    found = list(never_fits.too_large_for_queue(index, request, needs))
    if not fleet.is_empty:
        found += never_fits.fits_no_target(index, request, needs)
    if request.gang and not found:
        found += never_fits.gang_too_large(index, request.gang.name)
    return found
