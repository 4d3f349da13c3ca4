"""One pool is flooded or sent poison, while its neighbour's answers are timed."""

from tests.soak.client import WORKLOAD
from tests.soak.faults.context import until

NOISY, NEIGHBOUR = "noisy", "neighbour"

_FLOOD = 1500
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


async def flood(context):
    await time_neighbour(context, "calm", lambda: len(context.neighbour_waits_s["calm"]) % 10 == 0)
    sent_messages = send_flood(context, _FLOOD)
    await time_neighbour(context, "flood", lambda: sent_messages[-1].answer)


async def poison(context):
    sent_messages = [context.client.send(NOISY, WORKLOAD, data) for data in POISON * 3]
    await time_neighbour(context, "poison", lambda: sent_messages[-1].answer)


def send_flood(context, count):
    kinds = ["workload.requested", "workload.deleted"]
    bodies = ({"type": context.dice.choice(kinds), "workload": f"f{n % 200}"} for n in range(count))
    return [context.client.send(NOISY, WORKLOAD, body) for body in bodies]


async def time_neighbour(context, during, is_over, patience_s=30):
    body = {"type": "workload.deleted", "workload": "ping"}
    for _ in range(200):
        sent = context.client.send(NEIGHBOUR, WORKLOAD, body)
        await until(lambda sent=sent: sent.answer, patience_s)
        context.neighbour_waits_s[during].append(sent.answered_in_s or patience_s)
        if is_over() or not sent.answer:
            return
