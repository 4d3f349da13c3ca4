import asyncio
import signal

import pytest

from billet._transport.nats_client import RawConnection, frame, read_headers
from billet.connection import connect
from tests.support.waiting import eventually


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1000])
async def test_frames_are_read_the_same_wherever_the_network_cuts_them(nats_url, chunk_bytes):
    heard = []
    async with await connect(nats_url) as bus:
        raw = RawConnection(bus)
        raw._listeners[9] = lambda *message: heard.append(message)
        data = (
            b"MSG a 9 8\r\n\r\nPING\r\n\r\n"
            b"PING\r\n"
            b"HMSG b.\xff 9 back 18 20\r\nNATS/1.0\r\nK: v\r\n\r\n{}\r\n"
            b"MSG c 9 back 0\r\n\r\n"
        )
        for start in range(0, len(data), chunk_bytes):
            await raw.parse(data[start : start + chunk_bytes])
    assert [(s, reply, read_headers(block), body) for s, reply, block, body in heard] == [
        ("a", "", {}, b"\r\nPING\r\n"),
        ("b.\ufffd", "back", {"k": "v"}, b"{}"),
        ("c", "back", {}, b""),
    ]


async def test_an_ordinary_subscription_outlives_messages_that_nats_py_cannot_read(nats_url):
    async with await connect(nats_url) as bus:
        raw, subscription = RawConnection.of(bus), await bus.subscribe("a.*")
        raw.send(b"HPUB a.short 4 4\r\nNATS\r\n", b"PUB a.\xff 0\r\n\r\n", frame("a.fine"))
        subjects = [(await subscription.next_msg(30)).subject for _ in range(2)]
    assert subjects == ["a.\ufffd", "a.fine"]


async def test_sending_does_not_wait_for_a_frozen_server_and_keeps_its_order(start_nats):
    server, heard = start_nats(), []
    async with await connect(server.url) as bus:
        raw = RawConnection.of(bus)
        async with raw.listening("a.*", lambda subject, *_: heard.append(subject)):
            server.send_signal(signal.SIGSTOP)
            for number in range(20):
                raw.send(frame(f"a.{number}", bytes(500_000)))
                await asyncio.sleep(0)
            server.send_signal(signal.SIGCONT)
            await eventually(lambda: len(heard) == 20)
    assert heard == [f"a.{number}" for number in range(20)]
