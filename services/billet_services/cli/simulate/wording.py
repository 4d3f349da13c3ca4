"""A comparison's figures in words, for the terminal and for the HTML page alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from billet_services import formatting
from billet_services.cli.simulate.results import Comparison, Outcome, SizeClass, WaitStats

WAIT_HEADERS = ("Jobs", "Mean", "Median", "p95", "Longest")
_IDS_SHOWN = 3


class Group(NamedTuple):
    """Some jobs, with their waits under each setup."""

    name: str
    waits: list[WaitStats]


def span(seconds: float | None) -> str:
    return "-" if seconds is None else formatting.time_span(seconds)


def summary(comparison: Comparison) -> Iterator[tuple[str, list[str]]]:
    """Rows with a figure for each setup."""
    setups = comparison.setups

    def row(name: str, figure: Callable[[Outcome], str]) -> tuple[str, list[str]]:
        return name, [figure(one) for one in setups]

    yield row("Targets", lambda one: f"{one.targets:,}")
    for r in formatting.in_order({r for one in setups for r in one.use}):
        yield f"Capacity, {r}", [formatting.amount(one.capacity.get(r, 0), r) for one in setups]
        yield f"Use, {r}", [f"{one.use.get(r, 0):.1%}" for one in setups]
    yield row("Last job ends after", lambda one: span(one.span_s))
    yield row("Mean wait", lambda one: span(one.waits.mean_s))
    yield row("Median wait", lambda one: span(one.waits.median_s))
    yield row("p95 wait", lambda one: span(one.waits.p95_s))
    yield row("Longest wait", lambda one: span(one.waits.longest_s))
    yield row("Evictions", lambda one: f"{sum(one.evictions.values()):,}")
    if reasons := sorted({reason for one in setups for reason in one.evictions}):
        for reason in reasons:
            counts = [f"{one.evictions.get(reason, 0):,}" for one in setups]
            yield f"Evictions, {formatting.words(reason)}", counts
        r = comparison.resource
        lost = [formatting.amount(round(one.lost_hours.get(r, 0), 1), r) for one in setups]
        yield f"Lost to evictions, {r}-hours", lost
    if any(one.moves for one in setups):
        yield row("Moves", lambda one: f"{one.moves:,}")
    yield row("Never ran to the end", lambda one: f"{comparison.jobs - one.finished:,}")


def by_size(comparison: Comparison) -> list[Group]:
    classes = zip(*(one.by_size for one in comparison.setups), strict=True)
    return [
        Group(_size(same[0], comparison.resource), [one.waits for one in same]) for same in classes
    ]


def by_queue(comparison: Comparison) -> list[Group]:
    """Empty if all jobs are of one queue."""
    setups, queues = comparison.setups, comparison.setups[0].by_queue
    return [Group(q, [one.by_queue[q] for one in setups]) for q in queues if len(queues) > 1]


def wait_rows(comparison: Comparison, groups: list[Group]) -> Iterator[list[str]]:
    """Each has the group's name, the setup's, and a cell for each of `WAIT_HEADERS`."""
    for group in groups:
        for at, (setup, waits) in enumerate(zip(comparison.setups, group.waits, strict=True)):
            started = "" if waits.started == waits.jobs else f"{waits.started:,} of "
            yield [
                "" if at else group.name,
                setup.name if len(comparison.setups) > 1 else "",
                f"{started}{waits.jobs:,}",
                *map(span, (waits.mean_s, waits.median_s, waits.p95_s, waits.longest_s)),
            ]


def unfinished(comparison: Comparison) -> Iterator[str]:
    for setup in comparison.setups:
        prefix = f"{setup.name}: " if len(comparison.setups) > 1 else ""
        for one in setup.unfinished:
            ids = ", ".join(one.jobs[:_IDS_SHOWN]) + (", ..." if one.jobs[_IDS_SHOWN:] else "")
            jobs = formatting.counted(len(one.jobs), "job")
            yield f"{prefix}{jobs} ({ids}), {formatting.words(one.reason)}: {one.message}"


def _size(sizes: SizeClass, resource: str) -> str:
    ends = (formatting.amount(size, resource) for size in (sizes.least, sizes.most))
    return " to ".join(dict.fromkeys(ends))
