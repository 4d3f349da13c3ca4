"""A setup: the fleet, policy and queues that a trace is run on."""

import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import click

from billet import limits
from billet.errors import invalid, quoted
from billet.messages import PoolConfigured
from billet_scheduling.model.time import MINUTE
from billet_scheduling.state.pool import Pool
from billet_services.cli.errors import BadInput, as_bad_input
from billet_services.cli.files.documents import Document, parse_documents
from billet_services.cli.files.messages import Entry, entry_of, read_files
from billet_services.cli.options import (
    Parsed,
    files_option,
    option_group,
    pairs_option,
)
from billet_services.formatting import assignments, counted

_POOL = "simulation"
_START_US = 30_000_000 * MINUTE
"""Any time would do. A fixed one makes every run the same."""


@dataclass(frozen=True)
class Nodes:
    count: int
    capacity: dict[str, str]


def _nodes(text: str) -> Nodes:
    found = re.fullmatch(r"(\d{1,9}):([^=,]+=[^=,]+(?:,[^=,]+=[^=,]+)*)", text.replace(" ", ""))
    if not found:
        raise invalid(f"{quoted(text)} is not COUNT:SIZE; write it like 120:gpu=8,cpu=64")
    if not 0 < int(found[1]) <= limits.NODES:
        raise invalid(f"give from 1 to {limits.NODES:,} nodes")
    return Nodes(int(found[1]), dict(pair.split("=") for pair in found[2].split(",")))


# There is one for each field of `Setup` except its name.
setup_options = option_group(
    files_option(required=False),
    click.option(
        "--nodes",
        metavar="COUNT:SIZE",
        type=Parsed("nodes", _nodes),
        multiple=True,
        help="Add targets that are alike, such as 120:gpu=8,cpu=64. Repeatable.",
    ),
    pairs_option(
        "--set",
        "settings",
        metavar="FIELD=VALUE",
        meaning="Set a field of the policy, such as strategy=pack. Repeatable.",
    ),
    click.option("--no-durations", is_flag=True, help="Tell Billet no job's duration."),
    click.option("--all-preemptible", is_flag=True, help="Make every job preemptible."),
)


@dataclass(frozen=True)
class Setup:
    name: str = "base"
    paths: tuple[str, ...] = ()
    nodes: tuple[Nodes, ...] = ()
    settings: dict[str, str] = field(default_factory=dict)
    no_durations: bool = False
    all_preemptible: bool = False

    def _in_words(self, *, adds_nodes: bool) -> str:
        parts = [Path(path).name for path in self.paths]
        sign = "+" if adds_nodes else ""
        for one in self.nodes:
            parts.append(f"{sign}{counted(one.count, 'node')} of {assignments(one.capacity)}")
        parts += (f"{name}={value}" for name, value in self.settings.items())
        if self.no_durations:
            parts.append("no durations")
        if self.all_preemptible:
            parts.append("all preemptible")
        return ", ".join(parts)

    def varied(self, more: "Setup") -> Self:
        """This setup with more options. Their `--nodes` replace its own."""
        return replace(
            self,
            name=more._in_words(adds_nodes=not self.nodes) or self.name,
            paths=self.paths + more.paths,
            nodes=more.nodes or self.nodes,
            settings=self.settings | more.settings,
            no_durations=self.no_durations or more.no_durations,
            all_preemptible=self.all_preemptible or more.all_preemptible,
        )


def variation(options: str) -> Setup:
    """What one `--vs` adds."""
    try:
        parser = click.command(add_help_option=False)(setup_options(lambda **_: None))
        return Setup(**parser.make_context("--vs", shlex.split(options)).params)
    except (click.ClickException, ValueError) as error:
        cause = error.format_message() if isinstance(error, click.ClickException) else error
        raise invalid(
            f"{quoted(options)}: {str(cause).rstrip('.')}. Give, in one pair of quotes, some of "
            "-f, --nodes, --set, --no-durations and --all-preemptible: --vs '--nodes 5:gpu=8'"
        ) from None


class PoolBuilder:
    """Makes each setup's pool. A file is read once, since it may be standard input."""

    def __init__(self, live: list[dict[str, Any]]) -> None:
        """`live` are messages that come before those of any setup."""
        self._live = [_entry(message, "the live pool") for message in live]
        self._files: dict[str, list[Entry]] = {}

    def pool_for(self, setup: Setup) -> Pool:
        entries = list(self._live)
        for path in setup.paths:
            if path not in self._files:
                self._files[path] = read_files([path], _POOL)
            entries += self._files[path]
        entries += _with_settings(entries, setup.settings)
        entries += _reports_of(setup.nodes, taken={entry.target for entry in entries})
        # The rules load NumPy, and `billet --help` imports this module.
        from billet_scheduling.views.dry_run import DryRun

        pool = Pool(_POOL)
        pool.begin(_START_US)
        dry_run = DryRun(pool)
        dry_run.play(map(_as_played, entries))
        if faults := [f"{entries[one.index].where}: {one.message}" for one in dry_run.rejected]:
            raise BadInput(*dict.fromkeys(faults))
        if not any(target.current and not target.removed for target in pool.targets.values()):
            raise BadInput(
                "there is no target to run on; give --nodes COUNT:SIZE, such as 120:gpu=8, "
                "or -f with a `capacity.reported` for each target"
            )
        return pool


def _as_played(entry: Entry) -> dict[str, Any]:
    """Reports are dated at the start. New targets are not cordoned: nobody could uncordon them."""
    if isinstance(entry.message, PoolConfigured):
        return entry.document | {"new_targets": "schedulable"}
    return replace(entry, is_undated=bool(entry.target)).document


def _with_settings(entries: list[Entry], settings: dict[str, str]) -> list[Entry]:
    """The last policy again, with these fields changed."""
    policies = [entry.document for entry in entries if isinstance(entry.message, PoolConfigured)]
    policy = policies[-1] if policies else {"type": "pool.configured"}
    changed = []
    for name, value in settings.items():
        where = f"--set {name}={value}"
        stated = [one.value for one in parse_documents(f"{name}: {value}", where)]
        policy = policy | (stated[0] if stated and isinstance(stated[0], dict) else {name: value})
        changed = [_entry(policy, where)]
    return changed


def _reports_of(fleet: tuple[Nodes, ...], taken: set[str | None]) -> list[Entry]:
    total = sum(nodes.count for nodes in fleet)
    digits = len(str(total + len(taken)))
    numbered = (f"node-{n:0{digits}}" for n in range(1, total + len(taken) + 1))
    names, entries = (name for name in numbered if name not in taken), []
    for nodes in fleet:
        report = {"type": "capacity.reported", "target": "node", "capacity": nodes.capacity}
        entry = _entry(report, "--nodes")
        entries += [replace(entry, target=next(names)) for _ in range(nodes.count)]
    return entries


def _entry(message: dict[str, Any], where: str) -> Entry:
    with as_bad_input(where):
        return entry_of(Document(message, 0), where, _POOL)
