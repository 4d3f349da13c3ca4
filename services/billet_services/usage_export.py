"""A whole `usage` report, and its CSV, in which users' text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

import billet
from billet import queries
from billet._transport.query_parts import BODY_BYTES
from billet.questions import When
from billet_services.formatting import in_order
from billet_services.wording.history import group_name

_FIRST_ROWS = 50_000
"""The first reply shows how long a row is. Later ones are sized by that."""
_BYTES_AT_A_TIME = BODY_BYTES * 3 // 4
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
    """It may have more rows than one reply can hold.

    Billet sums the whole period again for each reply, so this asks for as few as it can.
    """
    ask = partial(client.usage, by=by, queue=queue)
    report = await ask(since=since, until=until, limit=min(limit or _FIRST_ROWS, _FIRST_ROWS))
    rows, wanted = list(report.rows), min(limit or report.groups, report.groups)
    if len(rows) >= wanted:
        return report
    page = _BYTES_AT_A_TIME * len(rows) // len(msgspec.json.encode(rows))
    while len(rows) < wanted:
        page = min(page, wanted - len(rows))
        try:
            more = await ask(since=report.since, until=report.until, offset=len(rows), limit=page)
        except billet.Rejected as error:
            if error.reason != "too_large" or page == 1:
                raise
            page //= 2  # These rows are longer than the first ones.
            continue
        if not more.rows:
            break  # Some stays have been deleted meanwhile.
        rows += more.rows
    return replace(report, rows=rows)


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
