"""Event streams and waits: resuming them, and their limits."""

import asyncio
import contextlib
import shutil

import pytest

import billet
from billet_services.api import limits
from tests.api.streams import events_in, stored
from tests.support.api import ApiServer
from tests.support.servers import Deployment
from tests.support.waiting import eventually


async def test_a_reader_that_falls_far_behind_misses_nothing(http, billet_url, pool_name):
    count, text = 2 * limits.STREAM_BACKLOG + 500, ""
    async with http.stream("GET", "/events") as stream:
        async with billet.connect(billet_url, pool=pool_name) as client:
            # The IDs are long, so that the sockets' buffers cannot hold all the events.
            deletions = (billet.WorkloadDeleted(workload=f"{n:é>500}") for n in range(count))
            sent = [answer.seq async for answer in client.send_all(deletions)]
        async for chunk in stream.aiter_text():
            text += chunk
            if f"id: {sent[-1]}\n" in text[-100_000:] and text.endswith("\n\n"):
                break
    assert [event["seq"] for event in events_in(text)] == sent


async def test_it_resumes_after_any_event_and_keeps_to_a_type(http):
    (
        await http.put("/targets/a/report"),
        await http.put("/workloads/a"),
        await http.put("/workloads/b"),
    )
    events = await stored(http)
    for at, event in enumerate(events):
        assert await stored(http, after=event["seq"]) == events[at + 1 :]
    assert await stored(http, after=events[0]["seq"] - 1, type="workload.*") == events[1:]


async def test_streams_are_limited_and_one_that_is_closed_frees_its_place(api, http, pool_name):
    async def open_one():
        reader, writer = await asyncio.open_connection("127.0.0.1", api.port)
        stack.callback(writer.close)
        writer.write(
            b"GET /v1/pools/%b/events HTTP/1.1\r\nHost: localhost\r\n\r\n" % pool_name.encode()
        )
        return b" 200 " in await reader.readline()

    with contextlib.ExitStack() as stack:
        for _ in range(limits.STREAMS):
            await eventually(open_one)
        assert (await http.get("/events")).json()["reason"] == "too_many"
    with contextlib.ExitStack() as stack:
        await eventually(open_one)


@pytest.mark.parametrize("earlier", [0, 2])
async def test_a_reader_that_is_cut_off_before_its_first_event_misses_nothing(http, earlier):
    for _ in range(earlier):
        await http.put("/targets/a/report")
    async with http.stream("GET", "/events") as stream:
        last_id = (await anext(stream.aiter_text())).split("id: ")[1].strip()
    missed = (await http.put("/workloads/missed")).json()
    assert [event["seq"] for event in await stored(http, after=last_id)] == [missed["seq"]]


async def test_an_id_that_no_event_can_have_had_is_refused(http):
    response = await http.get("/events", headers={"Last-Event-ID": "9" * 16})
    assert (response.status_code, response.json()["reason"]) == (400, "invalid")


async def test_a_reader_is_told_of_events_that_were_lost_with_nats(
    tmp_path, database_url, start_nats
):
    server = start_nats()
    services = Deployment(tmp_path / "billet", database_url=database_url, nats_url=server.url)

    async def is_answered():
        return (await http.put("/workloads/later")).is_success

    with services, ApiServer(tmp_path, server.url, "--no-tokens") as api:
        await asyncio.to_thread(services.start)
        async with api.client("default") as http:
            last = (await http.put("/workloads/first")).json()["seq"]
            async with http.stream("GET", "/events", params={"after": last}) as stream:
                server.kill(), shutil.rmtree(server.store)
                await asyncio.to_thread(server.start)
                await eventually(is_answered)
                assert events_in((await stream.aread()).decode()) == []
            assert (await http.get("/events", params={"after": last})).status_code == 410
