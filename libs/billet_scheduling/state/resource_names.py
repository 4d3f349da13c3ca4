"""The limit on the number of resource names in a pool."""

from collections.abc import Iterable

from msgspec.structs import replace

from billet import limits
from billet.errors import quoted, too_large
from billet_scheduling.state.pool import Pool


def admit_resources(pool: Pool, *named: Iterable[str]) -> None:
    """Note these resource names as in use. Raises `Rejected` if that passes the limit."""
    known = pool.state.resources
    if all(map(known.issuperset, named)):
        return
    names = known.union(*named)
    if len(names) > limits.RESOURCE_NAMES:
        raise too_large(
            f"resource {quoted(min(names - known))} would exceed the limit of "
            f"{limits.RESOURCE_NAMES} resource names in a pool; use fewer, or send "
            "pool.configured again to forget the names that nothing uses any more"
        )
    pool.put_state(replace(pool.state, resources=names))


def resources_in_use(pool: Pool) -> frozenset[str]:
    """The names that a whole pool's targets, queues and workloads still use."""
    names: set[str] = set()
    for target in pool.targets.values():
        config, report = target.config, target.report
        names.update(config.ceiling, config.headroom, config.overcommit)
        names.update(*report.resource_names)
    for queue in pool.queues.values():
        names.update(queue.quota, queue.limit)
    for workload in pool.workloads.values():
        if workload.phase != "released":
            names.update(workload.request.resources, workload.size)
    return frozenset(names)
