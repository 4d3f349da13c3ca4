"""Runs a user's shell command for an event, and reads its exit as an outcome."""

import asyncio
import contextlib
import os
import re
import signal
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from typing import IO

import msgspec

import billet
from billet._transport.sender import trace_headers
from billet.provisioner import OutcomeUnknown

DID_NOTHING = 75
"""EX_TEMPFAIL. Common tools do not exit with it, so a script does not pass it on by accident."""

_GRACE_S = 5.0
_TAIL_BYTES = 4096
_PER_WORKLOAD = ("BILLET_RESOURCE_", "BILLET_AMOUNT_", "BILLET_METADATA_")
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

Instruction = billet.WorkloadPlaced | billet.WorkloadEvicting


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `code` is None after a timeout, and negative after a signal."""

    code: int | None
    errors: str

    def check(self) -> None:
        """Raise unless the command did its work."""
        if self.code == DID_NOTHING:
            raise billet.Declined(self.errors)
        if self.code != 0:
            raise OutcomeUnknown(f"the command {self}")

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
    if isinstance(event, billet.WorkloadPlaced):
        for name, quantity in event.resources.items():
            amount = Decimal(billet.parse_quantity(quantity)) / 1000
            variables[f"BILLET_RESOURCE_{_suffix(name)}"] = quantity
            variables[f"BILLET_AMOUNT_{_suffix(name)}"] = f"{amount:f}"
        for name, text in event.metadata.items():
            variables[f"BILLET_METADATA_{_suffix(name)}"] = text
    return variables


def _suffix(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name).upper()


async def run_command(
    command: str, event: Instruction, *, timeout_s: float | None, output: IO[str]
) -> CommandResult:
    """Run `command` in `sh`. The event reaches it only as data: on stdin, and in variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_PER_WORKLOAD)}
    trace = {name.upper(): value for name, value in trace_headers().items()}
    # Use files and not pipes, because a daemon left running would hold a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        given.write(msgspec.json.encode(event) + b"\n")
        given.seek(0)
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=given,
            stdout=output,
            stderr=errors,
            env=inherited | variables_of(event) | trace,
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
    return CommandResult(code, tail.decode(errors="replace").strip())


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
