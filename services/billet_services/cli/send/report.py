"""`billet report`: send one target's report from a file, or from flags."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import click
import msgspec

import billet
from billet.errors import invalid, quoted
from billet_services.cli.errors import BadInput, as_bad_input
from billet_services.cli.files import capacity_report
from billet_services.cli.files.documents import Document, read_documents
from billet_services.cli.files.messages import Entry, entries_of, warn_of_ignored_fields
from billet_services.cli.files.text import name_of
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output.event_lines import print_event
from billet_services.cli.output.terminal import print_json, warn
from billet_services.cli.send.report_flags import report_options, stated_report

_TYPE = "capacity.reported"
_USUAL_TTL = timedelta(microseconds=billet.parse_duration(billet.PoolConfigured().report_ttl))


@client_command
@click.argument("target", type=TARGET)
@click.option("-f", "--file", "path", metavar="FILE", help="`-` is standard input.")
@report_options
@click.option("--dry-run", is_flag=True, help="Print the report as JSON, and send nothing.")
def report(target: str, path: str | None, dry_run: bool, options: Options, **flags: Any) -> object:
    """Send a target's report, from a file or from flags.

    The file holds a report of the wire contract, an ARO-HCP CapacityReport, or the List that
    kubectl makes of one, as YAML or JSON.

    \b
      kubectl get capacityreports -o yaml | billet report mgmt-1 -f -
      billet report gpu-1 --capacity cpu=64 --devices gpu=8 --label model=a100
    """
    if path is None and not any(flags.values()):
        raise click.UsageError("give -f FILE, or state the report with --capacity or --devices")
    if path is not None and any(flags.values()):
        raise click.UsageError("a report is whole; state all of it in the file, or all with flags")
    if path is None:
        entry = stated_report(target, options.pool, **flags)
    else:
        entry = _read(path, target, options.pool)
    warn_of_ignored_fields([entry])
    if dry_run:
        print_json({**msgspec.to_builtins(entry.message), "target": target})
        return None
    return _send(entry, options)


async def _send(entry: Entry, options: Options) -> None:
    async with options.connect() as client:
        print_event(await client.send(entry.message, target=entry.target), as_json=options.json)
    sent = entry.message
    assert isinstance(sent, billet.CapacityReported)
    if not sent.current:
        state = "stale" if sent.healthy else "unhealthy"
        warn(f"warning: the report says that collection failed, so {entry.target} is {state}")
    elif datetime.now(UTC) - sent.observed_at > _USUAL_TTL:
        warn(
            f"warning: it was observed at {sent.observed_at.isoformat()}; "
            f"{entry.target} takes nothing new once that is older than the pool's report_ttl"
        )


def _read(path: str, target: str, pool: str) -> Entry:
    file = name_of(path)
    documents = [item for document in read_documents(path) for item in _items_of(document)]
    if len(documents) != 1:
        raise BadInput(
            f"{file} holds {len(documents)} items, and a target has one report; "
            "give one, or send several with `billet apply`"
        )
    [document] = documents
    with as_bad_input(f"{file}:{document.line}"):
        body = {**_fields_of(document.value, target), "type": _TYPE, "target": target}
    [entry] = entries_of([replace(document, value=body)], file, pool)
    return entry


def _items_of(document: Document) -> list[Document]:
    match document.value:
        case {"kind": "List" | "CapacityReportList" as kind, **rest}:
            items = rest.get("items") or []
            if kind != "List" and isinstance(items, list):
                # The API server leaves the kind off the items of a typed list.
                of_kind = {"kind": capacity_report.KIND}
                items = [of_kind | item if isinstance(item, dict) else item for item in items]
            if isinstance(items, list):
                return [Document(item, document.line) for item in items]
    return [document]


def _fields_of(value: object, target: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise invalid("a report is a map, such as `capacity: {cpu: 16}`")
    if value.get("kind") == capacity_report.KIND:
        return capacity_report.as_report(value)
    if (found := value.get("kind") or value.get("type") or _TYPE) != _TYPE:
        raise invalid(f"this is a {quoted(found)}; give a {_TYPE} or a {capacity_report.KIND}")
    if not value.keys() & set(billet.CapacityReported.__struct_fields__):
        raise invalid("this has none of a report's fields; give at least its `capacity`")
    if str(named := value.get("target") or target).lower() != target:
        raise invalid(
            f"this is the report of {quoted(named)}; name that target, or remove `target`"
        )
    return value
