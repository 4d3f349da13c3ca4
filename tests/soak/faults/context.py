"""What every fault works with."""

import asyncio
import contextlib
import time
from collections import defaultdict

from tests.soak.client import NoReply


class Missed(Exception):
    """The fault could not strike just now."""


async def until(condition, timeout_s):
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return condition()


class Context:
    def __init__(self, rig, client, dice, longest_s):
        self.rig = rig
        self.client = client
        self.dice = dice
        self.busy = set()
        self.neighbour_waits_s = defaultdict(list)
        self._longest_s = longest_s

    @contextlib.contextmanager
    def claim(self, *parts):
        """Keep other faults off these parts of the rig."""
        if not parts or self.busy.intersection(parts):
            raise Missed
        self.busy.update(parts)
        try:
            yield
        finally:
            self.busy.difference_update(parts)

    async def last(self, at_most_s=float("inf")):
        await asyncio.sleep(self.dice.uniform(0.1, 1) * min(at_most_s, self._longest_s))

    def some_replicas(self):
        """At least one, and not all."""
        replicas = self.rig.replicas
        return self.dice.sample(replicas, self.dice.randint(1, len(replicas) - 1))

    async def jetstream(self, endpoint, body=b""):
        try:
            return await self.client.jetstream(endpoint, body)
        except NoReply:
            raise Missed from None
