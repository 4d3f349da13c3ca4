from billet import subjects
from billet._transport.jetstream import call
from tests.support.ledger import WORKLOAD, a_request, ask
from tests.support.waiting import eventually


async def test_a_shorter_retention_applies_to_the_stored_events(billet, database_url, nats_url):
    async def stored():
        info = await call(billet.bus, f"STREAM.INFO.{subjects.EVENTS_STREAM}")
        return info["state"]["messages"]

    async def is_empty():
        return not await stored()

    await billet.start(["placement"])
    await ask(await billet.new_pool(), WORKLOAD, a_request("w"))
    await eventually(stored)
    await billet.migrate(database_url, nats_url, BILLET_STREAM_EVENTS_RETENTION="1s")
    await eventually(is_empty)
