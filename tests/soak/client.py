"""A client that outlasts every fault, and keeps a record of all that it sent and heard.

It imports nothing of Billet. It asks more than the contract promises: a message that JetStream has
acknowledged is never sent again, unless NATS is wiped, so one that is dropped stays unanswered.
"""

import asyncio
import contextlib
import itertools
from datetime import UTC, datetime, timedelta

import msgspec
import nats
import nats.errors

from tests.soak.record import Gap, Record, SentMessage

CONFIG, WORKLOAD = "intent.{pool}.config", "intent.{pool}.workload"
PROVISIONING = "provisioning.{pool}"
EVENTS = "BILLET_EVENTS"

_TIMEOUT_S = 5


class NoReply(Exception):
    pass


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
        sent = self.note_sent(self.record(pool), subject, body, insist=insist, ref=ref)
        self.repeat(sent)
        return sent

    def note_sent(self, record, subject, body, *, insist, ref=None) -> SentMessage:
        subject = f"billet.v1.{subject.format(pool=record.name)}"
        sent = SentMessage(ref or f"r{next(self._refs)}", subject, body, is_under_way=True)
        record.add(sent, needs_answer=insist)
        return sent

    def repeat(self, sent):
        sent.is_under_way = True
        self._start(self._publish(sent))

    def note_lost_inputs(self):
        """The input streams may have lost messages, and may count from 1 again."""
        self._wipes += 1

    def note_wipe(self):
        """As an operator would tell every client: send again what is unanswered, and catch up."""
        self.note_lost_inputs()
        for record in self.records.values():
            record.gaps.append(Gap(record.last_seq))
            self._start(self._catch_up(record, record.gaps[-1]))

    def note_clock_jump(self):
        """Call it once Postgres's clock has been moved, and again once it is right."""
        for record in self.records.values():
            record.clock_jumps.append(record.last_seq)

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

    async def query(self, pool, name, request=None):
        return await self.ask(f"billet.v1.query.{pool}.{name}", request or {})

    async def stored_states(self, pool):
        """Every workload's state, as the `workloads` query gives it. Raises `NoReply`."""
        states, page = {}, {"next": None}
        while True:
            page = await self.query(pool, "workloads", {"after": page["next"]})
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
        while gap.until_seq is None:
            await asyncio.sleep(0.5)
            with contextlib.suppress(NoReply):
                gap.states = list((await self.stored_states(record.name)).values())
                gap.until_seq = max((state["seq"] for state in gap.states), default=0)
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
