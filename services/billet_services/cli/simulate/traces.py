"""From a trace's table to its jobs."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import TypeVar

from billet import limits
from billet.errors import Rejected, invalid, quoted
from billet.quantities import parse_duration, parse_quantity
from billet_scheduling.forward.jobs import Job
from billet_scheduling.model.amounts import ONE
from billet_services.cli.errors import BadInput
from billet_services.cli.simulate import cells
from billet_services.cli.simulate.tables import Table, plain_name, read_table

_Value = TypeVar("_Value")

_USUAL_NAMES = {
    "submit": ("submit", "submit_time", "submitted", "submitted_at", "submission_time", "arrival"),
    "duration": ("duration", "run_time", "runtime", "elapsed"),
    "expected": ("expected", "requested_time", "time_limit", "timelimit"),
    "id": ("id", "job", "job_id", "jobid", "name"),
    "queue": ("queue", "partition"),
    "priority": ("priority",),
    "preemptible": ("preemptible",),
}
_USUAL_RESOURCES = {
    "gpu": ("gpu", "gpus", "num_gpu", "num_gpus", "ngpus"),
    "cpu": ("cpu", "cpus", "num_cpu", "num_cpus", "ncpus", "cores", "processors"),
    "memory": ("memory", "mem"),
}
_UNIT_WORDS = {
    "ms": "ms|millis|milliseconds",
    "s": "s|secs?|seconds",
    "m": "mins?|minutes",
    "h": "h|hrs?|hours",
    "d": "days",
}
_UNIT_ENDING = re.compile("_(?:in_)?(?:{})$".format("|".join(_UNIT_WORDS.values())))
_NO_LIMIT = ("", "unlimited", "partition_limit")
_SHORTEST_US, _LONGEST_US = parse_duration("1ms"), parse_duration("3650d")
_SPREADSHEET_DAYS = (30_000, 70_000)
"""A spreadsheet counts the dates from 1982 to 2091 as this many days."""


@dataclass(frozen=True)
class Layout:
    """What the user said of a trace. The rest is found by the usual names."""

    columns: dict[str, str] = field(default_factory=dict)
    """By the keys of `_USUAL_NAMES`."""
    resources: dict[str, str] = field(default_factory=dict)
    """Each one's column, which may be followed by `*` and the quantity that 1 stands for."""
    unit: str | None = None
    submit_unit: str | None = None
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True)
class Trace:
    jobs: list[Job]
    source: str
    """Where they came from, and how that was read, in words."""


def read_trace(path: str, layout: Layout) -> Trace:
    def is_header(names: Collection[str]) -> bool:
        return any(_among(names, layout.columns.get(r), _USUAL_NAMES[r]) for r in _USUAL_NAMES)

    return _Reader(read_table(path, is_header), layout).trace()


def _among(names: Collection[str], stated: str | None, usual: tuple[str, ...]) -> str | None:
    if stated:
        return plain_name(stated) if plain_name(stated) in names else None
    found = (n for one in usual for n in sorted(names) if one in (n, _UNIT_ENDING.sub("", n)))
    return next(found, None)


