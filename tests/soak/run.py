"""A soak: storms of faults under load, each followed by a calm in which all must come to rest."""

import asyncio
import contextlib
import random
import statistics
import time
from collections import Counter

from tests.soak import checker, faults
from tests.soak.api_client import ApiClient
from tests.soak.checks import coverage, promises
from tests.soak.client import Client, NoReply
from tests.soak.faults.context import Context, Missed
from tests.soak.faults.pools import NEIGHBOUR, NOISY
from tests.soak.faults.streams import STREAMS
from tests.soak.loads import LOADS
from tests.soak.rig import CRASHED
from tests.soak.world import World

STALLED = "one pool's trouble does not stall another"
UNBOUNDED = "tables and streams stay bounded"
UNDEALT = "a long run deals every fault"

PATIENCE_S = 120
LONG_RUN_MINUTES = 15

_STORM_S = 150
_AT_ONCE = 3
_TELL_EVERY_S = 30
_SLOWEST_NEIGHBOUR_S = 10
_MOST_ROWS = 1000
"""In any table at rest. The clients use under 400 IDs, however long they run."""


class Soak:
    def __init__(self, rig, client, api, seed, pools, *, longest_fault_s=10.0, say=print):
        """By default a fault may outlast the 6 s after which a silent replica is replaced."""
        self.struck = Counter()
        self.violations = []
        """Each is a pool or a process, the promise that it broke, and the evidence."""
        self.rests_s = []
        self.worlds = {name: World(client, name, seed, load, api) for name, load in pools.items()}
        self.audits = {name: checker.Audit(w.record, w) for name, w in self.worlds.items()}
        self.audits |= {name: checker.Audit(client.record(name)) for name in (NOISY, NEIGHBOUR)}
        self.context = Context(rig, client, random.Random(f"{seed} faults"), longest_fault_s)
        self.rig = rig
        self.client = client
        self._dice = random.Random(seed)
        self._deck = []
        self._began = time.monotonic()
        self._say = say

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, rig, seed, pools=LOADS, **options):
        """`pools` has the load of each, by its name."""
        async with (
            Client(rig.nats_urls) as client,
            ApiClient(client, rig.api_url) as api,
            asyncio.TaskGroup() as tasks,
        ):
            soak = cls(rig, client, api, seed, pools, **options)
            lives = [tasks.create_task(world.live()) for world in soak.worlds.values()]
            yield soak
            for life in lives:
                life.cancel()

    def say(self, text):
        self._say(f"{time.monotonic() - self._began:7.1f}  {text}")

    async def run(self, minutes, names):
        """Deal these faults, until the time is up or a calm shows a violation."""
        self.struck.update(dict.fromkeys(names, 0))
        overlapping = [name for name in names if name in faults.OVERLAPPING]
        absences = [name for name in names if name in faults.ABSENCES]
        ends_at = self._began + minutes * 60
        while (left_s := ends_at - time.monotonic()) > 0 and not self.violations:
            with self.stormy():
                if absences and (len(self.rests_s) % 3 == 2 or not overlapping):
                    await self.strike(absences.pop())
                else:
                    await self.storm(min(left_s, _STORM_S), overlapping)
            await self.come_to_rest()
            if not self.violations:
                await self.disturb_one_pool(name for name in names if name in faults.IN_ONE_POOL)
        if minutes >= LONG_RUN_MINUTES and not self.violations:
            with self.stormy():
                await self.strike_each([name for name in names if not self.struck[name]])
            await self.come_to_rest()

    @contextlib.contextmanager
    def stormy(self):
        for world in self.worlds.values():
            world.is_stormy = True
        yield
        for world in self.worlds.values():
            world.is_stormy = False

    async def storm(self, for_s, names):
        """Deal faults from a shuffled deck, so that every kind has its turn."""
        ends_at = time.monotonic() + for_s
        room = asyncio.Semaphore(_AT_ONCE)

        async def play(name):
            if not await self.strike(name):
                self._deck.insert(self._dice.randint(0, len(self._deck)), name)
            room.release()

        async with asyncio.TaskGroup() as tasks:
            while time.monotonic() < ends_at:
                await asyncio.sleep(self._dice.uniform(1, 5))
                if len(self._deck) < _AT_ONCE:
                    self._deck[:0] = self._dice.sample(names, len(names))
                if self._deck:
                    await room.acquire()
                    tasks.create_task(play(self._deck.pop()))

    async def strike_each(self, names):
        for name in names:
            gives_up_at = time.monotonic() + PATIENCE_S
            while not await self.strike(name):
                if time.monotonic() > gives_up_at:
                    self.violations.append((name, UNDEALT, f"it missed for {PATIENCE_S} s"))
                    break
                await asyncio.sleep(0.5)

    async def strike(self, name):
        """Only a fault that did strike is counted."""
        began = time.monotonic()
        try:
            await faults.FAULTS[name](self.context)
        except Missed:
            return False
        self.struck[name] += 1
        self.say(f"{name}, begun {time.monotonic() - began:.1f} s ago, is over")
        return True

    async def disturb_one_pool(self, names):
        for name in names:
            await self.strike(name)
            if (slowest_s := max(self.context.neighbour_waits_s[name])) > _SLOWEST_NEIGHBOUR_S:
                self.violations.append((NEIGHBOUR, STALLED, f"{slowest_s:.1f} s in a {name}"))
        await self.come_to_rest(is_timed=False)

    async def come_to_rest(self, patience_s=PATIENCE_S, *, is_timed=True):
        """Wait until nothing is amiss, then judge the history."""
        began = time.monotonic()
        tells_at = began + _TELL_EVERY_S
        while (amiss := await self.amiss()) and time.monotonic() < began + patience_s:
            if time.monotonic() > tells_at:
                tells_at += _TELL_EVERY_S
                self.say(f"not yet at rest, for {len(amiss)} reasons: {str(amiss[:3])[:1500]}")
            await asyncio.sleep(0.5)
        self.violations += amiss
        for name, audit in self.audits.items():
            audit.advance()
            with contextlib.suppress(NoReply):
                await audit.judge_history(self.client)
            self.violations += [(name, *violation) for violation in audit.violations]
            audit.violations.clear()
        self.violations += self.rig.crashes()
        for record in () if self.violations else self.client.records.values():
            record.forget()
        if is_timed and not self.violations:
            self.rests_s.append(time.monotonic() - began)
            self.say(f"at rest after {self.rests_s[-1]:.1f} s: {await self._measure()}")

    async def amiss(self, pools=None):
        found = []
        try:
            for name in pools or self.audits:
                stored = await self.client.stored_states(name)
                unheard = list(checker.unheard(self.client.record(name), stored))
                world = self.worlds.get(name)
                unrest = await checker.unrest(world, stored) if world else ()
                found += [(name, *violation) for violation in (*unheard, *unrest)]
            for stream in STREAMS[:2] if not found else ():
                state = (await self.client.jetstream(f"STREAM.INFO.{stream}"))["state"]
                if state["messages"]:
                    found.append((stream, UNBOUNDED, f"it is not empty: {state}"))
        except NoReply as error:
            found.append(("query", promises.DISAGREEMENT, f"no reply: {error}"))
        for replica in self.rig.replicas if not found else ():
            if replica.running and not await asyncio.to_thread(replica.is_ready):
                found.append((replica.name, CRASHED, "it is not ready"))
        return found

    async def _measure(self):
        tables = await asyncio.to_thread(self.rig.tables)
        for name, (_, rows) in tables.items():
            if rows > _MOST_ROWS and name != "stays":  # History is kept for 400 days.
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

    @property
    def checked(self):
        return sum((audit.checked for audit in self.audits.values()), Counter())

    def require_every_check(self):
        if not self.violations:
            self.violations += [(what, coverage.UNUSED, "never") for what in self.never_checked()]

    def never_checked(self):
        return coverage.never_checked([w.load for w in self.worlds.values()], self.checked)

    def summary(self):
        records = self.client.records.values()
        events = sum((record.heard for record in records), Counter())
        lines = [
            f"{(time.monotonic() - self._began) / 60:.1f} minutes",
            f"{self.struck.total()} faults: {_listed(self.struck)}",
            f"{sum(record.sent_count for record in records)} messages",
            f"{events.total()} events: {_listed(events)}",
            f"checked: {_listed(self.checked)}",
            f"never checked: {', '.join(self.never_checked()) or 'nothing'}",
        ]
        waits_s = self.context.neighbour_waits_s
        timed = {f"a neighbour's answer, {during}": times for during, times in waits_s.items()}
        for name, times in {"coming to rest": self.rests_s, **timed}.items():
            if times:
                median = statistics.median(times)
                lines.append(
                    f"{name}: median {median:.3f} s, most {max(times):.3f} s, of {len(times)}"
                )
        return "\n".join(lines)


def verdict(violations):
    lines = [f"VIOLATED in {at}: {promise}: {why}" for at, promise, why in violations[:40]]
    return "\n".join([*lines, f"{len(violations)} violations"])


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
