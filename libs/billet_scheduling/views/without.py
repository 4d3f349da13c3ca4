"""Whether some targets' workloads would fit on the rest. The pool is changed: give it a copy."""

from collections import Counter

from msgspec.structs import replace

from billet import queries, subjects
from billet.errors import invalid
from billet.messages import TargetRemoved
from billet_scheduling.actions import commit
from billet_scheduling.intents.targets import existing_target, remove
from billet_scheduling.model.policy import Actions
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.failover.restarts import as_restart, restart
from billet_scheduling.select.trial import Trial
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
    names = live_targets(pool, "targets", request.targets)
    before, warnings = Before(pool), dry_run.warnings()
    unknown = sum(unknown_guests(pool, pool.targets[name]) for name in names)
    keys = lose(dry_run, names)
    fits = all(pool.workloads[key].held_targets for key in keys)
    _leave_only_these_to_place(pool, keys)
    dry_run.finish_settling()  # Those that are left learn why they wait.
    return queries.Without(
        **before.compared_with(dry_run, keys), fits=fits, unknown=unknown, warnings=warnings
    )


def live_targets(pool: Pool, field: str, stated: list[str]) -> list[str]:
    names = sorted(set(map(subjects.dotted_name, stated)))
    return [existing_target(pool, field, name).name for name in names]


def lose(dry_run: DryRun, names: list[str]) -> list[str]:
    """Remove these targets, and place their workloads again. Returns the keys of those."""
    pool, index = dry_run.pool, dry_run.agenda.index
    holders = (pool.workloads[key] for name in names for key in index.holders.on_target[name])
    # One that is moving has a place as long as either end of its move is left.
    lost = {w.key: w for w in holders if w.is_staying and set(w.held_targets) <= set(names)}
    waiting = [_waiting(pool, lost[key]) for key in sorted(lost)]
    for name in names:
        remove(index, TargetRemoved(name=name, force=True))
    # These replace the records that the removal has left.
    waiting = [store_workload(pool, workload) for workload in waiting]
    dry_run.begin()
    index.refresh()
    found = restart(Trial(index), waiting, ())
    commit.place(index, found)
    return sorted(lost)


def _waiting(pool: Pool, holder: Workload) -> Workload:
    """The workload as the failover test restarts it, but with its past kept for the reply."""
    restarting = replace(holder, is_restart=True, in_stores=pool.size_to_place(holder))
    return replace(
        lifecycle.without_place(restarting),
        request=as_restart(holder, pool.size_to_place(holder)).request,
        resized={},
        next_resize=None,
        probes={},
    )


def _leave_only_these_to_place(pool: Pool, keys: list[str]) -> None:
    """Remove the queues, the other actions and all else that waits, so that only targets decide."""
    only_allocate = Actions(("allocate",))
    policy = replace(pool.policy, actions=only_allocate, starvation_after_us=None, rebalance=None)
    pool.put_state(replace(pool.state, policy=policy, paused=False))
    for name in list(pool.queues):
        pool.put_queue(name, None)
    displaced = set(keys)
    members = Counter(
        workload.request.gang.name
        for key, workload in pool.workloads.items()
        if workload.request.gang and (key in displaced or workload.is_staying)
    )
    for key, workload in list(pool.workloads.items()):
        if workload.phase == "waiting" and key not in displaced:
            pool.put_workload(key, None)
        elif workload.next_resize:
            pool.put_workload(key, replace(workload, next_resize=None))
        elif workload.phase == "waiting" and (gang := workload.request.gang):
            # A gang that is finishing needs room only for the members that are left.
            gang = replace(gang, size=min(gang.size, members[gang.name]))
            pool.put_workload(key, replace(workload, request=replace(workload.request, gang=gang)))
