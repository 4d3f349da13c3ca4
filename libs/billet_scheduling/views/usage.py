"""Resource-hours by group, summed a page of stays at a time, and cut at the period's edges."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import msgspec
import numpy as np

from billet import queries
from billet.errors import invalid, quoted, too_large
from billet.quantities import parse_duration
from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.messages import fields
from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.model.resource_models import Models, model_name
from billet_scheduling.model.time import SECOND, to_datetime
from billet_scheduling.views.periods import HOUR, Period

GROUPINGS = ("queue", "target", "model", "workload")
BY_METADATA = "metadata."
_MOST_STEPS = 2000
_MOST_POINTS = 4_000_000
"""Groups times steps times resources."""
_DECIMALS = 9

_decode_size = msgspec.json.Decoder(Amounts).decode


class Page(NamedTuple):
    """Some stays that reach into the period, with a sequence for each column."""

    group: Sequence[str | None]
    size: Sequence[str]
    """As JSON. Few differ, so each is decoded once."""
    began_at: Sequence[int]
    ended_at: Sequence[int]
    """`NEVER` for one that is open."""
    waited_us: Sequence[int]
    """Negative unless it is a first placement."""
    is_evicted: Sequence[bool]
    is_lost: Sequence[bool]
    """It, or a later stay of its attempt, ended in an eviction."""


def check_grouping(by: str) -> None:
    if by.startswith(BY_METADATA) and by != BY_METADATA:
        fields.text_map("by", {by: ""})
    elif by not in GROUPINGS:
        raise invalid(f"by: {quoted(by)} is unknown; use {', '.join(GROUPINGS)} or metadata.KEY")


def step_of(step: str | None, period: Period) -> int | None:
    if step is None:
        return None
    step_us = fields.read("step", parse_duration, step)
    if step_us * _MOST_STEPS < period.until - period.since:
        raise too_large(f"step: the period has over {_MOST_STEPS:,} of these; use a longer one")
    return step_us


def models_named(models: Models) -> str | None:
    """The group of a stay, by model: `gpu:a100`."""
    return ", ".join(model_name(*pair) for pair in sorted(models.items())) or None


def has_model(group: str | None, name: str) -> bool:
    return f", {name}, " in f", {group}, "


class _ByGroup:
    """An array with a row for each group. It grows as groups are found."""

    def __init__(self, *shape: int) -> None:
        self._rows: Floats = np.zeros((0, *shape))

    def of(self, groups: int) -> Floats:
        if groups > len(self._rows):
            more = np.zeros((max(groups, len(self._rows)), *self._rows.shape[1:]))
            self._rows = np.concatenate((self._rows, more))
        return self._rows[:groups]


class _Series:
    """The mean amount of one resource that each group held in each step.

    A stay raises the level from the start of the step that it begins in, and lowers it from the
    start of the step that it ends in. Both changes come too early, which is then corrected.
    """

    def __init__(self, edges: Ints) -> None:
        self._edges = edges
        self._changes = _ByGroup(len(edges))
        self._too_early = _ByGroup(len(edges))
        """Each change, times how long before its real time it was counted."""

    def change_level(self, groups: int, group: Ints, at: Ints, by: Floats) -> None:
        step = self._edges.searchsorted(at, side="right") - 1
        np.add.at(self._changes.of(groups), (group, step), by)
        np.add.at(self._too_early.of(groups), (group, step), by * (at - self._edges[step]))

    def means(self, groups: int) -> Floats:
        levels = self._changes.of(groups).cumsum(axis=1)[:, :-1]
        means: Floats = levels - self._too_early.of(groups)[:, :-1] / np.diff(self._edges)
        return means.clip(0)


class UsageSums:
    def __init__(self, period: Period, step_us: int | None = None) -> None:
        self.period = period
        self.groups: defaultdict[str | None, int] = defaultdict(count().__next__)
        """The row of each group in the arrays."""
        self._step_us = step_us
        starts = range(period.since, period.until, step_us) if step_us else ()
        self._edges = edges = np.array([*starts, period.until])
        self._hours: defaultdict[str, _ByGroup] = defaultdict(_ByGroup)
        self._lost_hours: defaultdict[str, _ByGroup] = defaultdict(_ByGroup)
        self._evictions = _ByGroup()
        self._waits: list[Ints] = [np.zeros((2, 0), np.int64)]
        """For each page, two rows: the group and the wait of each first placement."""
        self._series: defaultdict[str, _Series] = defaultdict(lambda: _Series(edges))

    def add(self, page: Page) -> None:
        since, until = self.period
        group = np.fromiter(map(self.groups.__getitem__, page.group), np.int64)
        groups, amounts = len(self.groups), _amounts_of(page.size)
        resources = len(self._series.keys() | amounts.keys())
        if self._step_us and groups * len(self._edges) * resources > _MOST_POINTS:
            raise too_large(
                f"step: a series for each of {groups:,} groups or more is too much; "
                "use a longer step, or another `by`"
            )
        began, ended, waited = map(np.array, (page.began_at, page.ended_at, page.waited_us))
        np.add.at(self._evictions.of(groups), group, np.array(page.is_evicted) & (ended <= until))
        self._waits.append(np.stack((group, waited))[:, (waited >= 0) & (began >= since)])

        began, ended = began.clip(since, until), ended.clip(since, until)
        hours, is_lost = (ended - began) / HOUR, np.array(page.is_lost)
        for resource, amount in amounts.items():
            np.add.at(self._hours[resource].of(groups), group, amount * hours)
            np.add.at(self._lost_hours[resource].of(groups), group, amount * hours * is_lost)
            if self._step_us:
                self._series[resource].change_level(groups, group, began, amount)
                self._series[resource].change_level(groups, group, ended, -amount)

    def series(self) -> dict[str, Floats]:
        """For each resource, the mean amount that was held, by group and step."""
        return {resource: one.means(len(self.groups)) for resource, one in self._series.items()}

    def report(self, request: queries.UsageRequest, complete_since: int) -> queries.UsageReport:
        groups, names = len(self.groups), list(self.groups)
        hours = {r: sums.of(groups) for r, sums in sorted(self._hours.items())}
        lost = {r: sums.of(groups) for r, sums in sorted(self._lost_hours.items())}
        evictions, series = self._evictions.of(groups), self.series()
        wait_groups, waits = np.concatenate(self._waits, axis=1)
        # Sorted like this, each group's waits are in order, and run up to the next group's first.
        by_group = np.lexsort((waits, wait_groups))
        firsts = wait_groups[by_group].searchsorted(np.arange(groups + 1))

        def row(name: str | None, own: slice, waits_us: Ints) -> queries.UsageRow:
            used = _figures(hours, own)
            return queries.UsageRow(
                name=name,
                hours=used,
                lost_hours=_figures(lost, own),
                evictions=int(evictions[own].sum()),
                waits=_waits_of(waits_us),
                series={r: _listed(series[r][own].sum(axis=0)) for r in used if r in series},
            )

        shares = [sums / sums.sum() for sums in hours.values() if sums.any()]
        largest = np.max([np.zeros(groups), *shares], axis=0).round(_DECIMALS).tolist()
        order = sorted(range(groups), key=lambda at: (-largest[at], names[at] or ""))
        since, until = self.period
        return queries.UsageReport(
            since=to_datetime(since),
            until=to_datetime(until),
            complete_since=to_datetime(complete_since) if complete_since > since else None,
            by=request.by,
            total=row(None, slice(None), np.sort(waits)),
            groups=groups,
            rows=[
                row(names[at], slice(at, at + 1), waits[by_group[firsts[at] : firsts[at + 1]]])
                for at in order[request.offset :][: request.limit]
            ],
            steps=[to_datetime(edge) for edge in self._edges[:-1].tolist()],
        )


def _amounts_of(sizes: Sequence[str]) -> dict[str, Floats]:
    """For each resource, how much of it each stay has, in its own unit."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    which = np.fromiter(map(numbers.__getitem__, sizes), np.int64)
    distinct = [_decode_size(size) for size in numbers]
    return {
        resource: np.array([size.get(resource, 0) / ONE for size in distinct])[which]
        for resource in {resource for size in distinct for resource in size}
    }


def _figures(sums: dict[str, Floats], rows: slice) -> queries.Figures:
    totals = ((r, round(sum(values[rows].tolist()), _DECIMALS)) for r, values in sums.items())
    return {resource: total for resource, total in totals if total}


def _listed(values: Floats) -> list[float]:
    return list(values.round(6).tolist())


def _waits_of(ordered_us: Ints) -> queries.WaitTimes | None:
    """The median of an even count is the mean of the middle two. p95 is by nearest rank."""
    if not (size := len(ordered_us)):
        return None
    median = (int(ordered_us[(size - 1) // 2]) + int(ordered_us[size // 2])) / 2
    p95 = int(ordered_us[-(-95 * size // 100) - 1])
    return queries.WaitTimes(count=size, median_s=median / SECOND, p95_s=p95 / SECOND)
