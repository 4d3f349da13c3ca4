"""Hostile input, sent to running services that are under a cap on memory."""

import itertools

import msgspec

from tests.soak.client import CONFIG, PROVISIONING, WORKLOAD, Client
from tests.soak.faults.context import until
from tests.soak.faults.pools import POISON
from tests.soak.rig import Rig
from tests.support.wire import timestamp

REPORT = "report.{pool}.t1"
KIB = 1024


def texts(count):
    return [f"n{number}" for number in range(count)]


def named(count, value="1"):
    return dict.fromkeys(texts(count), value)


def request(**fields):
    return WORKLOAD, {"type": "workload.requested", "workload": "w", **fields}


def target(**fields):
    return CONFIG, {"type": "target.configured", "name": "t1", **fields}


def queue(**fields):
    return CONFIG, {"type": "queue.configured", "name": "q", **fields}


def report(**fields):
    return REPORT, {"type": "capacity.reported", "observed_at": timestamp(), **fields}


def padded(message, size):
    return message[0], msgspec.json.encode(message[1]).ljust(size)


def chain(depth):
    names = texts(depth)
    return [queue(name=name, parent=above) for above, name in itertools.pairwise([None, *names])]


# Each gives the messages of a new pool: all are within the limit for 0, and the last is not for 1.
LIMITS = {
    "intent-bytes": lambda over: [padded(request(), 512 * KIB + over)],
    "report-bytes": lambda over: [padded(report(), 512 * KIB + over)],
    "id-length": lambda over: [request(workload="w" * (512 + over))],
    "listed-id-length": lambda over: [report(ready=["w" * (512 + over)])],
    "name-length": lambda over: [target(name="t" * (253 + over))],
    "metadata": lambda over: [request(metadata={"k": "v" * (4 * KIB - 1 + over)})],
    "resources": lambda over: [request(resources=named(64 + over))],
    "resources-of-a-pool": lambda over: [
        request(resources=named(63 + over)),
        request(workload="other", resources={"last": 1}),
    ],
    "reported-resources": lambda over: [report(capacity=named(64 + over))],
    "labels": lambda over: [target(labels=named(64 + over))],
    "reported-labels": lambda over: [report(labels=named(64 + over))],
    "selector": lambda over: [request(selector=named(64 + over))],
    "taints": lambda over: [target(taints=texts(64 + over))],
    "tolerations": lambda over: [request(tolerations=texts(64 + over))],
    "gates": lambda over: [request(gates=texts(64 + over))],
    "quantity": lambda over: [request(resources={"memory": 2**50 + over})],
    "reported-quantity": lambda over: [report(capacity={"memory": 2**50 + over})],
    "gang": lambda over: [request(gang={"name": "g", "size": 4096 + over})],
    "queue-depth": lambda over: chain(16 + over),
}


async def answers(client, pool, messages):
    sent_messages = [client.send(pool, *message) for message in messages]
    assert await until(lambda: all(sent.answer for sent in sent_messages), 90), pool
    return [sent.answer for sent in sent_messages]


def refusals(events):
    return [event["reason"] for event in events if event["type"] == "input.rejected"]


async def each_limit_holds_exactly(client):
    for name, messages in LIMITS.items():
        assert refusals(await answers(client, f"at-{name}", messages(0))) == [], name
        *before, last = await answers(client, f"past-{name}", messages(1))
        assert (refusals(before), refusals([last])) == ([], ["too_large"]), name
    for length, expected in ((128, []), (129, ["too_large"])):
        sent = client.send("refs", *request(), ref="r" * length)
        assert await until(lambda sent=sent: sent.answer, 90)
        assert refusals([sent.answer]) == expected


async def poison_is_rejected_on_every_subject(client):
    bombs = [*POISON, b'{"a":' * 80_000, b"[%b{}]" % (b"{}," * 170_000), b"9" * 500_000]
    for subject in (CONFIG, WORKLOAD, PROVISIONING, REPORT):
        events = await answers(client, "poisoned", [(subject, bomb) for bomb in bombs])
        assert len(refusals(events)) == len(bombs)
    for bomb in bombs[1:]:
        reply = await client.request("billet.v1.query.poisoned.workloads", bomb)
        assert "error" in reply or not bomb.strip()


async def sums_past_64_bits_do_not_overflow(client):
    await answers(client, "huge", [report(capacity={"memory": "1Pi"})])
    size = {"memory": "1Pi"}
    adopted = [request(workload=name, resources=size, running_on="t1") for name in texts(20)]
    *_, last = await answers(client, "huge", [*adopted, request(resources={"memory": 1})])
    assert last["reason"] == "insufficient_capacity"
    (updated,) = await answers(client, "huge", [report(capacity=size)])
    assert updated["available"] == {"memory": "-19Pi"}


async def the_largest_valid_messages_are_taken(client):
    values = texts(50_000)
    largest = [report(not_ready=values), request(selector={"zone": values})]
    assert refusals(await answers(client, "largest", largest)) == []


async def test_hostile_input_is_answered_and_no_service_ends(tmp_path):
    async with Rig(tmp_path, replicas=1) as rig, Client(rig.nats_urls) as client:
        await each_limit_holds_exactly(client)
        await poison_is_rejected_on_every_subject(client)
        await sums_past_64_bits_do_not_overflow(client)
        await the_largest_valid_messages_are_taken(client)
        for replica in rig.replicas:
            assert replica.running
            assert "Traceback" not in replica.log()
