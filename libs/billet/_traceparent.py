"""The W3C `traceparent` header. OpenTelemetry's parser is too slow to run for every event."""

import re

from msgspec import Struct

SAMPLED, NOT_SAMPLED = "01", "00"

is_well_formed = re.compile("[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}").fullmatch


class Traceparent(Struct, frozen=True, gc=False):
    trace_id: str
    span_id: str
    flags: str = SAMPLED
    version: str = "00"

    @property
    def is_sampled(self) -> bool:
        return bool(int(self.flags, 16) & 1)

    def __str__(self) -> str:
        return f"{self.version}-{self.trace_id}-{self.span_id}-{self.flags}"


def parse_traceparent(header: str | None) -> Traceparent | None:
    """Read a well-formed header. Returns None for one that the W3C says to ignore."""
    if not header:
        return None
    version, trace_id, span_id, flags = header.split("-")
    if version == "ff" or trace_id == "0" * 32 or span_id == "0" * 16:
        return None
    return Traceparent(trace_id, span_id, flags, version)
