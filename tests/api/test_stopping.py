import asyncio

import nats

from tests.support.api import ApiServer


async def test_a_request_that_billet_has_not_answered_gets_503_when_the_api_stops(
    nats_url, tmp_path
):
    """No service runs. The test takes the query and the message, and answers neither."""
    connection = await nats.connect(nats_url)
    taken = await connection.subscribe("billet.v1.*.stopping.*")
    await connection.flush()
    with ApiServer(tmp_path, nats_url) as api:
        async with api.client("stopping") as client:
            replies = asyncio.gather(client.delete("/workloads/vm"), client.get("/queries/summary"))
            kinds = set()
            while kinds != {"intent", "query"}:
                kinds.add((await taken.next_msg(timeout=30)).subject.split(".")[2])
            await asyncio.to_thread(api.stop)
            problems = [(reply.status_code, reply.json()["reason"]) for reply in await replies]
    await connection.close()
    assert problems == [(503, "unavailable")] * 2
    assert "Traceback" not in api.log()
