"""Runs a user's shell command for an event, and reads its exit as an outcome."""

import asyncio
import contextlib
import os
import re
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO

import msgspec

import billet
from billet import limits
from billet._transport.sender import trace_headers
from billet.errors import invalid, quoted
from billet.provisioner import OutcomeUnknown
from billet.quantities import Quantity

DID_NOTHING = 75
"""EX_TEMPFAIL. Common tools do not exit with it, so a script does not pass it on by accident."""

_GRACE_S = 5.0
_TAIL_BYTES = 4096
_PER_WORKLOAD = (
    *("BILLET_RESOURCE_", "BILLET_AMOUNT_", "BILLET_METADATA_"),
    *("BILLET_DEVICES_", "BILLET_MODEL_", "BILLET_PODS_", "BILLET_SCALE_UP_"),
)
_DEVICES_FILE = "BILLET_ACTUAL_DEVICES_FILE"
_FIELDS = (
    "pool",
    "workload",
    "attempt",
    "target",
    "shard",
    "needs_scale_up",
    "previous_target",
    "reason",
    "for_workload",
    "to",
    "to_shard",
)

Instruction = billet.WorkloadPlaced | billet.WorkloadEvicting | billet.WorkloadResizing


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `code` is None after a timeout, and negative after a signal."""

    code: int | None
    errors: str
    devices_text: str = ""
    """What it wrote to say which devices the workload really got."""

    def check(self) -> None:
        """Raise unless the command did its work."""
        if self.code == DID_NOTHING:
            raise billet.Declined(self.errors)
        if self.code != 0:
            raise OutcomeUnknown(f"the command {self}")

    def devices(self) -> dict[str, list[str]]:
        """Read lines such as `gpu=2,3`. Raises `Rejected` for any other line."""
        found: dict[str, list[str]] = {}
        for line in filter(str.strip, self.devices_text.splitlines()):
            resource, _, listed = line.partition("=")
            resource, names = resource.strip(), [name.strip() for name in listed.split(",")]
            if not (resource and all(names)):
                raise invalid(f"${_DEVICES_FILE} has {quoted(line)}; write lines like gpu=2,3")
            found[resource] = list(dict.fromkeys([*found.get(resource, ()), *names]))
        for resource, names in found.items():
            is_valid = all(
                n.isprintable() and len(n) <= limits.NAME_LENGTH for n in (resource, *names)
            )
            if not is_valid or len(names) > limits.DEVICES or len(found) > limits.ITEMS:
                raise invalid(
                    f"${_DEVICES_FILE} has too many names for {quoted(resource)}, or odd ones"
                )
        return found

    def __str__(self) -> str:
        if self.code is None:
            return "timed out"
        return f"was ended by signal {-self.code}" if self.code < 0 else f"exited with {self.code}"


def variables_of(event: Instruction) -> dict[str, str]:
    """The event as environment variables. A field that it lacks is set, and empty."""
    variables = {"BILLET_TYPE": event.type}
    for name in _FIELDS:
        value = getattr(event, name, None)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        variables[f"BILLET_{name.upper()}"] = "" if value is None else text
    for name, text in event.metadata.items():
        variables[f"BILLET_METADATA_{_suffix(name)}"] = text
    variables |= _size_variables("BILLET", event.resources)
    if not isinstance(event, billet.WorkloadResizing):
        for resource in event.devices:
            variables[f"BILLET_DEVICES_{_suffix(resource)}"] = ",".join(event.devices[resource])
        for resource in event.models:
            variables[f"BILLET_MODEL_{_suffix(resource)}"] = event.models[resource]
    if not isinstance(event, billet.WorkloadPlaced):
        return variables | {"BILLET_PODS": "", "BILLET_SCALE_UP": ""}
    return variables | _pod_variables(event.pods) | _scale_up_variables(event.scale_up)


def _size_variables(prefix: str, resources: Mapping[str, Quantity]) -> dict[str, str]:
    variables = {}
    for name, quantity in resources.items():
        amount = Decimal(billet.parse_quantity(quantity)) / 1000
        variables[f"{prefix}_RESOURCE_{_suffix(name)}"] = str(quantity)
        variables[f"{prefix}_AMOUNT_{_suffix(name)}"] = f"{amount:f}"
    return variables


def _pod_variables(pods: Sequence[billet.PodSet]) -> dict[str, str]:
    variables = {"BILLET_PODS": str(sum(one.count for one in pods) or "")}
    for position, one in enumerate(pods):
        prefix = f"BILLET_PODS_{position}"
        variables[f"{prefix}_COUNT"] = str(one.count)
        variables[f"{prefix}_TOLERATIONS"] = ",".join(one.tolerations)
        variables |= _size_variables(prefix, one.resources)
        for label, values in one.selector.items():
            text = values if isinstance(values, str) else ",".join(values)
            variables[f"{prefix}_SELECTOR_{_suffix(label)}"] = text
    return variables


def _scale_up_variables(scale_up: Mapping[str, int]) -> dict[str, str]:
    # A variable's name loses a group's exact name, which a script needs in order to resize it.
    lines = "\n".join(f"{scale_up[group]} {group}" for group in scale_up)
    by_group = {f"BILLET_SCALE_UP_{_suffix(group)}": str(scale_up[group]) for group in scale_up}
    return {"BILLET_SCALE_UP": lines} | by_group


def _suffix(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name).upper()


async def run_command(
    command: str, event: Instruction, *, timeout_s: float | None, output: IO[str]
) -> CommandResult:
    """Run `command` in `sh`. The event reaches it only as data: on stdin, and in variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_PER_WORKLOAD)}
    trace = {name.upper(): value for name, value in trace_headers().items()}
    # Use files and not pipes, because a daemon left running would hold a pipe open.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as errors,
        tempfile.TemporaryDirectory(prefix="billet-", ignore_cleanup_errors=True) as folder,
    ):
        devices_file = Path(folder, "devices")
        given.write(msgspec.json.encode(event) + b"\n")
        given.seek(0)
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=given,
            stdout=output,
            stderr=errors,
            env=inherited | variables_of(event) | trace | {_DEVICES_FILE: str(devices_file)},
            start_new_session=True,
        )
        code = None
        try:
            with contextlib.suppress(TimeoutError):
                code = await asyncio.wait_for(process.wait(), timeout_s)
        finally:
            if code is None:
                await _end(process)
        size = os.fstat(errors.fileno()).st_size
        tail = os.pread(errors.fileno(), _TAIL_BYTES, max(0, size - _TAIL_BYTES))
        return CommandResult(code, tail.decode(errors="replace").strip(), _text_of(devices_file))


def _text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(limits.MESSAGE_BYTES)
    except FileNotFoundError:
        return ""


async def _end(process: asyncio.subprocess.Process) -> None:
    """End the command's process group: with SIGTERM, and after a grace period with SIGKILL."""
    try:
        with contextlib.suppress(TimeoutError, ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            async with asyncio.timeout(_GRACE_S):
                await process.wait()
                while True:
                    os.killpg(process.pid, 0)
                    await asyncio.sleep(0.1)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
