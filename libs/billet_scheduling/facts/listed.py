"""`adopt_listed`: making workloads of the IDs that reports list and nobody has requested."""

from msgspec.structs import replace

from billet_scheduling.model.resource_models import without_models
from billet_scheduling.model.target import NO_DETAILS, Details
from billet_scheduling.model.workload import Request, Workload
from billet_scheduling.state.pool import Pool


def to_adopt(pool: Pool, key: str, old: Workload | None) -> Workload | None:
    """A new workload for a listed ID, if it should have one. It has no place, and is not stored.

    A released ID is adopted only where it is not leaving: such a listing is of a new guest.
    """
    if not pool.policy.adopt_listed or (old and old.phase != "released"):
        return None
    names = (name for name in pool.listed_on.get(key, ()) if not old or name not in old.departures)
    listing = [t for t in map(pool.targets.__getitem__, names) if key not in t.report.finished]
    if not listing:
        return None
    latest = min(listing, key=lambda target: (-(target.observed_at or 0), target.name))
    details = latest.report.details.get(key, NO_DETAILS)
    size = without_models(details.resources, pool.policy.models)
    # Keep a reported 0 only where it overrides a default.
    size = {r: has for r, has in size.items() if has or r in pool.default_size}
    request = Request(id=details.exact_id or key, resources=size, from_report=True)
    new = Workload(
        key=key,
        request=_with_details(request, details),
        arrival=pool.next_seq(),
        phase="waiting",
        reported=size,
    )
    return new.succeeding(old) if old else new


def follow_request(workload: Workload, details: Details | None) -> Workload:
    """An adopted workload with the constraints that its report now gives. It is not stored."""
    if details is None or not workload.request.from_report:
        return workload
    request = _with_details(workload.request, details)
    return workload if request == workload.request else replace(workload, request=request)


def _with_details(request: Request, details: Details) -> Request:
    return replace(request, constraints=details.constraints, movable=details.movable)
