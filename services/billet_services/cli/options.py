"""The options that several commands share."""

import functools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import billet
from billet import limits, subjects
from billet.client import DEFAULT_TIMEOUT_S
from billet.errors import invalid, quoted
from billet.messages import LabelMatch, Resources
from billet_services.cli.errors import Exit, command
from billet_services.formatting import printable

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]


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


def _positive_seconds(text: str) -> float:
    if not (microseconds := billet.parse_duration(text)):
        raise invalid("it must be more than 0, such as 30s")
    return microseconds / 1e6


POOL = Parsed("pool", subjects.pool_name)
TARGET = Parsed("target", subjects.dotted_name)
SECONDS = Parsed("duration", lambda text: billet.parse_duration(text) / 1e6)
"""A duration such as `30s`, as a number of seconds."""
POSITIVE_SECONDS = Parsed("duration", _positive_seconds)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option_group(*options: Decorator) -> Decorator:
    """One decorator for several options, which `--help` lists in this order."""

    def add_all(function: Callback) -> Callback:
        for option in reversed(options):
            function = option(function)
        return function

    return add_all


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


def pairs_option(*names: str, metavar: str, meaning: str) -> Decorator:
    return click.option(*names, metavar=metavar, multiple=True, callback=pairs, help=meaning)


def in_local_time(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | None:
    """Add the local offset, or the server would assume UTC. Other text is left for it to check."""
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


def label_option(*names: str, meaning: str) -> Decorator:
    return click.option(
        *names, metavar="LABEL=VALUE", multiple=True, callback=_label_match, help=meaning
    )


def files_option(*, required: bool) -> Decorator:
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


def call_timeout_option(meaning: str) -> Decorator:
    """`--timeout` for a command that keeps running, which one call with no limit could stall."""
    return click.option(
        "--timeout",
        "timeout_s",
        type=POSITIVE_SECONDS,
        default="20s",
        show_default=True,
        help=meaning,
    )


def listen_options(default_port: int, warning: str) -> Decorator:
    return option_group(
        click.option(
            "--host",
            default="127.0.0.1",
            show_default=True,
            help=f"The address to listen on. {warning}",
        ),
        click.option(
            "--port",
            type=click.IntRange(0, 65535),
            default=default_port,
            show_default=True,
            help="The port to listen on; 0 takes a free one.",
        ),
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
resources_option = pairs_option(
    "-r",
    "--resource",
    "resources",
    metavar="NAME=QUANTITY",
    meaning="A part of its size, such as cpu=2 or memory=4Gi. Repeatable.",
)

# These say where a workload may go. Each is named after its field in a request.
constraint_options = option_group(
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


# `with_pods` turns these into a request's fields.
pod_options = option_group(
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
