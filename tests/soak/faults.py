"""The faults. Each does its harm, lasts a while, and heals it, or else raises `Missed`."""

import asyncio
import contextlib
import signal
import time
from functools import partial

from tests.soak.client import CONFIG, EVENTS, WORKLOAD, NoReply
from tests.soak.proxy import DELETING_CONSUMER, MOMENTS, Trap
from tests.soak.rig import STREAM_BYTES, side_by_side

NOISY, NEIGHBOUR = "noisy", "neighbour"
INTENTS, PROVISIONING, REPORTS = "BILLET_INTENTS", "BILLET_PROVISIONING", "BILLET_REPORTS"
STREAMS = (INTENTS, PROVISIONING, REPORTS, EVENTS)
POISON = (
    b"",
    b"\xff\xfe\0",
    b"[" * 100_000,
    b'{"type": "workload.requested", "workload": "\\u0000"}',
    b'{"type": "workload.requested", "workload": "\\ud800"}',
    b'{"type": "workload.requested", "workload": "p", "priority": 1%b}' % (b"0" * 30),
    b'{"type": "workload.requested", "workload": "p", "resources": {"cpu": "1e999999999"}}',
    b" " * 600_000,
)

_READERS = ("placement", "placement-sync", "capacity-reporting")
_FLOOD = 1500
_TRAP_WAITS_S = 8


class Missed(Exception):
    pass


async def until(condition, timeout_s):
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return condition()


