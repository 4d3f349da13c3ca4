import time

from billet_ledger import database
from billet_runtime import writer
from billet_services import placement
from tests.support.ledger import WORKLOAD, a_request, answer_to


async def test_a_batch_too_slow_for_one_transaction_is_applied_by_halves(billet, monkeypatch):
    run_round = placement.run_round

    def ponder(agenda, messages):
        run_round(agenda, messages)
        if len(messages) > 3:
            time.sleep(1.2)  # Postgres takes it for frozen, and ends its session.

    session = database._SESSION.replace(f"'{database.FROZEN_AFTER_S}s'", "'1s'")
    monkeypatch.setattr(database, "_SESSION", session)
    monkeypatch.setattr(writer, "FROZEN_AFTER_S", 1)
    monkeypatch.setattr(placement, "run_round", ponder)
    pool = await billet.new_pool()
    refs = [await pool.send(WORKLOAD, a_request(name)) for name in "abcdef"]
    await billet.start(["placement"])
    for ref in refs:
        assert (await answer_to(pool, ref))["type"] == "workload.waiting"
    assert [event["workload"] for event in pool.events.values()] == list("abcdef")
