"""Messages from a pull consumer, fetched ahead into a bounded buffer.

One pull is open at all times, so a message comes as soon as it is stored, and a batch is whatever
arrived while the last one was being written. nats-py's `fetch` costs four times the CPU.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

import msgspec
from msgspec import Struct

from billet import subjects
from billet._transport.jetstream import API_PREFIX
from billet._transport.nats_client import RawConnection, frame, read_headers
from billet.connection import Connection
from billet.errors import Unavailable, invalid
from billet_ledger.transaction import Position
from billet_runtime.bus.streams import LARGEST_MESSAGE_BYTES
from billet_scheduling.messages import ParsedMessage, parse_message

BATCH_MESSAGES = 500
BATCH_BYTES = 2 * LARGEST_MESSAGE_BYTES
CANNOT_HANDLE = "Billet could not handle this message; its log has the cause, for a bug report"

_BYTES_PER_ENTRY = 64
"""Once parsed, a list of short IDs takes far more memory and work than its size suggests."""
_LATE_S = 1.0
# NATS also uses 409 for a deleted consumer, so only its words tell that a pull ended normally.
_NORMAL_ENDS = ("408", "409 Message Size Exceeds MaxBytes", "409 Batch Completed")
_REF_HEADER = subjects.REF_HEADER.lower()

_log = logging.getLogger(__name__)


class ConsumerUnreliable(Unavailable):
    """The consumer may be gone, or may have lost a message on the way here."""


class Delivery(Struct, frozen=True, gc=False):
    message: ParsedMessage
    position: Position
    size_bytes: int
    """An estimate of its size in memory."""
    ack_subject: str


def parse_raw_message(
    subject: str, header_block: bytes, data: bytes, sent_ns: int = 0
) -> ParsedMessage:
    """A message that cannot be read holds its rejection, so this never raises."""
    headers = read_headers(header_block) if header_block else {}
    ref = headers.get(_REF_HEADER)
    try:
        return parse_message(subject, data, ref, headers.get(subjects.TRACE_HEADER), sent_ns)
    except Exception:
        _log.exception("a message cannot be read, and is rejected", extra={"subject": subject})
        return ParsedMessage(subject, invalid(CANNOT_HANDLE), ref=ref)


def take_batch(waiting: deque[Delivery], most: int = BATCH_MESSAGES) -> list[Delivery]:
    """Remove and return the first of these, as many as one transaction may take."""
    batch: list[Delivery] = []
    size_bytes = 0
    while waiting and len(batch) < most and size_bytes < BATCH_BYTES:
        batch.append(waiting.popleft())
        size_bytes += batch[-1].size_bytes
    return batch


def acknowledge(bus: Connection, deliveries: Sequence[Delivery]) -> None:
    """Acknowledge in order. Billet never sends a NAK, after which NATS 2.9 can hide a message."""
    if deliveries:
        RawConnection.of(bus).send(*(frame(delivery.ack_subject) for delivery in deliveries))


class PullConsumer:
    """With `in_order`, which needs a new consumer with no other reader, a gap is an error."""

    def __init__(
        self,
        bus: Connection,
        stream: str,
        consumer: str,
        *,
        pull_for_s: float,
        in_order: bool,
        wakeup: asyncio.Event | None = None,
    ) -> None:
        self._bus = bus
        self._next_subject = f"{API_PREFIX}CONSUMER.MSG.NEXT.{stream}.{consumer}"
        self._wakeup = wakeup or asyncio.Event()
        self._pull_for_s = pull_for_s
        self._in_order = in_order
        self._request = msgspec.json.encode(
            {"batch": BATCH_MESSAGES, "max_bytes": BATCH_BYTES, "expires": int(pull_for_s * 1e9)}
        )
        self._inbox = bus.new_inbox()
        self._reconnects = bus.reconnects
        self._unreliable_because: str | None = None
        self._waiting: deque[Delivery] = deque()
        self._delivered = 0
        self._pulls = 0
        self._expected = 0
        """How many more messages the open pull may bring."""
        self._pull_ends_at = 0.0

    def open(self) -> AbstractAsyncContextManager[None]:
        return RawConnection.of(self._bus).listening(f"{self._inbox}.*", self._receive)

    def mark_unreliable(self, cause: str) -> None:
        self._unreliable_because = self._unreliable_because or cause
        self._wakeup.set()

    def take(self) -> list[Delivery]:
        """Return the next batch at once, even if it is empty. Raises `ConsumerUnreliable`."""
        if self._bus.reconnects != self._reconnects:
            self.mark_unreliable("the connection to NATS was lost for a while")
        if self._expected and time.monotonic() > self._pull_ends_at:
            self._expected = 0
            if not self._in_order:
                self.mark_unreliable("a pull was never answered")
        # If order does not matter, buffered messages are still good, and redelivery would be slow.
        if self._unreliable_because and (self._in_order or not self._waiting):
            raise ConsumerUnreliable(self._unreliable_because)
        batch = take_batch(self._waiting)
        if not self._unreliable_because:
            self._pull()
        return batch

    async def wait(self, timeout_s: float) -> None:
        """Wait until `take` is worth calling again, `wakeup` is set, or the time is up."""
        timeout_s = min(timeout_s, self._pull_ends_at - time.monotonic() + 0.01)
        alarm = asyncio.get_running_loop().call_later(timeout_s, self._wakeup.set)
        try:
            await self._wakeup.wait()
        finally:
            alarm.cancel()
        self._wakeup.clear()

    def _pull(self) -> None:
        if self._expected or len(self._waiting) >= BATCH_MESSAGES:
            return
        if sum(delivery.size_bytes for delivery in self._waiting) >= BATCH_BYTES:
            return
        self._pulls += 1
        self._expected = BATCH_MESSAGES
        self._pull_ends_at = time.monotonic() + self._pull_for_s + _LATE_S
        pull = frame(self._next_subject, self._request, f"{self._inbox}.{self._pulls}")
        RawConnection.of(self._bus).send(pull)

    def _receive(self, subject: str, reply: str, header_block: bytes, data: bytes) -> None:
        self._wakeup.set()
        # $JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.delivered.time.pending[.…]
        tokens = reply.split(".")
        numbers = tokens[4:8] if len(tokens) == 9 else tokens[6:10]
        if len(numbers) < 4 or not "".join(numbers).isdecimal() or "" in numbers:
            # It is a status from NATS. Its headers cannot show that, as a sender can forge them.
            if subject == f"{self._inbox}.{self._pulls}":
                self._pull_ended(header_block.partition(b"\r\n")[0].decode(errors="replace"))
            return
        deliveries, sequence, delivered, time_ns = map(int, numbers)
        self._delivered += 1
        if self._in_order and (delivered != self._delivered or deliveries != 1):
            self.mark_unreliable("a message was lost on its way")
        message = parse_raw_message(subject, header_block, data, time_ns)
        size_bytes = len(data) + _BYTES_PER_ENTRY * data.count(b",")
        self._waiting.append(Delivery(message, Position(sequence, time_ns), size_bytes, reply))
        self._expected = max(0, self._expected - 1)

    def _pull_ended(self, status_line: str) -> None:
        self._expected = 0
        status = status_line.partition(" ")[2]
        if not status.startswith(_NORMAL_ENDS):
            self.mark_unreliable(f"NATS ended a pull with {status}")
