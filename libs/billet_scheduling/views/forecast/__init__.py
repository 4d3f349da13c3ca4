"""When each resource runs out: the trend of its busiest hours, beside what the targets have.

It goes by totals. Room that is split too finely to be used counts as free.
"""

from datetime import date, timedelta

import numpy as np

from billet import queries
from billet_scheduling.index.columns import Floats
from billet_scheduling.model.time import to_datetime
from billet_scheduling.views.forecast.fleet import Fleet, fleet_of
from billet_scheduling.views.forecast.resource import ResourceForecaster
from billet_scheduling.views.forecast.targets_to_add import targets_for_all
from billet_scheduling.views.forecast.trend import FEWEST_DAYS
from billet_scheduling.views.periods import DAY, HOUR, Period
from billet_scheduling.views.usage import UsageSums, has_model

__all__ = ["Fleet", "fleet_of", "forecast", "whole_days"]

_MOST_DAYS = 30


def whole_days(now: int, complete_since: int) -> Period:
    """Those of the last 30 days for which history is complete. There may be none."""
    today = now // DAY * DAY
    first_complete = -(-complete_since // DAY) * DAY
    return Period(min(today, max(today - _MOST_DAYS * DAY, first_complete)), today)


def forecast(fleet: Fleet, sums: UsageSums, now: int, until: date | None) -> queries.Forecast:
    """`sums` must cover `whole_days`, grouped by model, with a step of an hour."""
    peaks = _daily_peaks(fleet, sums)
    days = max(map(len, peaks.values()), default=0)
    first = to_datetime(now).date() - timedelta(days)
    resources = [
        ResourceForecaster(fleet, resource, peaks[resource], first, until).forecast()
        for resource in sorted(fleet.supplies)
    ]
    return queries.Forecast(
        time=to_datetime(now),
        days=[first + timedelta(day) for day in range(days)],
        days_needed=FEWEST_DAYS,
        until=until,
        survive_loss_of=fleet.survive_loss_of,
        resources=resources,
        targets_to_add=targets_for_all(fleet, resources),
    )


def _daily_peaks(fleet: Fleet, sums: UsageSums) -> dict[str, Floats]:
    """For each resource, what was taken in the busiest hour of each day."""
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
        peaks[name] = (daily + supply.beyond_stays).clip(0)
    return peaks
