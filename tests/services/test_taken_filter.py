from billet_runtime import outages
from billet_runtime.telemetry import logs
from tests.support.ledger import WORKLOAD, a_request, answer_to
from tests.support.waiting import eventually


async def test_a_consumer_in_the_way_is_named_and_waited_out(billet, caplog, monkeypatch):
    monkeypatch.setattr(outages, "_LOG_EVERY_S", 0)
    monkeypatch.setattr(logs, "_quiet_until", {})
    pool, stream = await billet.new_pool(), billet.bus.jetstream()
    subject = pool.subject(WORKLOAD)
    await stream.add_consumer("BILLET_INTENTS", durable_name="stranger", filter_subject=subject)
    ref = await pool.send(WORKLOAD, a_request("w"))
    await billet.start(["placement"])
    await eventually(
        lambda: f"another consumer of BILLET_INTENTS reads pool {pool.name}" in caplog.text
    )
    await stream.delete_consumer("BILLET_INTENTS", "stranger")
    assert (await answer_to(pool, ref))["type"] == "workload.waiting"
