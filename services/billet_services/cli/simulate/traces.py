"""From a trace's table to its jobs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import TypeVar

from billet.errors import Rejected, invalid, quoted
from billet.quantities import parse_duration, parse_quantity
from billet_scheduling.forward.jobs import Job
from billet_scheduling.messages.fields import whole_number
from billet_scheduling.model.amounts import ONE
from billet_services.cli.errors import BadInput
from billet_services.cli.simulate import cells, slurm
from billet_services.cli.simulate.columns import MOMENTS, Columns, Layout, resource_options
from billet_services.cli.simulate.left_out import only_jobs_that_ran
from billet_services.cli.simulate.tables import Table, read_table

_Value = TypeVar("_Value")

_LEAST_MEMORY = parse_quantity("1Mi")
_NO_LIMIT = ("", "unlimited", "partition_limit")
_SHORTEST_US, _LONGEST_US = parse_duration("1ms"), parse_duration("3650d")
_SPREADSHEET_DAYS = (30_000, 70_000)
"""A spreadsheet counts the dates from 1982 to 2091 as this many days."""


@dataclass(frozen=True)
class Trace:
    jobs: list[Job]
    source: str
    """Where they came from, and how that was read, in words."""
    resources: dict[str, str] = field(default_factory=dict)
    """If they came from a file, each resource's column, as `-r` would name it."""


def read_trace(path: str, layout: Layout) -> Trace:
    table = read_table(path, layout.is_header)
    columns = Columns(table, layout)
    return _Reader(only_jobs_that_ran(table, columns), columns, layout).trace()


