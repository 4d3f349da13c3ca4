import asyncio
import threading

from billet import connect
from billet_services.query import estimates
from tests.support.waiting import eventually


async def test_an_estimate_that_hangs_or_fails_holds_up_nothing_in_its_pool(billet, monkeypatch):
    running = []

    def never_ends(*_):
        running.append(True)
        try:
            while True:
                threading.Event().wait(0.01)
        finally:
            running.pop()

    monkeypatch.setattr(estimates, "with_estimates", never_ends)
    monkeypatch.setattr(estimates, "_IN_ALL_S", 600)
    await billet.start(["query", "placement"])
    async with connect(billet.nats_url) as client:
        await client.place("waits", {"gpu": 1})
        asker = asyncio.create_task(client.explain("waits"))
        await eventually(lambda: running)
        await client.place("another", {"gpu": 1})
        assert (await client.line(estimate=False)).total == 2
        monkeypatch.setattr(estimates, "_IN_ALL_S", 0.05)
        assert {row.no_estimate for row in (await client.line()).workloads} == {"too_far"}
        assert len(running) == 1
        asker.cancel()
        await eventually(lambda: not running)

        monkeypatch.setattr(estimates, "_IN_ALL_S", 600)
        monkeypatch.setattr(estimates, "with_estimates", lambda *_: 1 / 0)
        assert (await client.explain("waits")).no_estimate == "failed"
