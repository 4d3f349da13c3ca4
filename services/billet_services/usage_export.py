"""A whole `usage` report, and its CSV, in which users' text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterator

from msgspec.structs import replace

import billet
from billet import queries
from billet.questions import When
from billet_services.formatting import in_order
from billet_services.wording.history import group_name

_ROWS_AT_A_TIME = 50_000
_FORMULA_SIGNS = ("=", "+", "-", "@")


async def whole_report(
    client: billet.Client,
    *,
    since: When,
    until: When,
    by: str,
    queue: str | None = None,
    limit: int | None = None,
) -> queries.UsageReport:
    """It may have more rows than one reply can hold."""
    page = min(limit or _ROWS_AT_A_TIME, _ROWS_AT_A_TIME)
    report = await client.usage(since=since, until=until, by=by, queue=queue, limit=page)
    rows = list(report.rows)
    for offset in range(page, min(limit or report.groups, report.groups), page):
        more = await client.usage(
            since=report.since, until=report.until, by=by, queue=queue, offset=offset, limit=page
        )
        rows += more.rows
    return replace(report, rows=rows[:limit])


def usage_csv(report: queries.UsageReport, spell: Callable[[str], str] = str) -> bytes:
    """`spell` is applied to each cell of text, as a terminal needs."""
    table = io.StringIO()
    # Text is always quoted, so that a semicolon in it does not begin a cell in any locale.
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in _rows(report):
        writer.writerow(_inert(spell(cell)) if isinstance(cell, str) else cell for cell in row)
    text = table.getvalue()
    # Excel reads a file as UTF-8 only if it begins with a byte order mark.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, even a quoted one."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text


def _rows(report: queries.UsageReport) -> Iterator[list[str | float | None]]:
    resources = in_order(report.total.hours)
    yield [
        report.by,
        *(f"{r}_hours" for r in resources),
        *("starts", "median_wait_s", "p95_wait_s", "evictions"),
        *(f"{r}_lost_hours" for r in resources),
    ]
    for row in report.rows:
        waits = row.waits
        yield [
            group_name(row),
            *(row.hours.get(r, 0) for r in resources),
            *((waits.count, waits.median_s, waits.p95_s) if waits else (0, None, None)),
            row.evictions,
            *(row.lost_hours.get(r, 0) for r in resources),
        ]
