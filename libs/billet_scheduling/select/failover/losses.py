"""The failover test: how many workloads each loss would leave with nowhere to go."""

from collections.abc import Iterable

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.select.failover.bound import surely_survived
from billet_scheduling.select.failover.catalogue import Catalogue, catalogue_of
from billet_scheduling.select.failover.outlook import Case, Outlook
from billet_scheduling.select.failover.restarts import restart
from billet_scheduling.select.failover.side_by_side import SideBySide

_CELLS_AT_ONCE = 100_000
_CELLS_PER_STEP = 5000


def without_place(index: PoolIndex, losses: Iterable[tuple[Outlook, str]]) -> list[int]:
    """For each outlook and domain, how many workloads that need cover would find no place."""
    catalogue = catalogue_of(index)
    cases = [
        Case(outlook, catalogue.targets_in[domain], outlook.line(catalogue, domain))
        for outlook, domain in losses
    ]
    in_doubt = [at for at, case in enumerate(cases) if case.line.restarts]
    if len(in_doubt) > 1 and all(case.outlook is cases[0].outlook for case in cases):
        are_sure = surely_survived(catalogue.table, [cases[at] for at in in_doubt])
        in_doubt = [at for at, is_sure in zip(in_doubt, are_sure, strict=True) if not is_sure]
    in_doubt.sort(key=lambda at: -len(cases[at].line.restarts))
    tested = _test(index, catalogue, [cases[at] for at in in_doubt])
    counts = dict(zip(in_doubt, tested, strict=True))
    return [counts.get(at, 0) for at in range(len(cases))]


def without_place_by_domain(outlook: Outlook) -> dict[str, int]:
    domains = sorted(catalogue_of(outlook.index).targets_in)
    counts = without_place(outlook.index, ((outlook, domain) for domain in domains))
    return dict(zip(domains, counts, strict=True))


def without_place_one_by_one(case: Case) -> int:
    waiting = [one.workload for one in case.line.restarts]
    return len(waiting) - len(restart(case.outlook.trial, waiting, tuple(case.lost)))


def _test(index: PoolIndex, catalogue: Catalogue, cases: list[Case]) -> list[int]:
    """The cases must come longest first. Those that allow it are tested side by side."""
    assert index.cover
    index.cover.steps += 1 + len(catalogue.targets_in) / 10
    if not cases:
        return []
    shapes, targets = catalogue.table, len(index.targets.names)
    suited = [
        at for at, case in enumerate(cases) if shapes.suits_side_by_side[case.line.shapes].all()
    ]
    counts, at_once = dict[int, int](), max(1, _CELLS_AT_ONCE // targets)
    for first in range(0, len(suited), at_once):
        some = suited[first : first + at_once]
        batch = [cases[at] for at in some]
        counts.update(zip(some, SideBySide(shapes, batch).without_place(), strict=True))
        turns, cells = len(batch[0].line.restarts), len(batch) * targets
        index.cover.steps += turns * (1 + cells / _CELLS_PER_STEP)
    for at, case in enumerate(cases):
        if at not in counts:
            counts[at] = without_place_one_by_one(case)
            index.cover.steps += len(case.line.restarts)
    return [counts[at] for at in range(len(cases))]
