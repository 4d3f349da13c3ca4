"""From bytes on a subject to a checked command, or to a rejection that names the fix."""

from msgspec import Struct
from msgspec.structs import replace

from billet import limits, subjects
from billet._traceparent import is_well_formed
from billet.errors import Rejected, invalid, too_large
from billet_scheduling.messages.commands import Command, queues_allowed_by, to_command
from billet_scheduling.messages.decoding import decode, workload_named_in
from billet_scheduling.model.target import Observation

__all__ = ["Command", "ParsedMessage", "parse_message", "pool_of", "read_message"]


class ParsedMessage(Struct, frozen=True, gc=False):
    """One message with its headers. If it is invalid, `command` is the rejection."""

    subject: str
    command: Command | Rejected
    workload: str | None = None
    """The ID that it names, if any."""
    ref: str | None = None
    traceparent: str | None = None
    only_in_queues: tuple[str, ...] = ()


def pool_of(subject: str) -> str:
    """The pool that answers a subject: `default`, if the subject names no valid one."""
    tokens = subject.split(".", 4)
    name = tokens[3] if len(tokens) > 3 else ""
    return name if subjects.is_pool_name(name) else subjects.DEFAULT_POOL


def read_message(subject: str, data: bytes) -> Command:
    """Check one message as far as can be done without the pool. Raises `Rejected`."""
    message, target = decode(subject, data)
    queues_allowed_by(message)
    return to_command(message, target)


def parse_message(
    subject: str,
    data: bytes,
    ref: str | None = None,
    traceparent: str | None = None,
    sent_ns: int = 0,
) -> ParsedMessage:
    """Check a message and its headers. It never raises: a rejection is part of the result."""
    ref = ref or None
    if traceparent and not is_well_formed(traceparent):
        traceparent = None
    try:
        if ref and len(ref) > limits.REF_LENGTH:
            raise too_large(f"{subjects.REF_HEADER}: use up to {limits.REF_LENGTH} characters")
        if ref and not ref.isprintable():
            raise invalid(f"{subjects.REF_HEADER}: use printable text")
        message, target = decode(subject, data)
        command, queues = to_command(message, target), queues_allowed_by(message)
    except Rejected as rejection:
        # A new exception has no traceback, which would keep the message's bytes in memory.
        refusal = Rejected(rejection.reason, rejection.message)
        return ParsedMessage(subject, refusal, workload_named_in(data), ref, traceparent)
    if isinstance(command, Observation):
        command = replace(command, sent_ns=sent_ns)
    workload = getattr(message, "workload", None)
    return ParsedMessage(subject, command, workload, ref, traceparent, queues)
