"""The figures of a simulation. `--json` prints them as they are here, with times in seconds."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct

from billet.queries import Figures, Number
from billet_scheduling.forward.jobs import Job
from billet_scheduling.forward.replay import Fate, Replayed
from billet_scheduling.model.amounts import ONE, Amounts, total_of
from billet_scheduling.model.time import SECOND
from billet_scheduling.views.numbers import figures, number

_Key = TypeVar("_Key")

_STEPS = 120
_MOST_SIZES = 9
_HOUR = 3600 * SECOND


class WaitStats(Struct, kw_only=True):
    """How long some jobs waited for their first start. The times are None if none started."""

    jobs: int
    started: int
    mean_s: float | None = None
    median_s: float | None = None
    p95_s: float | None = None
    longest_s: float | None = None


class SizeClass(Struct, kw_only=True):
    """`least` and `most` are the sizes of the smallest and the largest job in the class."""

    least: Number
    most: Number
    waits: WaitStats


class Unfinished(Struct, kw_only=True):
    """The jobs that were left waiting for one reason, or were refused for it."""

    reason: str
    message: str
    """What the first of these jobs was told."""
    jobs: list[str]


class Outcome(Struct, kw_only=True):
    """What became of the jobs under one setup."""

    name: str
    targets: int
    capacity: Figures
    finished: int
    span_s: float
    """From the first arrival until the last job ended."""
    use: dict[str, float]
    """The share of each resource that the jobs held, on average over the span."""
    waits: WaitStats
    by_size: list[SizeClass]
    by_queue: dict[str, WaitStats]
    evictions: dict[str, int]
    """By reason. A gang counts once."""
    lost_hours: Figures
    """The resource-hours of the attempts that were evicted."""
    moves: int
    unfinished: list[Unfinished]
    held: list[float]
    """The mean amount of the main resource that jobs held, in each step of the comparison."""
    waiting: list[float]
    """The mean number of jobs that waited, in each step."""


class Comparison(Struct, kw_only=True):
    source: str
    jobs: int
    resource: str
    """The main resource, by which the jobs' sizes are told apart."""
    step_s: float
    setups: list[Outcome]


def compare(
    source: str, runs: Sequence[tuple[str, Replayed]], resource: str | None, sizes: Sequence[int]
) -> Comparison:
    """By default the main resource is the scarcest, and each class of sizes doubles the last."""
    jobs = [fate.job for fate in runs[0][1].fates]
    resource = resource or _scarcest(jobs, runs[0][1].capacity)
    edges = sorted({0, *(sizes or _doubling([job.size.get(resource, 0) for job in jobs]))})
    step_us = math.ceil(max(_span_us(run.fates) for _, run in runs) / _STEPS)
    return Comparison(
        source=source,
        jobs=len(jobs),
        resource=resource,
        step_s=step_us / SECOND,
        setups=[_outcome(name, run, resource, edges, step_us) for name, run in runs],
    )


