"""Chooses which resources a table shows. One that is running short is never left out."""

from collections.abc import Iterable

from billet.queries import Explanation, Line, Queues, Summary
from billet_services.console.fleet_map import Fleet, share_of
from billet_services.formatting import in_order

_USUAL_COLUMNS = 4


def of_fleet(summary: Summary, fleet: Fleet, line: Line, chosen: str) -> list[str]:
    """The resources that fill a target, that the head of the line needs, or that were chosen."""
    totals = summary.resources
    asked_for = {name for row in line.workloads for name in row.resources}
    in_use_first = sorted(
        in_order(totals), key=lambda name: not share_of(totals[name], to_ceiling=True)
    )
    return _columns({*fleet.full, *asked_for, chosen} & totals.keys(), in_use_first)


def of_verdicts(explanation: Explanation) -> list[str]:
    """The resources that the workload needs, above all those that a listed target is short of."""
    needs = explanation.needs
    short = {
        name
        for verdict in explanation.targets
        for name, free in verdict.free.items()
        if free < needs[name] or any(c.endswith(f":{name}") for c in verdict.causes)
    }
    return _columns(short, in_order(needs))


def of_queues(tree: Queues, chosen: str) -> str | None:
    """The chosen resource, or else the one of which the queues want the largest share."""

    def wanted(name: str) -> float:
        demand = sum(queue.demand.get(name, 0) for queue in tree.queues if not queue.depth)
        return demand / (tree.totals.get(name) or 1)

    return chosen if chosen in tree.governed else max(tree.governed, key=wanted, default=None)


def _columns(required: set[str], others: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys([*required, *others]))
    return in_order(names[: max(_USUAL_COLUMNS, len(required))])
