"""Which column of a trace holds what."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field

from billet import limits
from billet.errors import quoted
from billet.quantities import parse_quantity
from billet_services.cli.errors import BadInput, as_bad_input
from billet_services.cli.simulate import slurm
from billet_services.cli.simulate.tables import Table, plain_name

MOMENTS = ("submit", "start", "end")

_USUAL_NAMES = {
    "submit": ("submit", "submit_time", "submitted", "submitted_at", "submission_time", "arrival"),
    "duration": ("duration", "run_time", "runtime", "elapsed", "elapsedraw"),
    "start": ("start", "start_time", "started", "started_at"),
    "end": ("end", "end_time", "ended", "ended_at", "finish_time", "finished", "finished_at"),
    "expected": ("expected", "requested_time", "time_limit", "timelimit", "timelimitraw"),
    "id": ("id", "job", "job_id", "jobid", "jobidraw", "name"),
    "queue": ("queue", "partition"),
    "priority": ("priority",),
    "preemptible": ("preemptible",),
}
_USUAL_RESOURCES = {
    "gpu": ("gpu", "gpus", "num_gpu", "num_gpus", "ngpus"),
    "cpu": (
        *("cpu", "cpus", "num_cpu", "num_cpus", "ncpus", "alloccpus", "reqcpus"),
        *("cores", "processors"),
    ),
    "memory": ("memory", "mem", "reqmem"),
}
_UNIT_WORDS = {
    "ms": "ms|millis|milliseconds",
    "s": "s|secs?|seconds",
    "m": "mins?|minutes",
    "h": "h|hrs?|hours",
    "d": "days",
}
_UNIT_ENDING = re.compile("_(?:in_)?(?:{})$".format("|".join(_UNIT_WORDS.values())))


@dataclass(frozen=True)
class Layout:
    """What the user said of a trace. The rest is found by the usual names."""

    columns: dict[str, str] = field(default_factory=dict)
    """The column of each role. The roles are the keys of `_USUAL_NAMES`."""
    resources: dict[str, str] = field(default_factory=dict)
    """Each resource's column, which may be followed by `*` and the quantity that 1 stands for."""
    unit: str | None = None
    submit_unit: str | None = None
    decimal: str | None = None
    dates: str | None = None

    def is_header(self, names: Collection[str]) -> bool:
        return any(_column_in(names, self.columns.get(r), _USUAL_NAMES[r]) for r in _USUAL_NAMES)


def resource_options(resources: dict[str, str]) -> str:
    """The `-r` options for these. Advice lists all, since any `-r` turns the usual names off."""
    return " ".join(f"-r {shlex.quote(f'{name}={column}')}" for name, column in resources.items())


def _column_in(names: Collection[str], stated: str | None, usual: tuple[str, ...]) -> str | None:
    """The stated column, or else the first with a usual name, which may end in a unit."""
    if stated:
        return plain_name(stated) if plain_name(stated) in names else None
    found = (n for one in usual for n in sorted(names) if one in (n, _UNIT_ENDING.sub("", n)))
    return next(found, None)


class Columns:
    """Raises `BadInput` if the table lacks one that every job needs."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self.names = [plain_name(name) for name in table.header[1]]
        self.roles = {
            role: at
            for role, usual in _USUAL_NAMES.items()
            if (at := self._find(layout.columns.get(role), usual)) is not None
        }
        self.stated_resources = layout.resources or self._usual_resources()
        """In the form of `Layout.resources`."""
        self.resources = self._resource_columns()
        """Each resource's column, and the amount that 1 stands for in it, if that was stated."""
        if layout.columns.get("end") and not layout.columns.get("duration"):
            self.roles.pop("duration", None)
        if "submit" not in self.roles:
            raise self._fault("no column says when a job arrives; name one with --submit COLUMN")
        if "duration" in self.roles:
            self.roles.pop("end", None)
        elif not {"start", "end"} <= self.roles.keys():
            raise self._fault(
                "no column says how long a job runs; name one with --duration COLUMN, "
                "or two with --start COLUMN --end COLUMN"
            )
        if not self.resources:
            raise self._fault("no column gives a job's size; name one like -r gpu=COLUMN")

    def in_words(self) -> str:
        used = self.roles | {resource: at for resource, (at, _) in self.resources.items()}
        return ", ".join(f"{role}={self._table.header[1][at]}" for role, at in used.items())

    def unit_of(self, role: str) -> str | None:
        """A unit for this column alone, from an option or its name, overrides `--unit`."""
        name, layout = self.names[self.roles[role]], self._layout
        if role == "submit" and layout.submit_unit:
            return layout.submit_unit
        named = (unit for unit, words in _UNIT_WORDS.items() if re.search(f"_({words})$", name))
        like_submit = layout.submit_unit if role in MOMENTS else None
        return next(named, slurm.UNITS.get(name)) or like_submit or layout.unit

    def _find(self, stated: str | None, usual: tuple[str, ...] = ()) -> int | None:
        if stated == "":
            return None
        name = _column_in(self.names, stated, usual)
        if name is None and stated:
            raise self._fault(f"there is no column {quoted(stated)}")
        if name and self.names.count(name) > 1:
            raise self._fault(f"two columns are named {quoted(name)}; rename one")
        return self.names.index(name) if name else None

    def _usual_resources(self) -> dict[str, str]:
        """Slurm's list comes first, since its other fields may count for each CPU or node."""
        listed = self._find(None, slurm.TRES_COLUMNS)
        lists = set() if listed is None else {row[listed] for _, row in self._table.rows}
        found = {}
        for resource, usual in _USUAL_RESOURCES.items():
            is_listed = any(slurm.entries_for(resource, text) for text in lists)
            if (at := listed if is_listed else self._find(None, usual)) is not None:
                found[resource] = self._table.header[1][at].replace("*", "")
        return found

    def _resource_columns(self) -> dict[str, tuple[int, int | None]]:
        found = {}
        for resource, stated in self.stated_resources.items():
            column, _, each = stated.partition("*")
            with as_bad_input(f"-r {resource}={stated}"):
                if (at := self._find(column)) is not None:
                    found[resource] = at, parse_quantity(each) if each else None
        return found

    def _fault(self, cause: str) -> BadInput:
        line, names = self._table.header
        listed = ", ".join(map(quoted, names[: limits.ITEMS]))
        return BadInput(f"{self._table.file}:{line}: {cause}. The columns are {listed}")
