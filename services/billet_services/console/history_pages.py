"""The pages about a pool's past, and about where it is heading."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, date, datetime

from billet import Client, Rejected
from billet.queries import UsageReport
from billet_services.console import usage_charts
from billet_services.console.context import Content, PageContext, Sources
from billet_services.console.forecast_charts import forecast_chart, most_pressing_first
from billet_services.console.urls import PAGE_ROWS, date_in, offset_in
from billet_services.console.usage_form import (
    RECENT,
    PeriodChoice,
    UsageChoice,
    recent,
    usage_choice_in,
)
from billet_services.formatting import in_order
from billet_services.usage_export import usage_csv, whole_report

_GROUPS_SHOWN = 4 * PAGE_ROWS
_OTHER_RESOURCES_DRAWN = 4
_FORECASTS_DRAWN = 12
_USUAL_PERIOD = "30d"
_MAIN_HEIGHT, _SMALL_HEIGHT = 240, 130


async def usage(context: PageContext) -> Content:
    content: Content = {"report": None, "fault": None, "period": context.text("period")}
    try:
        choice = usage_choice_in(context.query, context.summary.time)
        answer = await context.sources.sums.ask(context.summary.pool, _usage, choice)
    except Rejected as error:
        return content | _fault_in_form(error)
    if answer is None:
        return content
    period, report = answer
    resource = usage_charts.resource_to_show(report, context.summary, context.text("resource"))
    rows, resources = usage_charts.ranked(report, resource), in_order(report.total.hours)
    others = [name for name in resources if name != resource][:_OTHER_RESOURCES_DRAWN]
    heights = {resource: _MAIN_HEIGHT} | dict.fromkeys(others, _SMALL_HEIGHT)
    return content | {
        "report": report,
        "period": period.name,
        "resource": resource,
        "resources": resources,
        "rows": rows,
        "offset": offset_in(context.query),
        "charts": {
            name: usage_charts.usage_chart(report, rows[: usage_charts.NAMED], name, height)
            for name, height in heights.items()
            if name and len(report.steps) > 1
        },
    }


def _fault_in_form(error: Rejected) -> Content:
    """Show bad input below the form, which keeps what was typed. Raise any other rejection."""
    if error.reason not in ("invalid", "too_large"):
        raise error
    return {"fault": str(error)}


async def _usage(client: Client, choice: UsageChoice) -> tuple[PeriodChoice, UsageReport]:
    """With no period chosen, use the shortest that has all the usage of the last 30 days."""
    period = choice.period or recent(_USUAL_PERIOD)
    while True:
        report = await _report(client, choice, period)
        shorter = None if choice.period else _shortest_with_all_of(report)
        if shorter is None or RECENT[shorter] >= RECENT[period.name]:
            return period, report
        period = recent(shorter)


async def _report(client: Client, choice: UsageChoice, period: PeriodChoice) -> UsageReport:
    async def ask(step: str | None) -> UsageReport:
        return await client.usage(
            since=period.since,
            until=period.until,
            by=choice.by,
            queue=choice.queue,
            step=step,
            limit=_GROUPS_SHOWN,
        )

    try:
        return await ask(period.step)
    except Rejected as error:
        if error.reason != "too_large":
            raise
        return await ask(None)  # There are too many groups to draw, but not to add up.


def _shortest_with_all_of(report: UsageReport) -> str | None:
    """The name of the shortest recent period that reaches back to the report's first usage."""
    by_step = zip(report.steps, *report.total.series.values(), strict=True)
    first = next((start for start, *held in by_step if any(held)), None)
    enough = (name for name, length in RECENT.items() if first and report.until - first <= length)
    return next(enough, None)


async def usage_file(sources: Sources, pool: str, query: Mapping[str, str]) -> tuple[str, bytes]:
    """The name and the content of a CSV with every group and every resource."""
    choice = usage_choice_in(query, datetime.now(UTC))
    period = choice.period or recent(_USUAL_PERIOD)
    report = await sources.sums.run(
        pool,
        lambda client: whole_report(
            client, since=period.since, until=period.until, by=choice.by, queue=choice.queue
        ),
    )
    name = f"usage-{pool}-{report.since:%Y%m%d}-{report.until:%Y%m%d}.csv"
    return name, await asyncio.to_thread(usage_csv, report)


async def forecast(context: PageContext) -> Content:
    content: Content = {"forecast": None, "fault": None}
    try:
        until = date_in(context.query, "until")
        reply = await context.sources.sums.ask(context.summary.pool, Client.forecast, until=until)
    except Rejected as error:
        return content | _fault_in_form(error)
    if reply is None:
        return content
    ranked = most_pressing_first(reply)
    charts = {one.resource: forecast_chart(reply, one) for one in ranked[:_FORECASTS_DRAWN]}
    return content | {"forecast": reply, "ranked": ranked, "charts": charts}


async def evictions(context: PageContext) -> Content:
    stays = await context.ask(
        Client.stays,
        since=date(1970, 1, 1),
        queue=context.text("queue") or None,
        interrupted=True,
        after=context.text("after") or None,
        limit=PAGE_ROWS,
    )
    return {"stays": stays}
