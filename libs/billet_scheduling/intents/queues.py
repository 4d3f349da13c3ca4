"""Configuring and removing queues."""

from collections.abc import Mapping

from msgspec.structs import replace

from billet import limits
from billet.errors import Rejected, invalid, quoted, too_large
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.messages.answers import change_between, confirm_config
from billet_scheduling.model.queue import Queue
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.resource_names import admit_resources


def configure(index: PoolIndex, queue: Queue) -> None:
    pool, above = index.pool, 0
    ancestor = queue.parent
    while ancestor is not None:
        if ancestor == queue.name:
            raise invalid(f"parent: {queue.parent} would make a cycle; name a queue outside it")
        above += 1
        ancestor = pool.queues[ancestor].parent if ancestor in pool.queues else None
    depth = above + _height(index.queues.children if index.queues else {}, queue.name)
    if depth > limits.QUEUE_DEPTH:
        raise too_large(f"parent: queues would be {depth} deep; use up to {limits.QUEUE_DEPTH}")
    admit_resources(pool, queue.quota, queue.limit)
    change = change_between(pool.queues.get(queue.name), queue)
    pool.put_queue(queue.name, queue)
    confirm_config(pool, "queue", queue.name, change)
    pool.put_state(replace(pool.state, configured_seq=pool.seq))


def remove(pool: Pool, name: str) -> None:
    change = change_between(pool.queues.get(name), None)
    if name in pool.queues:
        for child in pool.queues.values():
            if child.parent == name:
                raise Rejected("in_use", f"queue {name} has the child {child.name}; remove that")
        for workload in pool.workloads.values():
            if workload.request.queue == name and workload.phase != "released":
                raise Rejected(
                    "in_use", f"workload {quoted(workload.id)} names queue {name}; release it first"
                )
        pool.put_queue(name, None)
    confirm_config(pool, "queue", name, change)


def _height(children: Mapping[str | None, list[str]], name: str) -> int:
    return 1 + max((_height(children, child) for child in children.get(name, ())), default=0)
