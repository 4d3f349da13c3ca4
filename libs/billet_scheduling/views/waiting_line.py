"""The waiting line, in the order in which it would be served if everything fitted."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice, repeat

from msgspec.structs import replace

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, add_to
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


def place_in_line(index: PoolIndex, key: str) -> tuple[int | None, int]:
    """Its position, if it has one, and how many workloads have one."""
    length = sum(len(g.members) for g in index.waiting.groups.values() if is_in_line(index, g))
    group = index.waiting.group_of.get(key)
    if group is None or not is_in_line(index, group):
        return None, length
    return next(n for n, other in enumerate(serving_order(index), 1) if other == key), length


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