class _Reader:
    def __init__(self, table: Table, columns: Columns, layout: Layout) -> None:
        self._table, self._columns, self._layout = table, columns, layout
        self._roles = columns.roles
        if not table.rows:
            raise BadInput(f"{table.file} has no job that ran; give a row for each")
        self._mark = layout.decimal or self._decimal_mark()

    def trace(self) -> Trace:
        table, columns = self._table, self._columns
        submitted = self._moments("submit")
        if "duration" in self._roles:
            ran = self._read(self._roles["duration"], self._time_reader("duration"))
        else:
            ran = self._from_start_to_end()
        expected: list[int | None] = self._optional("expected", self._expected, [*ran])
        sizes = {
            resource: self._read(at, partial(self._amount, resource))
            for resource, (at, _) in columns.resources.items()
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
        left_out = f", without {' and '.join(table.left_out)}" if table.left_out else ""
        source = f"{table.file}{left_out} (columns: {columns.in_words()})"
        return Trace(jobs, source, columns.stated_resources)

    def _fault(self, line: int, at: int, cause: object) -> BadInput:
        return BadInput(f"{self._table.file}:{line}: {self._table.header[1][at]}: {cause}")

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
                raise self._fault(line, at, cause) from None
        return [values[text] for text in self._texts(at)]

    def _optional(
        self, role: str, read: Callable[[str], _Value], otherwise: list[_Value]
    ) -> list[_Value]:
        return self._read(self._roles[role], read) if role in self._roles else otherwise

    def _decimal_mark(self) -> str | None:
        roles = (at for role, at in self._roles.items() if role not in ("id", "queue"))
        columns = {*roles, *(at for at, _ in self._columns.resources.values())}
        plain = (at for at in sorted(columns) if self._columns.names[at] not in slurm.TRES_COLUMNS)
        texts = [text for at in plain for text in self._texts(at)]
        # In a program's output, `1.234` is never in the thousands. Semicolons mean a spreadsheet.
        is_plain = self._table.delimiter != ";" and not any("," in text for text in texts)
        return "." if is_plain else cells.decimal_mark(texts)

    def _time_reader(self, role: str) -> Callable[[str], int]:
        unit = self._columns.unit_of(role)

        def read(text: str) -> int:
            if (length_us := cells.duration_us(text, self._mark, unit)) > _LONGEST_US:
                raise invalid(f"{quoted(text)} is over ten years; give its unit with --unit")
            return max(_SHORTEST_US, length_us)

        return read

    def _expected(self, text: str) -> int | None:
        is_stated = text.lower() not in (*_NO_LIMIT, "0")
        return self._time_reader("expected")(text) if is_stated else None

    def _from_start_to_end(self) -> list[int]:
        lengths, at = [], self._roles["end"]
        both = zip(self._table.rows, self._moments("start"), self._moments("end"), strict=True)
        for (line, row), start, end in both:
            if not 0 <= end - start <= _LONGEST_US:
                when = "before" if end < start else "over ten years after"
                began = quoted(row[self._roles["start"]])
                cause = f"{quoted(row[at])} is {when} the start, {began}; mend or remove this job"
                raise self._fault(line, at, cause)
            lengths.append(max(_SHORTEST_US, end - start))
        return lengths

    def _moments(self, role: str) -> list[int]:
        at, unit = self._roles[role], self._columns.unit_of(role)
        if cells.is_date(self._table.rows[0][1][at]):
            # A date of any column may show whether the day or the month comes first.
            dated = MOMENTS if "end" in self._roles else [role]
            texts = [text for one in dated for text in self._texts(self._roles[one])]
            times = self._read(at, cells.date_reader(texts, self._layout.dates))
        else:
            times = self._read(at, lambda text: self._since_the_start(text, unit))
            if unit is None:
                self._check_that_they_are_seconds(at, times)
        if max(times) - min(times) > _LONGEST_US:
            first, last = (self._table.rows[times.index(pick(times))][0] for pick in (min, max))
            advice = "mend one of them, or give their unit with --submit-unit"
            raise self._fault(last, at, f"this is over ten years after line {first}; {advice}")
        return times

    def _since_the_start(self, text: str, unit: str | None) -> int:
        try:
            return cells.duration_us(text, self._mark, unit)
        except cells.NotADuration:
            advice = "write a number of seconds, or a date like 2026-03-01 09:30:00"
            raise invalid(f"{quoted(text)} is not a time; {advice}") from None

    def _check_that_they_are_seconds(self, at: int, times_us: list[int]) -> None:
        """Refuse times that look like another unit. As seconds, they would give a false result."""
        second = cells.UNITS_US["s"]
        least, most = min(times_us) / second, max(times_us) / second
        has_fractions = any(time_us % second for time_us in times_us)
        if has_fractions and _SPREADSHEET_DAYS[0] < least and most < _SPREADSHEET_DAYS[1]:
            kind, unit = "a spreadsheet's dates, which count days", "d"
        elif least > 1e11:
            kind, unit = "milliseconds since 1970", "ms"
        else:
            return
        line, row = self._table.rows[0]
        advice = f"give `--submit-unit {unit}`, or `--submit-unit s`"
        raise self._fault(line, at, f"times such as {quoted(row[at])} look like {kind}; {advice}")

    def _amount(self, resource: str, text: str) -> int:
        columns = self._columns
        at, each = columns.resources[resource]
        if columns.names[at] in slurm.TRES_COLUMNS:
            return slurm.listed_amount(resource, text)
        if columns.names[at] == "reqmem" and each is None:
            return slurm.memory(text)
        count = cells.number(text, self._mark) if text else Decimal(0)
        amount = parse_quantity(text if count is None else f"{count * (each or ONE) / ONE:f}")
        if resource == "memory" and each is None and 0 < amount < _LEAST_MEMORY:
            stated = columns.stated_resources
            mended = resource_options(stated | {resource: f"{stated[resource]}*1Gi"})
            raise invalid(
                f"{quoted(text)} would be bytes, too few for a job; "
                f"say what 1 stands for, such as 1Gi or 1Mi: {mended}"
            )
        return amount

    def _priority(self, text: str) -> int:
        count = cells.number(text or "0", self._mark)
        advice = "or ignore the column with --priority ''"
        if count is None or count != int(count):
            raise invalid(f"{quoted(text)} is not a priority; give a whole number, {advice}")
        try:
            return whole_number(f"{quoted(text)} is out of range", int(count))
        except Rejected as error:
            raise invalid(f"{error}, {advice}") from None
