"""Plays a release's `story.yaml` over the wire. Its steps are described in README.md."""

import asyncio
import contextlib
import json
import uuid
from pathlib import Path

import msgspec
import nats
import yaml

from billet.messages import PoolRemoved
from billet_ledger.cache import PoolCache
from billet_ledger.database import Database
from billet_ledger.outbox import CLAIM_US
from billet_ledger.transaction import locked
from billet_scheduling.actions.set_aside import Failure
from billet_scheduling.agenda import Agenda
from billet_scheduling.intents import pool_removal
from billet_scheduling.round import run_round
from tests.releases.clock import DatabaseClock
from tests.support.scenario import PATIENCE_S, WORKLOAD, Scenario, Unmet
from tests.support.wire import Pool

EVENTS_STREAM = "BILLET_EVENTS"


def load_story(folder: Path):
    """Each pool's part of the story, by the pool's name."""
    return yaml.safe_load((folder / "story.yaml").read_bytes())


@contextlib.asynccontextmanager
async def connected(nats_url):
    bus = await nats.connect(nats_url)
    try:
        yield bus
    finally:
        await bus.close()


async def ask(bus, pool, query, request):
    reply = await bus.request(f"billet.v1.query.{pool}.{query}", json.dumps(request).encode(), 30)
    return json.loads(reply.data)


class NamedPool(Pool):
    def __init__(self, connection, name):
        super().__init__(connection)
        self.name = name
        self.headers = {}

    async def follow(self):
        """Hear its events, beginning with the states that the `workloads` query gives."""
        self.states = await self.stored_states()
        self.events = {state["seq"]: state for state in self.states.values()}
        subject = self.subject("event.{pool}.>")
        await self.stream.subscribe(subject, cb=self.on_message, ordered_consumer=True)

    async def send(self, template, body):
        headers = self.headers | {"Billet-Ref": uuid.uuid4().hex}
        await self.stream.publish(
            self.subject(template), json.dumps(body).encode(), headers=headers
        )
        return headers["Billet-Ref"]


class Story(Scenario):
    """A scenario in which time passes only as the steps say: a second for each, and `wait`."""

    def __init__(self, pool: NamedPool, database, database_url):
        super().__init__(pool)
        self._database, self._database_url = database, database_url
        self._clock = DatabaseClock(database)

    async def play(self, steps):
        await self.pool.follow()
        for step in [*steps, {"agree": None}]:
            ((verb, argument),) = step.items()
            await self._clock.advance(1)
            try:
                await self.step(verb, argument)
            except (Unmet, TimeoutError) as error:
                raise Unmet(f"pool {self.pool.name}, {step}: {error}") from None
            if rejected := [e for e in self.pool.answers.values() if e["type"] == "input.rejected"]:
                raise Unmet(f"pool {self.pool.name}, {step}: {rejected[0]['message']}")

    async def check(self, faults):
        if not await self.pool.until(lambda: not faults(), PATIENCE_S):
            raise Unmet("; ".join(faults()))

    async def do_wait(self, seconds):
        await self._clock.advance(seconds)

    async def do_report(self, report):
        now = await self._clock.advance(1)
        await super().do_report(report | {"observed_at": now.isoformat()})

    async def do_headers(self, headers):
        self.pool.headers = headers

    async def do_stored(self, condition):
        async with asyncio.timeout(PATIENCE_S):
            while not await self._database.fetchval(f"SELECT {condition}"):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def do_unpublished(self, request):
        config = (await self.pool.stream.stream_info(EVENTS_STREAM)).config
        await self.pool.stream.update_stream(config, max_msg_size=1)
        await self.pool.send(WORKLOAD, {"type": "workload.requested"} | request)

    async def do_set_aside(self, workload):
        failure = Failure("allocate", "raised KeyError", workload)
        await self._apply(lambda agenda: run_round(agenda, [], [failure]))

    async def do_begin_removal(self, _):
        forced = PoolRemoved(force=True)
        await self._apply(lambda agenda: pool_removal.begin(agenda.pool, forced, None, 0, None))

    async def _apply(self, rule):
        """Store what only a bug or a crash would leave, and let the services publish its events."""
        async with Database(self._database_url) as database:
            cache = PoolCache(database, self.pool.name, Agenda)
            async with (
                cache.reserved(),
                locked(database, self.pool.name) as transaction,
                cache.changing(transaction) as agenda,
            ):
                rule(agenda)
                changes = agenda.pool.changes
                events = [(e.seq, e.type, None, msgspec.json.encode(e)) for e in changes.events]
                await transaction.commit(agenda.pool, events, next_round_at=changes.round_at)
        await self._clock.advance(CLAIM_US / 1e6 + 1)
        await self.do_stored("NOT EXISTS (SELECT FROM outbox)")
