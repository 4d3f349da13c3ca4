"""A soak: storms of faults under load, each followed by a calm in which all must come to rest."""

import asyncio
import contextlib
import random
import statistics
import time
from collections import Counter

from tests.soak import checker
from tests.soak.client import Client, NoReply
from tests.soak.faults import NEIGHBOUR, NOISY, STREAMS, Faults, Missed
from tests.soak.world import World

CRASHED = "no process ends by itself, or logs a traceback"
STALLED = "one pool's trouble does not stall another"
UNBOUNDED = "tables and streams stay bounded"

PATIENCE_S = 120
AWAY_S = 130
"""Longer than JetStream remembers a message's ID, or keeps a consumer that nobody reads."""

_STORM_S = 150
_AT_ONCE = 3
_SLOWEST_NEIGHBOUR_S = 10
_MOST_ROWS = 1000
"""In any table at rest. The clients use under 400 IDs, however long they run."""


class Soak:
    def __init__(self, rig, client, seed, pools, *, longest_fault_s=10.0, say=print):
        self.struck = Counter()
        self.violations = []
        """Each is a pool or a process, the promise that it broke, and the evidence."""
        self.rests_s = []
        self.worlds = {name: World(client, name, seed) for name in pools}
        self.audits = {name: checker.Audit(w.record, w.size_of) for name, w in self.worlds.items()}
        self.audits |= {name: checker.Audit(client.record(name)) for name in (NOISY, NEIGHBOUR)}
        self.faults = Faults(rig, client, random.Random(f"{seed} faults"), longest_fault_s)
        self.rig = rig
        self.client = client
        self._dice = random.Random(seed)
        self._deck = []
        self._began = time.monotonic()
        self._say = say

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, rig, seed, pools=("red", "green", "blue"), **options):
        async with Client(rig.nats_urls) as client, asyncio.TaskGroup() as tasks:
            soak = cls(rig, client, seed, pools, **options)
            lives = [tasks.create_task(world.live()) for world in soak.worlds.values()]
            yield soak
            for life in lives:
                life.cancel()

    def say(self, text):
        self._say(f"{time.monotonic() - self._began:7.1f}  {text}")

    async def run(self, minutes):
        """It ends at the first calm with a violation. From 15 minutes, each server is also away."""
        ends_at = self._began + minutes * 60
        absences = {"postgres-away": self.faults.postgres_down, "nats-away": self.faults.nats_down}
        absences = absences if minutes >= 15 else {}
        while (left_s := ends_at - time.monotonic()) > 0 and not self.violations:
            with self.stormy():
                if absences and len(self.rests_s) % 3 == 2:
                    name, go_down = absences.popitem()
                    await self.strike(name, go_down, "kill", AWAY_S)
                else:
                    await self.storm(min(left_s, _STORM_S))
            await self.come_to_rest()
            if not self.violations:
                await self.disturb_one_pool()

    @contextlib.contextmanager
    def stormy(self):
        for world in self.worlds.values():
            world.is_stormy = True
        yield
        for world in self.worlds.values():
            world.is_stormy = False

    async def storm(self, for_s):
        """Deal faults from a shuffled deck, so that every kind has its turn."""
        ends_at, kinds = time.monotonic() + for_s, self.faults.overlapping()
        room = asyncio.Semaphore(_AT_ONCE)

        async def play(name):
            if not await self.strike(name, kinds[name]):
                self._deck.insert(self._dice.randint(0, len(self._deck)), name)
            room.release()

        async with asyncio.TaskGroup() as tasks:
            while time.monotonic() < ends_at:
                await asyncio.sleep(self._dice.uniform(1, 5))
                await room.acquire()
                if len(self._deck) < _AT_ONCE:
                    self._deck[:0] = self._dice.sample(list(kinds), len(kinds))
                tasks.create_task(play(self._deck.pop()))

    async def strike_each(self, names):
        kinds = self.faults.overlapping()
        async with asyncio.timeout(2 * PATIENCE_S):
            for name in names:
                while not await self.strike(name, kinds[name]):  # noqa: ASYNC110
                    await asyncio.sleep(0.5)

    async def strike(self, name, fault, *arguments):
        """Only a fault that did strike is counted."""
        began = time.monotonic()
        try:
            await fault(*arguments)
        except Missed:
            return False
        self.struck[name] += 1
        self.say(f"{name}, begun {time.monotonic() - began:.1f} s ago, is over")
        return True

    async def disturb_one_pool(self):
        for name, fault in self.faults.alone().items():
            await self.strike(name, fault)
            if (slowest_s := max(self.faults.neighbour_waits_s[name])) > _SLOWEST_NEIGHBOUR_S:
                self.violations.append((NEIGHBOUR, STALLED, f"{slowest_s:.1f} s in a {name}"))
        await self.come_to_rest(is_timed=False)

    async def come_to_rest(self, patience_s=PATIENCE_S, *, is_timed=True):
        """Wait until nothing is amiss, then judge the history."""
        began = time.monotonic()
        while (amiss := await self.amiss()) and time.monotonic() < began + patience_s:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self.violations += amiss
        for name, audit in self.audits.items():
            audit.advance()
            self.violations += [(name, *violation) for violation in audit.violations]
            audit.violations.clear()
        for child in [*self.rig.replicas, *self.rig.nodes.values(), self.rig.postgres]:
            if not child.running or "Traceback" in child.log():
                self.violations.append((child.name, CRASHED, f"see {child.log_file}"))
        if is_timed and not self.violations:
            self.rests_s.append(time.monotonic() - began)
            self.say(f"at rest after {self.rests_s[-1]:.1f} s: {await self._measure()}")

    async def amiss(self, pools=None):
        found = []
        try:
            for name in pools or self.audits:
                stored = await self.client.stored_states(name)
                unrest = checker.unrest(self.worlds[name], stored) if name in self.worlds else ()
                unheard = checker.unheard(self.client.record(name), stored)
                found += [(name, *violation) for violation in (*unheard, *unrest)]
            for stream in STREAMS[:2] if not found else ():
                state = (await self.client.jetstream(f"STREAM.INFO.{stream}"))["state"]
                if state["messages"]:
                    found.append((stream, UNBOUNDED, f"it is not empty: {state}"))
        except NoReply as error:
            found.append(("query", checker.DISAGREEMENT, f"no reply: {error}"))
        for replica in self.rig.replicas if not found else ():
            if replica.running and not await asyncio.to_thread(replica.is_ready):
                found.append((replica.name, CRASHED, "it is not ready"))
        return found

    async def _measure(self):
        tables = await asyncio.to_thread(self.rig.tables)
        for name, (_, rows) in tables.items():
            if rows > _MOST_ROWS:
                self.violations.append((name, UNBOUNDED, f"it has {rows} rows"))
        figures = [
            f"{sum(rows for _, rows in tables.values())} rows",
            f"tables {sum(size for size, _ in tables.values()) / 2**20:.1f} MiB",
            f"largest replica {max(r.memory_bytes() for r in self.rig.replicas) / 2**20:.0f} MiB",
        ]
        with contextlib.suppress(NoReply):
            account = await self.client.jetstream("INFO")
            streams = (await self.client.jetstream("STREAM.LIST"))["streams"]
            figures += [
                f"streams {sum(stream['state']['bytes'] for stream in streams) / 2**20:.1f} MiB",
                f"{account['consumers']} consumers",
            ]
        return ", ".join(figures)

    def summary(self):
        records = self.client.records.values()
        events = Counter(event["type"] for record in records for event in record.events.values())
        checked = sum((audit.checked for audit in self.audits.values()), Counter())
        lines = [
            f"{(time.monotonic() - self._began) / 60:.1f} minutes",
            f"{self.struck.total()} faults: {_listed(self.struck)}",
            f"{sum(len(record.sent_messages) for record in records)} messages",
            f"{events.total()} events: {_listed(events)}",
            f"checked: {_listed(checked)}",
        ]
        timed = {f"a neighbour's answer, {k}": v for k, v in self.faults.neighbour_waits_s.items()}
        for name, times in {"coming to rest": self.rests_s, **timed}.items():
            if times:
                median = statistics.median(times)
                lines.append(
                    f"{name}: median {median:.3f} s, most {max(times):.3f} s, of {len(times)}"
                )
        lines += [
            f"VIOLATED in {at}: {promise}: {why}" for at, promise, why in self.violations[:40]
        ]
        return "\n".join([*lines, f"{len(self.violations)} violations"])


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
