"""How many more workloads of one shape fit. It is worked out by division, not by placing them."""

from collections import Counter

import msgspec
import numpy as np

from billet import limits, queries, subjects
from billet.errors import invalid
from billet.messages import WorkloadRequested
from billet.quantities import format_resources
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents.workloads import refuse_model_names
from billet_scheduling.messages import read_message
from billet_scheduling.model.amounts import needs_of
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Request, Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.model_choice import options_for
from billet_scheduling.select.no_fit import count_causes
from billet_scheduling.select.quota import why_unknown
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Assignment
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.dry_run import DryRun
from billet_scheduling.views.fill_count import Count, allowed_by, tightest_quota
from billet_scheduling.views.fill_reserve import MOST_COUNTED, placed_within_reserve
from billet_scheduling.views.model_names import model_names
from billet_scheduling.views.plan import outcomes, touched
from billet_scheduling.views.queues import quota_stop
from billet_scheduling.views.ruled_out import ruled_out
from billet_scheduling.views.warnings import about_workload
from billet_scheduling.views.without import live_targets, lose


def fill_after(pool: Pool, request: queries.FillRequest) -> queries.Fill:
    """As `fill`, after the request's messages and losses. The pool is changed: give it a copy."""
    before = dict(pool.workloads)
    dry_run = DryRun(pool)
    dry_run.play(request.messages)
    if request.without:
        lose(dry_run, live_targets(pool, "without", request.without))
    answer = fill(dry_run.agenda.index, request)
    return msgspec.structs.replace(
        answer,
        warnings=(answer.warnings + dry_run.warnings())[: limits.WARNINGS],
        workloads=outcomes(before, dry_run, touched(before, dry_run)),
        rejected=dry_run.rejected,
    )


def fill(index: PoolIndex, request: queries.FillRequest) -> queries.Fill:
    pool, workload = index.pool, _example(index.pool, request)
    needs = needs_of(pool.size_of(workload))
    if not needs:
        raise invalid("resources: give a size, such as cpu=2; the pool has no default one")
    room, asked = Availability(index), workload.request
    if asked.queue and (unknown := why_unknown(index.queues, asked.queue)):
        raise invalid(unknown.message)
    options = options_for(index, asked.constraints, needs)
    causes = count_causes(room, workload, needs, ANYWHERE, options)
    rows = np.flatnonzero(causes.eligible).tolist()
    # With several models, show the quota of the one that the queue allows the most of.
    quota = max((tightest_quota(index, asked, one) for one in options or [needs]), key=allowed_by)
    now, at_ceiling = (Count(index, asked, needs, options, rows, basis).shown() for basis in Basis)
    if index.cover:
        now, at_ceiling = _within_reserve(index, workload, now, at_ceiling)
    return queries.Fill(
        resources=format_resources(needs),
        now=now,
        at_ceiling=at_ceiling,
        fit_against=pool.policy.fit_against,
        paused=pool.state.paused,
        quota=quota_stop(quota) if quota else None,
        eligible=len(rows),
        causes=causes.filtered,
        workloads=[],
        rejected=[],
        ruled_out=ruled_out(room, causes),
        warnings=about_workload(index, workload),
    )


def _within_reserve(
    index: PoolIndex, example: Workload, *rooms: queries.Room
) -> list[queries.Room]:
    """The count for each `Basis`, less what the failover reserve takes."""
    widest = rooms[index.pool.policy.widest_basis].count
    most = MOST_COUNTED if widest is None else min(widest, MOST_COUNTED)
    placed = placed_within_reserve(index, example, most)
    if len(placed) == widest:
        return list(rooms)
    today = [one for one in placed if not one.choice.decision.needs_scale_up]

    def limited(room: queries.Room, kept: list[Assignment]) -> queries.Room:
        if room.count is not None and room.count <= len(kept):
            return room
        by_model = Counter(name for _, to in kept for name in model_names(to.hardware.models))
        targets = len({choice.target for _, choice in kept})
        return msgspec.structs.replace(
            room, count=len(kept), limited_by="failover", targets=targets, by_model=dict(by_model)
        )

    return list(map(limited, rooms, (today, placed)))


def _example(pool: Pool, request: queries.FillRequest) -> Workload:
    fields = msgspec.structs.asdict(request)
    fields["queue"] = request.queue or "default"
    del fields["messages"], fields["without"]
    message = msgspec.json.encode(WorkloadRequested(workload="example", **fields))
    asked = read_message(subjects.workload(pool.name), message)
    assert isinstance(asked, Request)
    refuse_model_names(pool, asked)
    # With no queue, it takes a name that no queue can have, so that no quota counts.
    asked = msgspec.structs.replace(
        asked, id="to count", queue=asked.queue if request.queue else ""
    )
    return Workload(key="", request=asked, arrival=0, phase="waiting")
