"""The queries that give estimated starts. Those are bounded, and no other query waits for them."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

import msgspec

from billet_scheduling.messages.recall import Recall
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.estimated_starts import (
    Estimated,
    bare_records,
    given_up_on,
    keys_to_estimate,
    with_estimates,
)
from billet_services.query.snapshots import Snapshot, Snapshots

_log = logging.getLogger(__name__)

_EACH_PART_S = 2.0
_IN_ALL_S = 10.0
"""For a whole query, with its wait for the pool's other estimates."""


async def answer(
    snapshots: Snapshots, pool: str, reader: Callable[[Snapshot], Estimated], recall: Recall
) -> bytes:
    def read(snapshot: Snapshot) -> tuple[Estimated, Pool | None]:
        reply = reader(snapshot)
        return reply, bare_records(snapshot.pool) if keys_to_estimate(reply) else None

    reply, records = await snapshots.read(pool, read, recall)
    if records:
        timer = partial(_timer, time.monotonic() + _IN_ALL_S)
        try:
            async with asyncio.timeout(_IN_ALL_S):
                reply = await snapshots.estimate(
                    pool, partial(with_estimates, reply, records, timer)
                )
        except TimeoutError:
            reply = given_up_on(reply, "too_far")
        except Exception:
            # A rule that fails in placement fails here too, and `explain` is then needed most.
            _log.exception("an estimate failed", extra={"pool": pool})
            reply = given_up_on(reply, "failed")
    return msgspec.json.encode(reply)


def _timer(given_up_at: float) -> Callable[[], bool]:
    """The time limit of one part. It ends well before the query's, so that its results are kept."""
    now = time.monotonic()
    ends_at = now + min(_EACH_PART_S, (given_up_at - now) / 2)

    def is_up() -> bool:
        time.sleep(0)  # Any other thread that has work gets the interpreter now.
        return time.monotonic() > ends_at

    return is_up
