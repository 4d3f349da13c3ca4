"""A usage report as the page shows it: ranked by one resource, and drawn over time."""

from collections.abc import Sequence
from datetime import datetime

from markupsafe import Markup

from billet.queries import Summary, UsageReport, UsageRow
from billet_services import charts
from billet_services.console.axes import amount_axis, time_axis, utc
from billet_services.console.short_names import short_names
from billet_services.formatting import in_order, printable, shortened
from billet_services.wording.history import group_name

NAMED = charts.COLOURS - 1
"""How many groups a chart tells apart. The last colour is for the sum of the rest."""
_NAME_LENGTH = 32


def resource_to_show(report: UsageReport, summary: Summary, chosen: str) -> str | None:
    """The chosen resource, or else the one of which the largest share was held."""
    hours = report.total.hours

    def share(name: str) -> float:
        ceiling = summary.resources[name].ceiling if name in summary.resources else 0
        return hours[name] / ceiling if ceiling else 0

    return chosen if chosen in hours else max(in_order(hours), key=share, default=None)


def ranked(report: UsageReport, resource: str | None) -> list[UsageRow]:
    return sorted(report.rows, key=lambda row: -row.hours.get(resource or "", 0))


def usage_chart(
    report: UsageReport, named: Sequence[UsageRow], resource: str, height: int
) -> Markup:
    """What each `named` group held, and the rest together. Colours follow the order of `named`."""
    starts = [step.timestamp() for step in report.steps]
    ends = [*starts[1:], report.until.timestamp()]
    steps = {(start + end) / 2: (start, end) for start, end in zip(starts, ends, strict=True)}
    total = rest = report.total.series[resource]
    names = short_names(map(group_name, named), _NAME_LENGTH)
    series = []
    for colour, row in enumerate(named):
        if held := row.series.get(resource):
            name = printable(shortened(names[group_name(row)], 2 * _NAME_LENGTH))
            series.append(charts.Series(name, list(zip(steps, held, strict=True)), colour))
            rest = [max(0, round(left - own, 4)) for left, own in zip(rest, held, strict=True)]
    if report.groups > len(named) and max(rest) > max(total) / 1e6:
        series.append(charts.Series("(others)", list(zip(steps, rest, strict=True)), NAMED))
    x = time_axis(min(steps), max(steps), lambda at: _span(*map(utc, steps[at])))
    title = f"{printable(resource)} held over time, by {printable(report.by)}"
    y = amount_axis(max(total), resource)
    return Markup(charts.stacked_chart(title, series, x, y, height=height))


def _span(start: datetime, end: datetime) -> str:
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M}"
    return f"{start:%Y-%m-%d %H:%M} to {until}"
