"""Whether some targets' workloads would fit on the rest. The pool is changed: give it a copy."""

from collections import Counter

from msgspec.structs import replace

from billet import queries, subjects
from billet.errors import invalid
from billet.messages import TargetRemoved
from billet_scheduling.intents.targets import remove, unknown_target
from billet_scheduling.model.policy import Actions
from billet_scheduling.model.workload import Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.views.dry_run import DryRun
from billet_scheduling.views.listed_guests import unknown_guests
from billet_scheduling.views.plan import Before


def without(pool: Pool, request: queries.WithoutRequest) -> queries.Without:
    """They are placed again in line order, by the pool's strategy, and nobody is evicted."""
    if not request.targets:
        raise invalid("targets: name one or more")
    dry_run = DryRun(pool)
    dry_run.play(request.messages)
    names = sorted(set(map(subjects.dotted_name, request.targets)))
    for name in names:
        if not pool.live_target(name):
            raise unknown_target("targets", name)
    before, warnings = Before(pool), dry_run.warnings()
    unknown = sum(unknown_guests(pool, pool.targets[name]) for name in names)
    holders = (
        pool.workloads[key]
        for name in names
        for key in dry_run.agenda.index.holders.on_target[name]
    )
    # One that is moving has a place as long as either end of its move is left.
    displaced = {w.key: w for w in holders if w.is_staying and set(w.held_targets) <= set(names)}

    for name in names:
        remove(dry_run.agenda.index, TargetRemoved(name=name, force=True))
    _queue_only_the_displaced(pool, displaced)
    dry_run.settle()

    keys = sorted(displaced)
    fits = all(pool.workloads[key].held_targets for key in keys)
    return queries.Without(
        **before.compared_with(dry_run, keys), fits=fits, unknown=unknown, warnings=warnings
    )


def _queue_only_the_displaced(pool: Pool, displaced: dict[str, Workload]) -> None:
    """Make them the whole line, with no queues or gates, so that only room and filters decide."""
    policy = replace(pool.policy, actions=Actions(("allocate",)), starvation_after_us=None)
    pool.put_state(replace(pool.state, policy=policy, paused=False))
    for name in list(pool.queues):
        pool.put_queue(name, None)
    for key in [key for key, w in pool.workloads.items() if w.phase == "waiting"]:
        pool.put_workload(key, None)
    members = Counter(
        workload.request.gang.name
        for key, workload in (pool.workloads | displaced).items()
        if workload.request.gang and (key in displaced or workload.is_staying)
    )
    for workload in displaced.values():
        request = replace(workload.request, resources=workload.size, gates=())
        if gang := request.gang:
            # A gang that is finishing needs room only for the members that are left.
            request = replace(request, gang=replace(gang, size=min(gang.size, members[gang.name])))
        store_workload(pool, replace(lifecycle.without_place(workload), request=request, probes={}))
