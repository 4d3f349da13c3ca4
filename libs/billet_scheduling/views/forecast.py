"""When each resource runs out: the trend of its busiest hours, beside what the targets have.

It goes by totals. Room that is split too finely to be used counts as free.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import date, timedelta
from statistics import median_low

import numpy as np
from msgspec import Struct

from billet import queries
from billet_scheduling.index.columns import Floats
from billet_scheduling.model.amounts import ONE, add_to
from billet_scheduling.model.resource_models import models_in, with_models
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import PRESENT
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.numbers import number
from billet_scheduling.views.periods import DAY, HOUR, Period
from billet_scheduling.views.stores import shared_shown
from billet_scheduling.views.targets import target_figures
from billet_scheduling.views.trend import FEWEST_DAYS, Trend, first_day_at, fit_trend
from billet_scheduling.views.usage import UsageSums, has_model

MOST_DAYS = 30
_LEAST_DAYS_AHEAD = 30
_DAYS_SHOWN_SINGLY = 120
_ROUNDING = 1e-9
_FULL = 0.99
"""Room stands empty between one workload and the next, so no busy hour is quite at the limit."""


class Supply(Struct):
    """One resource of the pool as it is now. The amounts are in its own unit."""

    ceiling: float = 0
    taken: float = 0
    """By workloads that have a stay, and by all else that the targets report."""
    beyond_stays: float = 0
    """The latter. It has no history, so it is taken to have been the same all along."""
    target_ceilings: list[float] = []
    domain_ceilings: dict[str, float] = {}


class Fleet(Struct, frozen=True):
    supplies: dict[str, Supply]
    models: dict[str, str]
    """For a model such as `gpu:a100`, its resource."""
    survive_loss_of: str | None
    has_domain_each: bool
    """No two targets share a domain, so a new one would not either."""


def fleet_of(pool: Pool) -> Fleet:
    supplies: defaultdict[str, Supply] = defaultdict(Supply)
    label, domains = pool.policy.survive_loss_of, Counter[str]()
    for figures in target_figures(pool):
        domain = figures.target.label(label) if label else None
        domains.update([] if domain is None else [domain])
        for resource, use in (figures.uses | figures.models).items():
            if use.checked and use.ceiling > 0:
                supply, ceiling = supplies[resource], use.ceiling / ONE
                supply.ceiling += ceiling
                supply.taken += (use.used + use.starting + use.reserved) / ONE
                supply.target_ceilings.append(ceiling)
                if domain is not None:
                    supply.domain_ceilings[domain] = supply.domain_ceilings.get(domain, 0) + ceiling
    stores = {one.name: one.account for one in shared_shown(pool) if one.account.checked}
    for name, account in stores.items():
        supplies[name] = Supply(ceiling=account.limit, taken=account.limit - account.free)

    staying: dict[str, int] = {}
    promised: dict[str, int] = {}
    for workload in pool.workloads.values():
        size = with_models(workload.size, workload.hardware.models)
        if workload.phase in PRESENT:
            add_to(staying, size)
        if workload.moving_to:
            add_to(promised, {r: amount for r, amount in size.items() if r not in stores})
        elif workload.held_targets and workload.phase not in PRESENT:
            add_to(promised, size)
    for resource, supply in supplies.items():
        held = staying.get(resource, 0) / ONE
        supply.beyond_stays = max(0, supply.taken - promised.get(resource, 0) / ONE - held)
        supply.taken = held + supply.beyond_stays
    models = {name: r for name in supplies for r in models_in({name: 0}, pool.policy.models)}
    return Fleet(dict(supplies), models, label, max(domains.values(), default=1) == 1)


def whole_days(now: int, complete_since: int) -> Period:
    """Those of the last 30 days that history is whole for. There may be none."""
    today = now // DAY * DAY
    return Period(min(today, max(today - MOST_DAYS * DAY, -(-complete_since // DAY) * DAY)), today)


def forecast(fleet: Fleet, sums: UsageSums, now: int, until: date | None) -> queries.Forecast:
    """`sums` has `whole_days` by model, with a step of an hour."""
    peaks = _daily_peaks(fleet, sums)
    days = max(map(len, peaks.values()), default=0)
    first = to_datetime(now).date() - timedelta(days)
    resources = [
        _forecast_of(fleet, resource, peaks[resource], first, until)
        for resource in sorted(fleet.supplies)
    ]
    return queries.Forecast(
        time=to_datetime(now),
        days=[first + timedelta(day) for day in range(days)],
        days_needed=FEWEST_DAYS,
        until=until,
        survive_loss_of=fleet.survive_loss_of,
        resources=resources,
        targets_to_add=_targets_for_all(fleet, resources),
    )


def _targets_for_all(fleet: Fleet, resources: list[queries.ResourceForecast]) -> int | None:
    """A target brings some of every resource, but only one model of each."""
    counts = {one.resource: one.first_limit.targets_to_add for one in resources}
    for_models = Counter[str]()
    for model, resource in fleet.models.items():
        for_models[resource] += counts[model] or 0
    known = [count for count in counts.values() if count is not None]
    return max(*known, *for_models.values(), 0) if known else None


def _daily_peaks(fleet: Fleet, sums: UsageSums) -> dict[str, list[float]]:
    series, hours = sums.series(), (sums.period.until - sums.period.since) // HOUR
    used = [np.flatnonzero(one.any(axis=0)) for one in series.values()]
    first_hour = min((int(one[0]) for one in used if len(one)), default=hours)
    # The day on which a pool came into use is left out: taking over a fleet is not growth.
    first_day = first_hour // 24 + 1 if first_hour else 0
    peaks = {}
    for name, supply in fleet.supplies.items():
        hourly = series.get(fleet.models.get(name, name), np.zeros((len(sums.groups), hours)))
        if name in fleet.models:
            hourly = hourly[[at for group, at in sums.groups.items() if has_model(group, name)]]
        daily = hourly.sum(axis=0).reshape(-1, 24).max(axis=1)[first_day:]
        peaks[name] = _rounded(daily + supply.beyond_stays)
    return peaks


def _forecast_of(
    fleet: Fleet, resource: str, peaks: list[float], first: date, until: date | None
) -> queries.ResourceForecast:
    supply, trend, today = fleet.supplies[resource], fit_trend(peaks), len(peaks)
    growth = trend if trend and trend.direction == "growing" else None
    size = median_low(supply.target_ceilings) if supply.target_ceilings else None
    last = (until - first).days if until else today
    # With no growth to go by, the far end of the line is only noise.
    needed = max(supply.taken, *(growth.high[today : last + 1] if growth else peaks[-7:]), 0)

    def date_at(curve: Floats, limit: float) -> date | None:
        day = first_day_at(curve, limit, today)
        return None if day is None else first + timedelta(day)

    def run_out(domains: dict[str, float]) -> queries.RunOut:
        limit = supply.ceiling - max(domains.values(), default=0)
        dated = growth if supply.taken < limit else None
        to_add = None
        if trend and until and size:
            to_add = _targets_to_add(needed, supply.ceiling, size, domains, fleet.has_domain_each)
            to_add = to_add if to_add or trend.is_steady else None
        return queries.RunOut(
            limit=_number(limit),
            reached=supply.taken >= limit,
            days_at_limit=sum(peak >= limit * _FULL for peak in peaks),
            earliest=date_at(dated.high, limit) if dated else None,
            expected=date_at(dated.expected, limit) if dated else None,
            latest=date_at(dated.low, limit) if dated else None,
            targets_to_add=to_add,
        )

    at_ceiling = run_out({})
    end = at_ceiling.latest or at_ceiling.expected
    shown_to = max(last, today + _LEAST_DAYS_AHEAD, (end - first).days + 7 if end else 0)
    return queries.ResourceForecast(
        resource=resource,
        taken=_number(supply.taken),
        trend=_name_of(trend),
        per_day=round(trend.per_day, 6) if trend and (trend.is_steady or growth) else None,
        peaks=peaks,
        projected=_projected(trend, first, today, shown_to) if trend else [],
        target_size=None if size is None else _number(size),
        at_ceiling=at_ceiling,
        keeping_reserve=run_out(supply.domain_ceilings) if supply.domain_ceilings else None,
    )


def _name_of(trend: Trend | None) -> str:
    if trend is None:
        return "too_little_history"
    return trend.direction if trend.is_steady else "unsteady"


def _targets_to_add(
    needed: float, ceiling: float, size: float, domains: dict[str, float], has_domain_each: bool
) -> int:
    """The fewest, if they are shared out over the domains in the best way."""
    largest = max(domains.values(), default=0)
    if needed <= ceiling - largest:
        return 0
    if not domains or has_domain_each:
        reserve = max(largest, size) if domains else 0
        return math.ceil((needed + reserve - ceiling) / size - _ROUNDING)
    # One domain can never cover its own loss, so there must be a second.
    ceilings = [*domains.values(), 0][: max(2, len(domains))]

    def is_enough(count: int) -> bool:
        spare = ceiling + count * size - needed
        takes = [math.floor((spare - has) / size + _ROUNDING) for has in ceilings]
        return min(takes) >= 0 and sum(takes) >= count

    plenty = 2 * math.ceil((needed + largest) / size) + 2 * len(ceilings)
    return bisect_left(range(plenty), True, key=is_enough)


def _projected(trend: Trend, first: date, today: int, last: int) -> list[queries.Projected]:
    """Each day up to `last`, or with no growth only the past.

    If `last` is far off, the days ahead are the busiest of each week.
    """
    days = list(range(min(last + 1, len(trend.expected))))
    if trend.direction != "growing":
        days = days[:today]
    elif len(days) > _DAYS_SHOWN_SINGLY:
        busiest = today + int(trend.expected[today : today + 7].argmax())
        days = days[:today] + days[busiest::7]
    figures = (_rounded(curve[days]) for curve in (trend.low, trend.expected, trend.high))
    return [
        queries.Projected(day=first + timedelta(day), low=low, expected=expected, high=high)
        for day, low, expected, high in zip(days, *figures, strict=True)
    ]


def _rounded(figures: Floats) -> list[float]:
    return list(figures.round(3).tolist())


def _number(amount: float) -> queries.Number:
    return number(round(amount * ONE))
