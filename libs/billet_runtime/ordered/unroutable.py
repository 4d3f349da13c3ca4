"""Answering messages on subjects that no pool's consumer reads, such as one with a bad pool name.

They are read and deleted one by one. A consumer cannot be used, because a subject may hold `*` or
`>`, which as a filter would match the messages of every pool.
"""

import base64
from datetime import datetime
from typing import Any

from billet._transport.jetstream import call_if_found
from billet_ledger.transaction import Position
from billet_runtime.bus.pull_consumer import Delivery, parse_raw_message
from billet_runtime.ordered.consumers import pool_reading
from billet_runtime.writer import Batch, Writer
from billet_scheduling.messages import pool_of

_AT_A_TIME = 100


async def answer_unroutable(writer: Writer, stream: str, subject: str) -> None:
    bus = writer.process.bus
    # Bytes that are not UTF-8 come back from JetStream changed, and can only be matched loosely.
    pattern = ".".join("*" if "\ufffd" in token else token for token in subject.split("."))
    sequence = 0
    for _ in range(_AT_A_TIME):
        request = {"seq": sequence + 1, "next_by_subj": pattern}
        if not (found := await call_if_found(bus, f"STREAM.MSG.GET.{stream}", request)):
            return
        message = found["message"]
        sequence = message["seq"]
        if pool_reading(stream, message["subject"]) is None:
            batch = Batch(pool_of(message["subject"]), [_as_delivery(message)])
            await writer.apply(writer.apply_facts, batch)  # It was parsed as a rejection.
            request = {"seq": sequence, "no_erase": True}
            await call_if_found(bus, f"STREAM.MSG.DELETE.{stream}", request)


def _as_delivery(message: dict[str, Any]) -> Delivery:
    data = base64.b64decode(message.get("data", ""))
    stored_ns = int(datetime.fromisoformat(message["time"]).timestamp() * 1e9)
    parsed = parse_raw_message(message["subject"], base64.b64decode(message.get("hdrs", "")), data)
    return Delivery(parsed, Position(message["seq"], stored_ns), len(data), ack_subject="")