def _outcome(name: str, run: Replayed, resource: str, edges: list[int], step_us: int) -> Outcome:
    fates, span_us = run.fates, _span_us(run.fates)
    held = _resource_time((fate.job, fate.runs) for fate in fates)
    lost = _resource_time((fate.job, fate.runs[: len(fate.evictions)]) for fate in fates)
    by_size = _grouped(fates, lambda f: bisect_right(edges, f.job.size.get(resource, 0)) - 1)
    by_queue = _grouped(fates, lambda fate: fate.job.queue)
    holding = [(*one, f.job.size.get(resource, 0) / ONE) for f in fates for one in f.runs]
    waiting = [(*one, 1.0) for fate in fates for one in _times_in_line(fate)]
    return Outcome(
        name=name,
        targets=run.targets,
        capacity=figures(run.capacity),
        finished=sum(fate.is_finished for fate in fates),
        span_s=span_us / SECOND,
        use={r: held[r] / span_us / has for r, has in run.capacity.items() if r in held},
        waits=_wait_stats(fates),
        by_size=[_size_class(by_size[at], resource) for at in sorted(by_size)],
        by_queue={queue: _wait_stats(by_queue[queue]) for queue in sorted(by_queue)},
        evictions=dict(Counter(reason for fate in fates for reason in fate.evictions)),
        lost_hours=figures({r: amount // _HOUR for r, amount in lost.items()}),
        moves=sum(fate.moves for fate in fates),
        unfinished=_unfinished(fates),
        held=_means(holding, step_us),
        waiting=_means(waiting, step_us),
    )


def _unfinished(fates: Sequence[Fate]) -> list[Unfinished]:
    by_reason: dict[str, Unfinished] = {}
    for fate in fates:
        if fate.stopped_by:
            reason, message = fate.stopped_by
            group = by_reason.setdefault(
                reason, Unfinished(reason=reason, message=message, jobs=[])
            )
            group.jobs.append(fate.job.id)
    return [by_reason[reason] for reason in sorted(by_reason)]


def _size_class(fates: Sequence[Fate], resource: str) -> SizeClass:
    sizes = [fate.job.size.get(resource, 0) for fate in fates]
    return SizeClass(least=number(min(sizes)), most=number(max(sizes)), waits=_wait_stats(fates))


def _wait_stats(fates: Sequence[Fate]) -> WaitStats:
    waits = [(fate.runs[0][0] - fate.submitted_at) / SECOND for fate in fates if fate.runs]
    if not waits:
        return WaitStats(jobs=len(fates), started=0)
    median, p95 = np.percentile(waits, (50, 95)).round(3).tolist()
    return WaitStats(
        jobs=len(fates),
        started=len(waits),
        mean_s=round(sum(waits) / len(waits), 3),
        median_s=median,
        p95_s=p95,
        longest_s=max(waits),
    )


def _grouped(fates: Sequence[Fate], key: Callable[[Fate], _Key]) -> dict[_Key, list[Fate]]:
    groups = defaultdict(list)
    for fate in fates:
        groups[key(fate)].append(fate)
    return groups


def _span_us(fates: Sequence[Fate]) -> int:
    return max(fate.runs[-1][1] if fate.runs else fate.submitted_at for fate in fates) or SECOND


def _resource_time(runs: Iterable[tuple[Job, list[tuple[int, int]]]]) -> Amounts:
    return total_of(
        {r: amount * (end - start) for r, amount in job.size.items()}
        for job, times in runs
        for start, end in times
    )


def _times_in_line(fate: Fate) -> Iterable[tuple[int, int]]:
    """Its waits that ended in a start. A job that never fits would raise the whole chart."""
    joined = [fate.submitted_at, *(end for _, end in fate.runs)]
    return zip(joined, (start for start, _ in fate.runs), strict=False)


def _means(intervals: list[tuple[int, int, float]], step_us: int) -> list[float]:
    """For each step, the mean total weight of the intervals, each a (start, end, weight)."""
    starts, ends, weights = np.array(intervals or [(0, 0, 0)], float).T
    times, changes = np.concatenate([starts, ends]), np.concatenate([weights, -weights])
    order = times.argsort(kind="stable")
    times, levels = times[order], changes[order].cumsum()
    areas = np.concatenate([[0], (levels[:-1] * np.diff(times)).cumsum()])
    until_each_step = np.interp(np.arange(_STEPS + 1) * step_us, times, areas)
    means: list[float] = np.abs(np.diff(until_each_step) / step_us).round(3).tolist()
    return means


def _scarcest(jobs: Sequence[Job], capacity: Amounts) -> str:
    asked = _resource_time((job, [(0, job.run_us)]) for job in jobs)
    names = sorted({resource for job in jobs for resource in job.size})
    return max(names, key=lambda r: asked.get(r, 0) / capacity.get(r, math.inf), default="cpu")


def _doubling(amounts: list[int]) -> list[int]:
    """Powers of two, with some left out if there would be too many."""
    powers = sorted({(amount // ONE).bit_length() - 1 for amount in amounts if amount >= ONE})
    if not powers:
        return []
    stride = math.ceil((powers[-1] - powers[0] + 1) / _MOST_SIZES)
    return [ONE << power for power in range(powers[0], powers[-1] + 1, stride)]
