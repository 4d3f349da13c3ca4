import asyncio
import json

import pytest

import billet
from billet import limits
from billet._transport import query_parts
from billet.connection import connect

SUBJECT = "billet.v1.query.default.echo"


@pytest.fixture
async def client(nats_url):
    async with billet.connect(nats_url) as client:
        yield client


@pytest.fixture
async def asked(nats_url):
    """What two replicas of a query server, which echo each request, were asked."""
    queries = []

    async def answer(query):
        queries.append(query)
        if query.name == "refuse":
            raise billet.Rejected("unknown_workload", "there is none")
        if query.name == "crash":
            raise KeyError("hunter2")
        if query.name == "busy" and len(queries) == 1:
            raise billet.Unavailable("the database is away")
        return query.data

    connection = await connect(nats_url)
    async with query_parts.serving(connection, answer), query_parts.serving(connection, answer):
        yield queries
    await connection.close()


async def raw(client, subject, data, part=None):
    headers = {query_parts.PART_HEADER: part} if part else None
    return json.loads((await client.connection.request(subject, data, 30, headers=headers)).data)


async def test_a_small_query_is_plain_request_and_reply(client, asked):
    assert await raw(client, SUBJECT, b'{"a": 1}') == {"a": 1}
    assert [(query.pool, query.name) for query in asked] == [("default", "echo")]


@pytest.mark.parametrize(
    "size", [query_parts.PART_BYTES, query_parts.PART_BYTES + 1, 8 * query_parts.PART_BYTES]
)
async def test_a_large_request_and_reply_arrive_whole_in_messages_within_the_limit(
    client, asked, size
):
    sizes = []

    async def measure(message):
        sizes.append(len(message.data))

    await client.connection.subscribe(">", cb=measure)
    texts = [(letter * 7 + "0123456789") * size for letter in "abc"]
    texts = [text[: size - 2] for text in texts]
    assert await asyncio.gather(*(client.query("echo", text, str) for text in texts)) == texts
    assert len(asked) == 3
    assert max(sizes) <= limits.MESSAGE_BYTES


async def test_a_failed_query_replies_with_an_error_and_a_message(client, asked):
    reply = await raw(client, "billet.v1.query.default.refuse", b"{}")
    assert reply == {"error": "unknown_workload", "message": "there is none"}
    assert (await raw(client, "billet.v1.query.UPPER.echo", b"{}"))["error"] == "invalid"
    with pytest.raises(billet.Rejected) as raised:
        await client.query("crash", {}, dict)
    assert raised.value.reason == "internal"
    assert "hunter2" not in raised.value.message


async def test_a_query_that_may_yet_succeed_is_asked_again(client, asked):
    assert await client.query("busy", [1], list) == [1]
    assert len(asked) == 2


async def test_with_no_query_service_it_says_so(client, monkeypatch):
    monkeypatch.setattr(query_parts, "_RETRY_FOR_S", 0.1)
    with pytest.raises(billet.Unavailable, match="query service is not running"):
        await client.query("echo", {}, dict)


async def test_a_reply_goes_only_to_an_inbox(client, asked):
    events = await client.connection.subscribe("billet.v1.event.>")
    for headers in (None, {query_parts.PART_HEADER: "1/2"}, {query_parts.PART_HEADER: "malformed"}):
        await client.connection.publish(SUBJECT, b"{}", "billet.v1.event.default.x", headers)
    for _ in range(10):
        await client.query("echo", [], list)
    assert events.pending_msgs == 0
    assert {query.data for query in asked} == {b"[]"}


async def test_an_upload_is_bound_to_its_pool_its_order_and_a_size(client, asked):
    token = (await raw(client, SUBJECT, b"[", "1/3"))["upload"]
    elsewhere = await raw(client, f"billet.v1.query.other.upload.{token}", b"1", "2/3")
    skipping = await raw(client, f"billet.v1.query.default.upload.{token}", b"]", "3/3")
    endless = await raw(client, SUBJECT, b"[", "1/100000")
    errors = [reply["error"] for reply in (elsewhere, skipping, endless)]
    assert errors == ["unavailable", "invalid", "too_large"]
    assert asked == []


async def test_abandoned_uploads_are_bounded_and_do_not_stop_small_queries(client, asked):
    replies = [await raw(client, SUBJECT, b"[", "1/2") for _ in range(200)]
    assert sum("upload" in reply for reply in replies) <= 2 * 64
    assert await client.query("echo", [1], list) == [1]
