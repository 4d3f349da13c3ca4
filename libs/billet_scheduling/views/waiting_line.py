"""The waiting line, in the order in which it would be served if everything fitted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice, repeat, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import is_in_line
from billet_scheduling.select.serving_order import in_order
from billet_scheduling.views.current_waits import Waits
from billet_scheduling.views.workloads import row_of


def list_line(index: PoolIndex, request: queries.LineRequest) -> queries.Line:
    pool, waits = index.pool, Waits(lambda: index)
    aside = (group for group in index.waiting.groups.values() if not is_in_line(index, group))
    line: Iterator[tuple[str, int | None]] = chain(
        zip(serving_order(index), count(1)),
        zip((key for _, key in sorted(m for group in aside for m in group.members)), repeat(None)),
    )
    page = islice(islice(line, request.offset, None), request.limit)
    return queries.Line(
        time=pool.time,
        total=len(index.waiting.group_of),
        workloads=[
            queries.Waiting(**row_of(pool, pool.workloads[key], waits), position=position)
            for key, position in page
        ],
    )


class Place(NamedTuple):
    """A workload's position, if it has one, and how many workloads have one."""

    position: int | None
    length: int


def place_in_line(index: PoolIndex, workload: Workload) -> tuple[Place, Place]:
    """Its place in the pool's line, and its place among those of its own queue."""
    waiting, queue = index.waiting, workload.request.queue
    groups = [group for group in waiting.groups.values() if is_in_line(index, group)]
    in_pool = sum(len(group.members) for group in groups)
    in_queue = sum(len(group.members) for group in groups if group.request.queue == queue)
    if waiting.group_of.get(workload.key) not in groups:
        return Place(None, in_pool), Place(None, in_queue)
    ahead = takewhile(lambda key: key != workload.key, serving_order(index))
    queues = Counter(waiting.group_of[key].request.queue for key in ahead)
    return Place(queues.total() + 1, in_pool), Place(queues[queue] + 1, in_queue)


def serving_order(index: PoolIndex) -> Iterator[str]:
    """The workloads' keys. Serving them is played out on copies of the groups and allocations."""
    tree, waiting = index.queues, index.waiting
    allocation: defaultdict[str, Amounts] = defaultdict(dict)
    if tree:
        allocation.update((name, dict(held)) for name, held in tree.allocation.items())
    copies = {
        group: replace(group, members=list(group.members))
        for group in waiting.groups.values()
        if is_in_line(index, group)
    }
    for first in in_order(index, set(copies.values()), allocation):
        gang, served = first.request.gang, [first]
        if gang and index.gangs.missing(gang.name):
            together = [copies[group] for group in waiting.with_its_gang(first) if group in copies]
            served = [group for group in together for _ in group.members]
        for group in served:
            yield group.members.pop(0)[1]
            for name in tree.path(group.request.queue) if tree else ():
                add_to(allocation[name], group.needs)
