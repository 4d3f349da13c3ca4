"""A client that outlasts every fault, and keeps a record of all that it sent and heard.

It imports nothing of Billet. It asks more than the contract promises: a message that JetStream has
acknowledged is never sent again, unless NATS is wiped, so one that is dropped stays unanswered.
"""

import asyncio
import contextlib
import itertools
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import msgspec
import nats
import nats.errors

CONFIG, WORKLOAD = "intent.{pool}.config", "intent.{pool}.workload"
PROVISIONING = "provisioning.{pool}"
EVENTS = "BILLET_EVENTS"

_TIMEOUT_S = 5


class NoReply(Exception):
    pass


@dataclass(eq=False)
class SentMessage:
    ref: str
    subject: str
    body: dict | bytes
    sent_at: float = field(default_factory=time.monotonic)
    tries: int = 0
    """How many times it may have been stored."""
    stored: tuple[int, str, int] | None = None
    """The wipes before it, its stream, and its sequence there."""
    is_under_way: bool = False
    answer: dict | None = None
    answered_in_s: float | None = None


@dataclass
class Gap:
    """A wipe took the events after `after_seq` with it. The query made up for them by `until`."""

    after_seq: int
    until: datetime | None = None
    states: list[dict] = field(default_factory=list)


class Record:
    """Of one pool."""

    def __init__(self, name):
        self.name = name
        self.sent_messages: dict[str, SentMessage] = {}
        self.unanswered: dict[str, SentMessage] = {}
        self.events: dict[int, dict] = {}
        self.states: dict[str, dict] = {}
        self.gaps: list[Gap] = []
        self.clashes: list[tuple[dict, dict]] = []
        """Different events with one `seq`."""
        self.available: dict[str, dict] = {}

    def hear(self, event):
        if (first := self.events.setdefault(event["seq"], event)) is not event:
            if first != event:
                self.clashes.append((first, event))
            return
        if event["type"].startswith("workload."):
            self.learn(event)
        elif event["type"] == "capacity.updated":
            self.available[event["target"]] = event["available"]
        if sent := self.unanswered.pop(event.get("ref"), None):
            sent.answer, sent.answered_in_s = event, time.monotonic() - sent.sent_at

    def learn(self, state):
        if state["seq"] >= self.states.get(state["workload"], state)["seq"]:
            self.states[state["workload"]] = state


class Client:
    def __init__(self, urls):
        self.records: dict[str, Record] = {}
        self.refusals = 0
        """Of messages, by a stream that was full."""
        self._urls = urls
        self._wipes = 0
        self._refs = itertools.count()
        self._tasks = set()
        self._heard_until = datetime.now(UTC)

    async def __aenter__(self):
        async def ignore(_):
            pass

        self._connection = await nats.connect(
            self._urls,
            error_cb=ignore,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.3,
            ping_interval=2,
            max_outstanding_pings=3,
        )
        self._start(self._follow_events())
        self._start(self._resend())
        return self

    async def __aexit__(self, *_):
        while self._tasks:  # nats-py may swallow a cancellation.
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=0.1)
        with contextlib.suppress(nats.errors.Error, OSError, RuntimeError):
            await self._connection.close()

    def record(self, pool) -> Record:
        if pool not in self.records:
            self.records[pool] = Record(pool)
        return self.records[pool]

    def send(self, pool, subject, body, *, insist=True, ref=None) -> SentMessage:
        """Publish in the background. Without `insist` it is tried once, and needs no answer."""
        subject = f"billet.v1.{subject.format(pool=pool)}"
        sent = SentMessage(ref or f"r{next(self._refs)}", subject, body)
        self.record(pool).sent_messages[sent.ref] = sent
        if insist:
            self.record(pool).unanswered[sent.ref] = sent
        self.repeat(sent)
        return sent

    def repeat(self, sent):
        sent.is_under_way = True
        self._start(self._publish(sent))

    def note_wipe(self):
        """As an operator would tell every client: send again what is unanswered, and catch up."""
        self._wipes += 1
        for record in self.records.values():
            record.gaps.append(Gap(max(record.events, default=0)))
            self._start(self._catch_up(record, record.gaps[-1]))

    async def request(self, subject, body=b"", headers=None):
        if not self._connection.is_connected:
            raise NoReply("not connected")
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        try:
            reply = await self._connection.request(subject, data, _TIMEOUT_S, headers=headers)
        except (nats.errors.Error, OSError) as error:
            raise NoReply(repr(error)) from None
        return msgspec.json.decode(reply.data)

    async def ask(self, subject, body=b""):
        if "error" in (reply := await self.request(subject, body)):
            raise NoReply(str(reply))
        return reply

    async def jetstream(self, endpoint, body=b""):
        return await self.ask(f"$JS.API.{endpoint}", body)

    async def stored_states(self, pool):
        """Every workload's state, as the `workloads` query gives it. Raises `NoReply`."""
        states, page = {}, {"next": None}
        while True:
            page = await self.ask(f"billet.v1.query.{pool}.workloads", {"after": page["next"]})
            states |= {state["workload"]: state for state in page["workloads"]}
            if not page["next"]:
                return states

    def _start(self, coroutine):
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _publish(self, sent):
        wipes = self._wipes
        sent.tries += self._connection.is_connected
        with contextlib.suppress(NoReply):
            receipt = await self.request(sent.subject, sent.body, {"Billet-Ref": sent.ref})
            if "error" in receipt:
                self.refusals += "exceeded" in receipt["error"]["description"]
            else:
                sent.stored = wipes, receipt["stream"], receipt["seq"]
        sent.is_under_way = False

    async def _resend(self):
        while True:
            await asyncio.sleep(1)
            for record in self.records.values() if self._connection.is_connected else ():
                for sent in record.unanswered.values():
                    is_stored = sent.stored and sent.stored[0] == self._wipes
                    if not is_stored and not sent.is_under_way:
                        self.repeat(sent)

    async def _catch_up(self, record, gap):
        while not gap.until:
            await asyncio.sleep(0.5)
            with contextlib.suppress(NoReply):
                gap.states = list((await self.stored_states(record.name)).values())
                gap.until = datetime.now(UTC)
        for state in gap.states:
            record.learn(state)

    async def _follow_events(self):
        while True:
            with contextlib.suppress(NoReply, nats.errors.Error):
                subscription = await self._connection.subscribe(self._connection.new_inbox())
                try:
                    await self._follow_until_in_doubt(subscription)
                finally:
                    with contextlib.suppress(nats.errors.Error):
                        await subscription.unsubscribe()
            await asyncio.sleep(0.3)

    async def _follow_until_in_doubt(self, subscription):
        # From a time and not a sequence, which would mean nothing in a stream that was made again.
        config = {
            "deliver_subject": subscription.subject,
            "deliver_policy": "by_start_time",
            "opt_start_time": self._heard_until - timedelta(seconds=1),
            "ack_policy": "none",
            "idle_heartbeat": 10**9,
            "mem_storage": True,
            "num_replicas": 1,
        }
        await self.jetstream(f"CONSUMER.CREATE.{EVENTS}", {"stream_name": EVENTS, "config": config})
        delivered = 0
        while True:
            message = await subscription.next_msg(timeout=3)
            if not message.data:
                if int((message.headers or {}).get("Nats-Last-Consumer", -1)) != delivered:
                    return
                continue
            if message.metadata.sequence.consumer != (delivered := delivered + 1):
                return
            self._heard_until = message.metadata.timestamp
            event = msgspec.json.decode(message.data)
            self.record(event["pool"]).hear(event)
