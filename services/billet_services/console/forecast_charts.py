"""A forecast as the page shows it: the most pressing resource first, each with its range."""

from datetime import UTC, date, datetime, time

from markupsafe import Markup

from billet.queries import Forecast, ResourceForecast
from billet_services import charts
from billet_services.console.axes import amount_axis, time_axis, utc
from billet_services.formatting import in_order, printable

_HISTORY_COLOUR, _RESERVE_COLOUR, _CEILING_COLOUR = 0, 1, 6
_HEADROOM = 1.1


def most_pressing_first(forecast: Forecast) -> list[ResourceForecast]:
    def first_day(one: ResourceForecast) -> date:
        run_out = one.first_limit
        return date.min if run_out.reached else run_out.earliest or date.max

    by_name = {one.resource: one for one in forecast.resources}
    return sorted((by_name[name] for name in in_order(by_name)), key=first_day)


def forecast_chart(forecast: Forecast, one: ResourceForecast) -> Markup | None:
    """The busiest hour of each day, the trend with its range, and the limits. It needs two days."""
    if len(one.peaks) < 2:
        return None
    peaks = list(zip(map(_seconds, forecast.days), one.peaks, strict=True))
    ahead = [day for day in one.projected if day.day >= forecast.days[-1]]
    low, expected, high = (
        [(_seconds(day.day), max(0, getattr(day, curve))) for day in ahead]
        for curve in ("low", "expected", "high")
    )
    days, limit = sorted(dict(peaks + expected)), one.at_ceiling.limit
    series, bands = [charts.Series("Ceiling", [(day, limit) for day in days], _CEILING_COLOUR)], []
    if reserve := one.keeping_reserve:
        level = [(day, reserve.limit) for day in days]
        series.append(charts.Series("Less the reserve", level, _RESERVE_COLOUR, is_dashed=True))
    series.append(charts.Series("Busiest hour", peaks, _HISTORY_COLOUR))
    if len(ahead) > 1:
        series.append(charts.Series("Trend", expected, _HISTORY_COLOUR, is_dashed=True))
        bands.append(charts.Band(low, high, _HISTORY_COLOUR))
    x = time_axis(days[0], days[-1], lambda at: str(utc(at).date()))
    title = f"{printable(one.resource)}: the busiest hour of each day, and its trend"
    until = forecast.until and _seconds(forecast.until)
    marks = [(until, str(forecast.until))] if until and until <= days[-1] else []
    # Far above the ceiling, the range would flatten the rest of the chart, so cut it off.
    y = amount_axis(max(limit, *one.peaks) * _HEADROOM, one.resource, cuts_off=True)
    return Markup(charts.line_chart(title, series, x, y, bands, marks))


def _seconds(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
