"""The queue tree, with quota, fair share, allocation and demand."""

from collections import Counter
from collections.abc import Iterator

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.queues import QueueTree
from billet_scheduling.select.quota import Excess
from billet_scheduling.views.model_names import without_unlabelled
from billet_scheduling.views.numbers import figures, number
from billet_scheduling.views.warnings import about_queues

NO_QUEUES = queries.Queues(governed=[], totals={}, queues=[])


def list_queues(index: PoolIndex) -> queries.Queues:
    tree, labels = index.queues, index.pool.policy.models
    if tree is None:
        return NO_QUEUES
    holding: Counter[str] = Counter()
    waiting: Counter[str] = Counter()
    for workload in index.pool.workloads.values():
        if workload.is_staying or workload.phase == "waiting":
            (holding if workload.is_staying else waiting).update(tree.path(workload.request.queue))

    def subtree(name: str, depth: int) -> Iterator[queries.QueueView]:
        queue, rooted = tree.queues[name], tree.is_rooted(name)
        yield queries.QueueView(
            name=name,
            parent=queue.parent,
            depth=depth,
            rooted=rooted,
            priority=queue.priority,
            weight=number(queue.weight),
            quota=figures(queue.quota),
            limit=figures(queue.limit),
            share=figures(tree.share(name)) if rooted else {},
            allocation=figures(without_unlabelled(tree.allocation[name], labels)),
            demand=figures(without_unlabelled(tree.demand(name), labels)),
            holding=holding[name],
            waiting=waiting[name],
        )
        for child in tree.children.get(name, ()):
            yield from subtree(child, depth + 1)

    return queries.Queues(
        governed=sorted(tree.governed),
        totals=figures(without_unlabelled(tree.totals, labels)),
        queues=[view for top in _tops(tree) for view in subtree(top, 0)],
        warnings=about_queues(index.pool),
    )


def _tops(tree: QueueTree) -> list[str]:
    tops = (name for name, queue in tree.queues.items() if queue.parent not in tree.queues)
    return sorted(tops, key=lambda name: (not tree.is_rooted(name), name))


def quota_stop(excess: Excess) -> queries.QuotaStop:
    return queries.QuotaStop(
        queue=excess.queue,
        kind=excess.kind,
        resource=excess.resource,
        bound=number(excess.bound),
        held=number(excess.held),
        needed=number(excess.needed),
    )