class _Reader:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self._names = [plain_name(name) for name in table.header[1]]
        self._columns = {
            role: at
            for role, usual in _USUAL_NAMES.items()
            if (at := self._find(layout.columns.get(role), usual)) is not None
        }
        self._resources = self._resource_columns()
        for role, what in (("submit", "when a job arrives"), ("duration", "how long a job runs")):
            if role not in self._columns:
                raise self._in_header(f"no column says {what}; name one with --{role} COLUMN")
        if not self._resources:
            raise self._in_header("no column gives a job's size; name one like -r gpu=COLUMN")
        if not table.rows:
            raise BadInput(f"{table.file} has no job that ran; give a row for each")
        self._mark = layout.decimal or self._decimal_mark()

    def trace(self) -> Trace:
        table = self._table
        submitted = self._submit_times()
        ran = self._read(self._columns["duration"], self._time_reader("duration"))
        expected: list[int | None] = self._optional("expected", self._expected, [*ran])
        sizes = {
            resource: self._read(at, partial(self._amount, each))
            for resource, (at, each) in self._resources.items()
        }
        count = len(table.rows)
        ids = self._optional("id", str, [""] * count)
        queues = self._optional("queue", str.lower, [""] * count)
        priorities = self._optional("priority", self._priority, [0] * count)
        preemptible = self._optional("preemptible", cells.boolean, [False] * count)
        jobs = [
            Job(
                id=ids[n] or f"line {line}",
                submitted_at=submitted[n],
                run_us=ran[n],
                expected_us=expected[n],
                size={resource: amounts[n] for resource, amounts in sizes.items()},
                queue=queues[n] or "default",
                priority=priorities[n],
                preemptible=preemptible[n],
            )
            for n, (line, _) in enumerate(table.rows)
        ]
        used = self._columns | {resource: at for resource, (at, _) in self._resources.items()}
        told = ", ".join(f"{role}={table.header[1][at]}" for role, at in used.items())
        left_out = f", without {table.left_out}" if table.left_out else ""
        return Trace(jobs, f"{table.file}{left_out} (columns: {told})")

    # Finding the columns.

    def _find(self, stated: str | None, usual: tuple[str, ...] = ()) -> int | None:
        if stated == "":
            return None
        name = _among(self._names, stated, usual)
        if name is None and stated:
            raise self._in_header(f"there is no column {quoted(stated)}")
        if name and self._names.count(name) > 1:
            raise self._in_header(f"two columns are named {quoted(name)}; rename one")
        return self._names.index(name) if name else None

    def _resource_columns(self) -> dict[str, tuple[int, int]]:
        """Each resource's column, and the amount that 1 stands for in it."""
        found = {r: (self._find(None, usual), ONE) for r, usual in _USUAL_RESOURCES.items()}
        if self._layout.resources:
            found = {}
        for resource, stated in self._layout.resources.items():
            column, _, each = stated.partition("*")
            try:
                found[resource] = self._find(column), parse_quantity(each or 1)
            except Rejected as error:
                raise BadInput(f"-r {resource}={stated}: {error}") from None
        return {r: (at, each) for r, (at, each) in found.items() if at is not None}

    def _in_header(self, cause: str) -> BadInput:
        line, names = self._table.header
        listed = ", ".join(map(quoted, names[: limits.ITEMS]))
        return BadInput(f"{self._table.file}:{line}: {cause}. The columns are {listed}")

    # Reading them.

    def _texts(self, at: int) -> list[str]:
        return [row[at] for _, row in self._table.rows]

    def _read(self, at: int, read: Callable[[str], _Value]) -> list[_Value]:
        values: dict[str, _Value] = {}
        for line, row in self._table.rows:
            try:
                if row[at] not in values:
                    values[row[at]] = read(row[at])
            except Rejected as error:
                cause = error if row[at] else "it is empty; fill it in, or remove this row"
                column = self._table.header[1][at]
                raise BadInput(f"{self._table.file}:{line}: {column}: {cause}") from None
        return [values[text] for text in self._texts(at)]

    def _optional(
        self, role: str, read: Callable[[str], _Value], otherwise: list[_Value]
    ) -> list[_Value]:
        return self._read(self._columns[role], read) if role in self._columns else otherwise

    def _decimal_mark(self) -> str | None:
        times = (at for role, at in self._columns.items() if role not in ("id", "queue"))
        columns = (*times, *(at for at, _ in self._resources.values()))
        texts = [text for at in columns for text in self._texts(at)]
        # Programs write `1.234` with no thought of thousands. Only a spreadsheet writes semicolons.
        is_plain = self._table.delimiter != ";" and not any("," in text for text in texts)
        return "." if is_plain else cells.decimal_mark(texts)

    def _unit_of(self, role: str) -> str | None:
        """The one that was stated, or else the one that ends the column's name."""
        name = self._names[self._columns[role]]
        named = (unit for unit, words in _UNIT_WORDS.items() if re.search(f"_({words})$", name))
        own = self._layout.submit_unit if role == "submit" else None
        return own or self._layout.unit or next(named, None)

    def _time_reader(self, role: str) -> Callable[[str], int]:
        unit = self._unit_of(role)

        def read(text: str) -> int:
            if (length_us := cells.duration_us(text, self._mark, unit)) > _LONGEST_US:
                raise invalid(f"{quoted(text)} is over ten years; give its unit with --unit")
            return max(_SHORTEST_US, length_us)

        return read

    def _expected(self, text: str) -> int | None:
        is_stated = text.lower() not in (*_NO_LIMIT, "0")
        return self._time_reader("expected")(text) if is_stated else None

    def _submit_times(self) -> list[int]:
        at, unit = self._columns["submit"], self._unit_of("submit")
        texts = self._texts(at)
        if cells.is_date(texts[0]):
            times = self._read(at, cells.date_reader(texts, self._layout.dates))
        else:
            times = self._read(at, lambda text: self._since_the_start(text, unit))
            if unit is None:
                self._check_that_they_are_seconds(times)
        if max(times) - min(times) > _LONGEST_US:
            first, last = (self._table.rows[times.index(pick(times))][0] for pick in (min, max))
            raise BadInput(
                f"{self._table.file}:{last}: this job arrives over ten years after the one on line "
                f"{first}; mend one of them, or give their unit with --submit-unit"
            )
        return times

    def _since_the_start(self, text: str, unit: str | None) -> int:
        try:
            return cells.duration_us(text, self._mark, unit)
        except Rejected as error:
            if "not a duration" not in error.message:
                raise
            advice = "write a number of seconds, or a date like 2026-03-01 09:30:00"
            raise invalid(f"{quoted(text)} is not a time; {advice}") from None

    def _check_that_they_are_seconds(self, times_us: list[int]) -> None:
        """Read as seconds, these would give a wrong result that looks right."""
        second = cells.UNITS_US["s"]
        least, most = min(times_us) / second, max(times_us) / second
        has_fractions = any(time_us % second for time_us in times_us)
        if has_fractions and _SPREADSHEET_DAYS[0] < least and most < _SPREADSHEET_DAYS[1]:
            kind, unit = "a spreadsheet's dates, which count days", "d"
        elif least > 1e11:
            kind, unit = "milliseconds since 1970", "ms"
        else:
            return
        (line, row), at = self._table.rows[0], self._columns["submit"]
        raise BadInput(
            f"{self._table.file}:{line}: {self._table.header[1][at]}: times such as "
            f"{quoted(row[at])} look like {kind}; give `--submit-unit {unit}`, or `--submit-unit s`"
        )

    def _amount(self, each: int, text: str) -> int:
        count = cells.number(text, self._mark) if text else Decimal(0)
        return parse_quantity(text if count is None else f"{count * each / ONE:f}")

    def _priority(self, text: str) -> int:
        count = cells.number(text or "0", self._mark)
        if count is None or count % 1 or abs(count) >= 2**31:
            raise invalid(f"{quoted(text)} is not a priority; give a whole number")
        return int(count)