class Faults:
    def __init__(self, rig, client, dice, longest_s=10.0):
        """By default a fault may outlast the 6 s after which a silent replica is replaced."""
        self.neighbour_waits_s = {"calm": [], "flood": [], "poison": []}
        self._rig = rig
        self._client = client
        self._dice = dice
        self._longest_s = longest_s
        self._busy = set()

    def overlapping(self):
        """By name, those that may strike while others last."""
        kinds = {
            f"{harm.__name__}-{moment}": partial(self._at_moment, moment, harm)
            for moment in MOMENTS
            for harm in (self.kill, self.freeze, self.cut)
        }
        for harm in (self.kill, self.freeze, self.cut, self.isolate, self.restart):
            kinds[f"{harm.__name__}-replica"] = partial(self._at_any_time, harm)
        kinds |= {
            "kill-postgres": partial(self.postgres_down, "kill"),
            "restart-postgres": partial(self.postgres_down, "stop"),
            "kill-nats": partial(self.nats_down, "kill"),
            "restart-nats": partial(self.nats_down, "stop"),
            "wipe-nats": self.wipe_nats,
            "fill-events": self.fill_events,
            "fill-intents": self.fill_intents,
            "delete-consumers": self.delete_consumers,
        }
        if len(self._rig.nodes) > 1:
            for harm in (self.kill, self.freeze):
                kinds[f"{harm.__name__}-leader"] = partial(self.lose_leader, harm)
                kinds[f"{harm.__name__}-leader-in-handover"] = partial(self.lose_in_handover, harm)
        return kinds

    def alone(self):
        """Those that need a healthy Billet, since they measure how it serves another pool."""
        return {"flood": self.flood, "poison": self.poison}

    async def kill(self, child):
        child.kill()
        await self._last(at_most_s=3)
        await asyncio.to_thread(child.launch)

    async def restart(self, child):
        await asyncio.to_thread(child.stop)
        await asyncio.to_thread(child.launch)

    async def freeze(self, child):
        with _frozen(child):
            await self._last()

    async def cut(self, replica):
        replica.proxy.cut()

    async def isolate(self, replica):
        with replica.proxy.silenced():
            await self._last()

    async def postgres_down(self, how, for_s=None):
        with self._claim(self._rig.postgres):
            await asyncio.to_thread(getattr(self._rig.postgres, how))
            await (asyncio.sleep(for_s) if for_s else self._last(at_most_s=4))
            await asyncio.to_thread(self._rig.postgres.start)

    async def nats_down(self, how, for_s=None):
        nodes = self._rig.nodes.values()
        with self._claim(*nodes):
            await side_by_side(getattr(node, how) for node in nodes)
            await (asyncio.sleep(for_s) if for_s else self._last(at_most_s=4))
            await side_by_side(node.start for node in nodes)

    async def wipe_nats(self):
        nodes = self._rig.nodes.values()
        with self._claim(*nodes):
            await asyncio.to_thread(self._rig.wipe_nats)
            await asyncio.sleep(1)  # The client reads what had already reached it.
            self._client.note_wipe()
            await side_by_side(node.start for node in nodes)

    async def lose_leader(self, harm):
        with self._claim(*self._rig.nodes.values()):
            await harm(leader := await self._leader_of(self._dice.choice(STREAMS)))
            await asyncio.to_thread(leader.wait_ready)

    async def lose_in_handover(self, harm):
        """The intents' leader goes while consumers with unacknowledged messages are replaced."""
        owners = self._rig.replicas_of("placement")
        with self._claim(*owners, *self._rig.nodes.values()):
            leader = await self._leader_of(INTENTS)
            self._send_flood(300)
            async with self._trapped(owners, MOMENTS["before-acknowledgement"]) as owner:
                owner.proxy.cut()
            async with self._trapped(owners, DELETING_CONSUMER, lets_through=True):
                pass
            await asyncio.sleep(self._dice.uniform(0, 0.01))
            await harm(leader)
            await asyncio.to_thread(leader.wait_ready)

    async def delete_consumers(self):
        """With messages on their way, as an operator or a failing server might."""
        stream = self._dice.choice([INTENTS, INTENTS, PROVISIONING, REPORTS])
        names = (await self._jetstream(f"CONSUMER.NAMES.{stream}"))["consumers"]
        if not names:
            raise Missed
        self._send_flood(200)
        await asyncio.sleep(0.05)
        for name in names:
            with contextlib.suppress(NoReply):
                await self._client.jetstream(f"CONSUMER.DELETE.{stream}.{name}")

    async def fill_events(self):
        """It refuses every event, as it would on a full disk."""
        with self._claim(*self._rig.nodes.values()):
            config = (await self._jetstream(f"STREAM.INFO.{EVENTS}"))["config"]
            try:
                await self._jetstream(f"STREAM.UPDATE.{EVENTS}", config | {"max_msg_size": 1})
                await self._last()
            finally:
                for _ in range(60):
                    with contextlib.suppress(NoReply):
                        await self._client.jetstream(f"STREAM.UPDATE.{EVENTS}", config)
                        break
                    await asyncio.sleep(1)

    async def fill_intents(self):
        """Nobody reads it while one pool fills it, until it refuses its publishers."""
        readers, client = self._rig.replicas_of("placement"), self._client
        with self._claim(*readers), _frozen(*readers):
            before, filler = client.refusals, b" " * 500_000
            for _ in range(STREAM_BYTES // len(filler) + 2):
                client.send(NOISY, CONFIG, filler)
                await asyncio.sleep(0.02)
            if not await until(lambda: client.refusals > before, 5):
                raise Missed
            await self._last(at_most_s=3)

    async def flood(self):
        await self._time_neighbour("calm", lambda: len(self.neighbour_waits_s["calm"]) % 10 == 0)
        sent_messages = self._send_flood(_FLOOD)
        await self._time_neighbour("flood", lambda: sent_messages[-1].answer)

    async def poison(self):
        sent_messages = [self._client.send(NOISY, WORKLOAD, data) for data in POISON * 3]
        await self._time_neighbour("poison", lambda: sent_messages[-1].answer)

    def _send_flood(self, count):
        kinds = ["workload.requested", "workload.deleted"]
        bodies = (
            {"type": self._dice.choice(kinds), "workload": f"f{n % 200}"} for n in range(count)
        )
        return [self._client.send(NOISY, WORKLOAD, body) for body in bodies]

    async def _time_neighbour(self, during, is_over):
        body = {"type": "workload.deleted", "workload": "ping"}
        for _ in range(200):
            sent = self._client.send(NEIGHBOUR, WORKLOAD, body)
            await until(lambda sent=sent: sent.answer, 30)
            self.neighbour_waits_s[during].append(sent.answered_in_s or 30)
            if is_over() or not sent.answer:
                return

    async def _at_any_time(self, harm):
        replica = self._dice.choice(self._rig.replicas)
        with self._claim(replica):
            await harm(replica)

    async def _at_moment(self, moment, harm):
        service = self._dice.choice(_READERS)
        replicas = [r for r in self._rig.replicas_of(service) if r not in self._busy]
        lets_through = harm == self.freeze  # Late, once it has thawed.
        with self._claim(*replicas):
            async with self._trapped(
                replicas, MOMENTS[moment], lets_through=lets_through
            ) as caught:
                await harm(caught)

    @contextlib.asynccontextmanager
    async def _trapped(self, replicas, moment, *, lets_through=False):
        """Gives the first of the replicas to reach the moment, and holds it there."""
        trap = Trap(moment)
        for replica in replicas:
            replica.proxy.trap = trap
        try:
            await asyncio.wait([trap.sprung], timeout=_TRAP_WAITS_S)
            if trap.sprung.cancel():
                raise Missed
            yield next(replica for replica in replicas if replica.proxy is trap.sprung.result())
        finally:
            trap.lets_through.set_result(lets_through)

    @contextlib.contextmanager
    def _claim(self, *children):
        if not children or self._busy.intersection(children):
            raise Missed
        self._busy.update(children)
        try:
            yield
        finally:
            self._busy.difference_update(children)

    async def _last(self, at_most_s=float("inf")):
        await asyncio.sleep(self._dice.uniform(0.1, 1) * min(at_most_s, self._longest_s))

    async def _jetstream(self, endpoint, body=b""):
        try:
            return await self._client.jetstream(endpoint, body)
        except NoReply:
            raise Missed from None

    async def _leader_of(self, stream):
        leader = (await self._jetstream(f"STREAM.INFO.{stream}")).get("cluster", {}).get("leader")
        if not leader:
            raise Missed
        return self._rig.nodes[leader]


@contextlib.contextmanager
def _frozen(*children):
    for child in children:
        child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for child in children:
            child.send_signal(signal.SIGCONT)
