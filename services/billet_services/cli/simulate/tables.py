"""A trace's file as a table of text: a CSV as spreadsheets save it, or Standard Workload Format."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from billet.errors import quoted
from billet_services.cli.errors import BadInput
from billet_services.cli.files.text import name_of, read_text

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_THE_HEADER = 50
_TOTALS = ("total", "totals", "grand_total", "sum")
_SWF_FIELDS = (
    *("job", "submit", "wait", "run_time", "processors", "cpu_time", "used_memory"),
    *("requested_processors", "requested_time", "requested_memory", "status", "user", "group"),
    *("executable", "queue", "partition", "preceding_job", "think_time"),
)
_SWF_PARTS_OF_JOBS = ("2", "3", "4")
"""A line with one of these statuses covers a part of a job. Another line has the whole job."""
_SWF_LINE = re.compile(r"\s*(?:-?[\d.]+\s+){17}-?[\d.]+\s*")


@dataclass(frozen=True)
class Table:
    file: str
    header: Row
    rows: list[Row]
    """Each has a cell for every column."""
    delimiter: str = " "
    left_out: tuple[str, ...] = ()
    """What the file has that is not among the rows, in words."""


def plain_name(name: str) -> str:
    """`Submit Time` and `submit_time` name the same column."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def read_table(path: str, is_header: Callable[[Collection[str]], bool]) -> Table:
    """`is_header` is given a row's plain names, and says whether they could be the header."""
    file, text = name_of(path), read_text(path)
    lines = text.split("\n")
    first = next((line for line in lines if line.strip()[:1] not in ("", ";")), "")
    if path.lower().removesuffix(".gz").endswith(".swf") or _SWF_LINE.fullmatch(first):
        return _swf_table(file, lines)
    above, delimiter = _find_header(file, lines, is_header)
    header, *rows = _csv_rows(file, "\n".join(lines[above:]), delimiter, above, strict=True)
    has_totals = bool(rows) and plain_name(next(filter(None, rows[-1][1]))) in _TOTALS
    rows = rows[:-1] if has_totals else rows
    jobs = [_as_wide_as(file, header, row) for row in rows if row[1] != header[1]]
    return Table(file, header, jobs, delimiter, ("its row of totals",) if has_totals else ())


def _find_header(
    file: str, lines: list[str], is_header: Callable[[Collection[str]], bool]
) -> tuple[int, str]:
    """The number of lines above the header, and the delimiter.

    The header is the widest row that passes `is_header`, or else the widest of all.
    """
    candidates = []
    for delimiter in _DELIMITERS:
        # Each line is read alone, so that a stray quote in a title does not swallow the header.
        for above, line in enumerate(lines[:_MOST_ROWS_ABOVE_THE_HEADER]):
            for _, cells in _csv_rows(file, line, delimiter, above, strict=False):
                names = set(map(plain_name, cells))
                candidates.append((not is_header(names), -len(cells), above, delimiter))
    if not candidates:
        raise BadInput(f"{file} is empty; give a CSV with a header, and a row for each job")
    *_, above, delimiter = min(candidates)
    return above, delimiter


def _csv_rows(file: str, text: str, delimiter: str, above: int, *, strict: bool) -> Iterator[Row]:
    """Without empty rows, and without the empty cells that end a row."""
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = above + 1
    try:
        for row in reader:
            cells = [unicodedata.normalize("NFKC", cell).strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadInput(f"{file}:{line}: {error}; check the quotes in this row") from None


def _as_wide_as(file: str, header: Row, row: Row) -> Row:
    (line, cells), width = row, len(header[1])
    if len(cells) > width:
        raise BadInput(
            f"{file}:{line}: this row has {len(cells)} cells, and the header on line {header[0]} "
            f"has {width}; put quotes around a cell that holds the separator"
        )
    return line, cells + [""] * (width - len(cells))


def _swf_table(file: str, lines: list[str]) -> Table:
    rows, left_out = [], 0
    for line, text in enumerate(lines, 1):
        if not (cells := text.partition(";")[0].split()):
            continue
        if len(cells) < len(_SWF_FIELDS):
            raise BadInput(
                f"{file}:{line}: {quoted(text.strip())} has {len(cells)} fields, and Standard "
                f"Workload Format has {len(_SWF_FIELDS)}; begin a comment with `;`"
            )
        known = ("" if cell in ("-1", "-1.0", "-1.00") else cell for cell in cells)
        job = dict(zip(_SWF_FIELDS, known, strict=False))
        job["processors"] = job["processors"].lstrip("0") or job["requested_processors"]
        if job["status"] in _SWF_PARTS_OF_JOBS:
            continue
        if job["run_time"] and job["processors"]:
            rows.append((line, list(job.values())))
        else:
            left_out += 1
    never_ran = (f"{left_out:,} that never ran",) if left_out else ()
    return Table(file, (1, list(_SWF_FIELDS)), rows, left_out=never_ran)
