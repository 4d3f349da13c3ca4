"""Turns a file's documents into messages, each checked exactly as the services will check it."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self, get_args

import msgspec

from billet import messages, subjects
from billet.errors import Rejected, invalid, quoted
from billet.messages import (
    CapacityReported,
    ListedRequest,
    Message,
    NodeGroup,
    SharedResource,
    WorkloadDetails,
    WorkloadRequested,
)
from billet_scheduling.messages import read_message
from billet_services.cli.errors import BadInput
from billet_services.cli.files.documents import TOO_DEEP, Document, read_documents
from billet_services.cli.files.fault_lines import line_of
from billet_services.cli.files.folders import files_at
from billet_services.cli.files.scalars import type_of, typed
from billet_services.cli.files.text import name_of
from billet_services.cli.output.terminal import warn

_KINDS: dict[str, type[Message]] = {kind.__struct_config__.tag: kind for kind in get_args(Message)}
_FAULTS_SHOWN = 20
_SHAPES = {
    "devices": "devices: {gpu: {0: 0.4, 1: 0}}, with each device's share in use",
    "node_groups": "node_groups: [{name: a, taints: [gpu], can_add: 2, nodes: {n1: {gpu: 6}}}]",
    "details": "details: {job-1: {devices: {gpu: [0, 1]}}}",
    "shared": "shared: {storage/ceph: {capacity: 40Ti, requested: 31Ti}}",
    "pods": "pods: [{count: 4, resources: {gpu: 8}, tolerations: [gpu]}]",
}
"""Examples of the fields of a request or a report whose nesting is easy to get wrong."""
_ENCODER = msgspec.json.Encoder(enc_hook=str)


@dataclass(frozen=True, slots=True)
class Entry:
    """One checked message of a file. A report, and nothing else, has a `target`."""

    message: Message
    target: str | None
    file: str
    line: int
    """It is 0 for a message that --prune adds. `file` then says what that is for."""
    is_undated: bool = False
    """Whether it is a report without `observed_at`. The message then has the time of reading."""
    ignored: tuple[str, ...] = ()
    """Unknown fields, which the contract ignores outside intents."""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def document(self) -> dict[str, Any]:
        """The message as a dry run takes it."""
        document: dict[str, Any] = msgspec.to_builtins(self.message)
        if self.is_undated:
            del document["observed_at"]
        return document | ({"target": self.target} if self.target else {})

    def dated(self, now: datetime) -> Self:
        """The entry as it should be sent at `now`."""
        if not self.is_undated:
            return self
        return replace(self, message=msgspec.structs.replace(self.message, observed_at=now))


def read_files(paths: Iterable[str], pool: str) -> list[Entry]:
    """The messages of some files and folders, in order, with a warning for each ignored field."""
    files = [file for path in paths for file in files_at(path)]
    entries = [e for path in files for e in entries_of(read_documents(path), name_of(path), pool)]
    warn_of_ignored_fields(entries)
    return entries


def warn_of_ignored_fields(entries: Iterable[Entry]) -> None:
    first: dict[str, Entry] = {}
    for entry in entries:
        for name in entry.ignored:
            first.setdefault(name, entry)
    for name, entry in first.items():
        warn(f"warning: {entry.where}: the unknown field {quoted(name)} is ignored")


def entries_of(documents: list[Document], file: str, pool: str) -> list[Entry]:
    """A message for each document. Raises `BadInput` with the first faults."""
    if not documents:
        raise BadInput(f"{file} holds no message; write one like `type: pool.configured`")
    entries: list[Entry] = []
    faults: list[str] = []
    for document in documents:
        try:
            entries.append(entry_of(document, file, pool))
        except Rejected as error:
            if len(faults) == _FAULTS_SHOWN:
                raise BadInput(*faults, f"{file}: there are more faults than these") from None
            faults.append(f"{file}:{line_of(error, document)}: {_with_example(error, document)}")
    if faults:
        raise BadInput(*faults)
    return entries


def entry_of(document: Document, file: str, pool: str) -> Entry:
    """Raises `Rejected` for a message that the services would not read."""
    kind = _kind_of(document.value)
    body: dict[str, Any] = typed(_with_idle_devices(document.value), type_of(kind))
    target, is_undated = None, False
    if kind is CapacityReported:
        target, is_undated = body.pop("target", None), "observed_at" not in body
        if not isinstance(target, str):
            raise invalid("a report must say whose it is; add `target: NAME`")
        target = subjects.dotted_name(target)
        body.setdefault("observed_at", datetime.now(UTC))
    try:
        data = _ENCODER.encode(body)
    except RecursionError:
        raise invalid(TOO_DEEP) from None
    except UnicodeError:
        raise invalid("this holds half of a surrogate pair; remove the \\u escape") from None
    read_message(_subject_of(kind, pool, target), data)
    message = msgspec.json.decode(data, type=kind)
    return Entry(message, target, file, document.line, is_undated, _unknown_fields(body, kind))


def _unknown_fields(body: dict[str, Any], kind: type[Message]) -> tuple[str, ...]:
    unknown = list(body.keys() - kind.__struct_fields__ - {"type"})
    if kind is CapacityReported:
        for group in body.get("node_groups", ()):
            unknown += [f"node_groups.{n}" for n in group.keys() - NodeGroup.__struct_fields__]
        for one in body.get("details", {}).values():
            unknown += [f"details.{n}" for n in one.keys() - WorkloadDetails.__struct_fields__]
            asked = one.get("request") or {}
            unknown += [
                f"details.request.{n}" for n in asked.keys() - ListedRequest.__struct_fields__
            ]
        for one in body.get("shared", {}).values():
            unknown += [f"shared.{n}" for n in one.keys() - SharedResource.__struct_fields__]
    return tuple(unknown)


def _with_example(error: Rejected, document: Document) -> str:
    field = re.split(r"\W", error.message, maxsplit=1)[0]
    if field in _SHAPES and _kind_of(document.value) in (CapacityReported, WorkloadRequested):
        return str(error).replace("see the wire reference", f"write it like {_SHAPES[field]}")
    return str(error)


def _with_idle_devices(value: object) -> object:
    """A device with nothing after it is idle. Dropped like any other null, it would not exist."""
    if not isinstance(value, dict) or not isinstance(stated := value.get("devices"), dict):
        return value
    devices = {
        resource: {name: 0 if share is None else share for name, share in shares.items()}
        for resource, shares in stated.items()
        if isinstance(shares, dict)
    }
    return value | {"devices": stated | devices}


def _kind_of(value: object) -> type[Message]:
    if not isinstance(value, dict):
        found = "a list" if isinstance(value, list) else quoted(str(value))
        raise invalid(f"a message is a map with a `type`, and this is {found}")
    name = value.get("type")
    if name is None:
        if "kind" in value and "apiVersion" in value:
            raise invalid("this is a Kubernetes object; `billet report` reads a CapacityReport")
        raise invalid("this message has no `type`; add one, such as `type: workload.requested`")
    if str(name) not in _KINDS:
        longer = [kind for kind in _KINDS if kind.startswith(f"{name}_")]
        close = longer or difflib.get_close_matches(str(name)[:80], _KINDS, n=1)
        fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(_KINDS)}"
        raise invalid(f"the `type` {quoted(name)} is unknown; {fix}")
    return _KINDS[name]


def _subject_of(kind: type[Message], pool: str, target: str | None) -> str:
    if target is not None:
        return subjects.report(pool, target)
    if issubclass(kind, messages.WorkloadMessage):
        return subjects.workload(pool)
    if issubclass(kind, messages.ConfigMessage):
        return subjects.config(pool)
    return subjects.provisioning(pool)
