"""Stays, as the queries give them."""

from billet import queries
from billet.quantities import format_resources
from billet_scheduling.model.stay import Stay
from billet_scheduling.model.time import SECOND, to_datetime, to_optional_datetime
from billet_scheduling.views.workloads import as_sent


def stay_shown(stay: Stay) -> queries.Stay:
    request, ending = stay.request, stay.ending
    return queries.Stay(
        stay=stay.number,
        workload=request.id,
        arrival=stay.arrival,
        attempt=stay.attempt,
        queue=request.queue,
        gang=request.gang.name if request.gang else None,
        target=stay.target,
        resources=format_resources(stay.size),
        models=stay.models,
        request=as_sent(request),
        # `arrival` is a `seq`, which may be ahead of the clock.
        requested_at=to_datetime(min(stay.arrival, stay.began_at)),
        began_at=to_datetime(stay.began_at),
        began_by=stay.began_by,
        waited_s=None if stay.waited_us is None else stay.waited_us / SECOND,
        ready_at=to_optional_datetime(stay.ready_at),
        ended_at=to_optional_datetime(stay.ended_at),
        ended_by=ending.cause if ending else None,
        reason=ending.reason if ending else None,
        message=ending.message if ending else None,
        for_workload=ending.claimant if ending else None,
        to=ending.to if ending else None,
        ordered_at=to_optional_datetime(stay.ordered_at),
        failed=bool(ending and ending.failed),
    )
