"""The options that several commands share."""

import functools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import click
from click.core import ParameterSource

import billet
from billet import limits, subjects
from billet.client import DEFAULT_TIMEOUT_S
from billet.errors import quoted
from billet.messages import LabelMatch, Resources
from billet_services.cli.errors import Exit, command
from billet_services.formatting import printable

Callback = Callable[..., Any]


@dataclass(frozen=True)
class Options:
    pool: str
    nats_url: str | None
    json: bool
    timeout_s: float | None

    @property
    def longest_wait_s(self) -> float | None:
        """The limit on a `--wait`. There is none unless the user gave `--timeout`."""
        source = click.get_current_context().get_parameter_source("timeout_s")
        return None if source is ParameterSource.DEFAULT else self.timeout_s

    def connect(self) -> AbstractAsyncContextManager[billet.Client]:
        return billet.connect(
            self.nats_url, pool=self.pool, name="billet-cli", timeout_s=self.timeout_s
        )


class Parsed(click.ParamType[Any]):
    """An option's value, read by a function that raises `Rejected`."""

    def __init__(self, name: str, read: Callable[[str], object]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value) if isinstance(value, str) else value
        except billet.Rejected as error:
            self.fail(printable(error), param, ctx)


POOL = Parsed("pool", subjects.pool_name)
TARGET = Parsed("target", subjects.dotted_name)
SECONDS = Parsed("duration", lambda text: billet.parse_duration(text) / 1e6)
"""A duration such as `30s`, as a number of seconds."""


def pairs(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """The callback of a repeatable `NAME=VALUE` option."""
    found: dict[str, str] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{quoted(pair)} is not NAME=VALUE")
        if name in found:
            raise click.BadParameter(f"{quoted(name)} is given twice; keep one")
        found[name] = value
    return found


def in_local_time(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | None:
    """The server would take a time with no offset as UTC. It judges whatever is not a time."""
    try:
        return text and datetime.fromisoformat(text).astimezone().isoformat()
    except (ValueError, OverflowError):
        return text


def _label_match(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[str]]:
    match: dict[str, list[str]] = {}
    for pair in given:
        label, equals, value = pair.partition("=")
        if not label or not equals or label.endswith("!") or "=" in value:
            raise click.BadParameter(f"{quoted(pair)} is not LABEL=VALUE; give one pair a flag")
        match.setdefault(label, []).append(value)
    return match


def label_option(*names: str, meaning: str) -> Callable[[Callback], Callback]:
    return click.option(
        *names, metavar="LABEL=VALUE", multiple=True, callback=_label_match, help=meaning
    )


def files_option(*, required: bool) -> Callable[[Callback], Callback]:
    return click.option(
        "-f",
        "--file",
        "paths",
        metavar="FILE",
        required=required,
        multiple=True,
        help="YAML documents, a JSON array or JSON Lines; a folder of such files; or `-` for "
        "standard input. Repeatable.",
    )


prune_option = click.option(
    "--prune",
    is_flag=True,
    help="Also remove the queues, and reset the targets' settings, that the files leave out.",
)
pool_option = click.option(
    "--pool",
    type=POOL,
    envvar="BILLET_POOL",
    default=subjects.DEFAULT_POOL,
    help="The pool. Default: $BILLET_POOL, or `default`.",
)
nats_option = click.option(
    "--nats",
    "nats_url",
    metavar="URL",
    help="The NATS server. Default: $BILLET_NATS_URL, or nats://127.0.0.1:4222.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
ref_option = click.option(
    "--ref", help="Makes a repeat safe: a message whose ref was applied is only answered again."
)
timeout_option = click.option(
    "--timeout",
    "timeout_s",
    type=SECONDS,
    default=f"{DEFAULT_TIMEOUT_S:g}s",
    show_default=True,
    help="How long to wait for an answer; 0 is for ever.",
)
resources_option = click.option(
    "-r",
    "--resource",
    "resources",
    metavar="NAME=QUANTITY",
    multiple=True,
    callback=pairs,
    help="A part of its size, such as cpu=2 or memory=4Gi. Repeatable.",
)


_CONSTRAINTS = (
    label_option(
        "-l", "--selector", meaning="A label that its target must have. Repeat a label for any-of."
    ),
    label_option("--avoid", meaning="A label that its target must not have."),
    click.option(
        "--tolerate", "tolerations", metavar="TAINT", multiple=True, help="Accept a taint."
    ),
    click.option("--group", help="Keep it apart from the others of this group."),
    click.option("--spread-by", metavar="LABEL", help="The label of the group's failure domains."),
    click.option("--max-per-domain", type=int, help="At most this many of the group in a domain."),
)


def constraint_options(function: Callback) -> Callback:
    """Add the options that say where a workload may go, each named after its field."""
    for option in reversed(_CONSTRAINTS):
        function = option(function)
    return function


_PODS = (
    click.option(
        "--pods",
        type=click.IntRange(1, limits.PODS),
        metavar="COUNT",
        help="It is this many pods, each on one node. -r is then the size of each.",
    ),
    label_option(
        "--node-selector",
        meaning="A label that a pod's node must have. Repeat a label for any-of, the best first.",
    ),
    click.option(
        "--node-tolerate",
        "node_tolerations",
        metavar="TAINT",
        multiple=True,
        help="Accept a taint of a pod's node.",
    ),
)


def pod_options(function: Callback) -> Callback:
    """Add the options that ask for pods. `with_pods` turns them into a request's fields."""
    for option in reversed(_PODS):
        function = option(function)
    return function


def with_pods(
    *,
    pods: int | None,
    node_selector: LabelMatch,
    node_tolerations: tuple[str, ...],
    resources: Resources,
    **others: Any,
) -> dict[str, Any]:
    """A request's fields. With --pods, the resources are each pod's and not the workload's."""
    if pods is None:
        if node_selector or node_tolerations:
            raise click.UsageError(
                "--node-selector and --node-tolerate are about pods; add --pods COUNT, "
                "or use --selector and --tolerate, which are about targets"
            )
        return others | {"resources": resources}
    pod_set = billet.PodSet(
        count=pods, resources=resources, selector=node_selector, tolerations=list(node_tolerations)
    )
    return others | {"pods": [pod_set]}


def client_command(function: Callback, *, failed: Exit = Exit.FAILED) -> click.Command:
    """A command that also takes `--pool`, `--nats`, `--json` and `--timeout`, as one `options`."""

    @functools.wraps(function)
    def with_options(
        *, pool: str, nats_url: str | None, as_json: bool, timeout_s: float, **others: Any
    ) -> Any:
        return function(options=Options(pool, nats_url, as_json, timeout_s or None), **others)

    made = command(with_options, failed=failed)
    for option in (pool_option, nats_option, json_option, timeout_option):
        option(made)
    return made
