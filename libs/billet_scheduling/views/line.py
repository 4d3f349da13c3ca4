"""The waiting line, in the order in which it would be served if everything fitted."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from itertools import chain, count, islice, repeat

from msgspec.structs import replace

from billet import queries
from billet_scheduling.model.amounts import add_to
from billet_scheduling.placing.board import Board
from billet_scheduling.placing.line import Cohort
from billet_scheduling.placing.order import in_order
from billet_scheduling.views.waits import Waits
from billet_scheduling.views.workloads import row_of


def list_line(board: Board, request: queries.LineRequest) -> queries.Line:
    pool, waits = board.pool, Waits(lambda: board)
    aside = (c for c in board.line.cohorts.values() if _stands_aside(board, c))
    line: Iterator[tuple[str, int | None]] = chain(
        zip(serving_order(board), count(1)),
        zip((key for _, key in sorted(m for c in aside for m in c.members)), repeat(None)),
    )
    page = islice(islice(line, request.offset, None), request.limit)
    return queries.Line(
        time=pool.time,
        total=len(board.line.cohort_of),
        workloads=[
            queries.Waiting(**row_of(pool, pool.workloads[key], waits), position=position)
            for key, position in page
        ],
    )


def place_in_line(board: Board, key: str) -> tuple[int | None, int]:
    """Its position, if it has one, and how many do."""
    length = sum(len(c.members) for c in board.line.cohorts.values() if not _stands_aside(board, c))
    cohort = board.line.cohort_of.get(key)
    if cohort is None or _stands_aside(board, cohort):
        return None, length
    return next(n for n, other in enumerate(serving_order(board), 1) if other == key), length


def serving_order(board: Board) -> Iterator[str]:
    """Keys, by the live order. Serving is played out on copies of all that it changes."""
    stage = copy(board)
    if board.tree:
        stage.tree = copy(board.tree)
        held = board.tree.allocation.items()
        stage.tree.allocation = defaultdict(dict, {name: dict(size) for name, size in held})
    twins = {
        cohort: replace(cohort, members=list(cohort.members))
        for cohort in board.line.cohorts.values()
        if not _stands_aside(board, cohort)
    }
    for twin in in_order(stage, set(twins.values())):
        gang = twin.request.gang
        if gang and board.crews.missing(gang.name):
            mates = [twins[mate] for mate in board.line.with_its_gang(twin) if mate in twins]
            served = [mate for mate in mates for _ in mate.members]
        else:
            served = [twin]
        for cohort in served:
            yield cohort.members.pop(0)[1]
            if stage.tree:
                for name in stage.tree.path(cohort.request.queue):
                    add_to(stage.tree.allocation[name], cohort.needs)


def _stands_aside(board: Board, cohort: Cohort) -> bool:
    request = cohort.request
    return bool(
        request.gates
        or (board.tree and board.tree.why_unknown(request.queue))
        or (request.gang and board.crews.is_incomplete(request.gang.name))
    )
