"""Released workloads are in no cache, and everything still answers for them."""

import pytest
from msgspec.structs import replace

import billet
from tests.client.pools import a_report, a_request


@pytest.fixture
async def client(client):
    """Of `Job-0` to `Job-7`, the odd ones are released. A report still lists `Job-1`."""
    await client.configure(
        billet.QueueConfigured(name="default"),
        billet.QueueConfigured(name="lab"),
        billet.QueueConfigured(name="vision", parent="lab"),
    )
    await client.report("a", replace(a_report(cpu=64), ready=["Job-1"]))
    for n in range(8):
        request = replace(a_request(f"Job-{n}"), queue="vision" if n > 4 else "default")
        await client.place(request, ref=f"ask-{n}")
    for n in (1, 3, 5, 7):
        await client.release(f"Job-{n}", ref=f"delete-{n}")
    return client


async def test_a_resend_is_only_answered_again(client):
    assert (await client.place(a_request("Job-3"), ref="ask-3")).phase == "released"
    await client.report("b", a_report(cpu=64))
    assert (await client.place(a_request("job-3"))).target == "b"
    assert (await client.release("Job-3", ref="delete-3")).phase == "placed"
    assert (await client.summary()).phases == {"placed": 5, "released": 3}


async def test_show_explain_and_plan_know_a_released_workload(client):
    shown = await client.show("JOB-3")
    assert (shown.workload, shown.reason, shown.reality.leaving) == ("Job-3", "deleted", ["a"])
    assert (await client.explain("job-3")).phase == "released"
    plan = await client.plan([a_request("Job-3")])
    assert [(w.phase_before, w.phase) for w in plan.workloads] == [("released", "waiting")]
    assert (plan.before.phases["released"], plan.after.phases["released"]) == (4, 3)
    assert (await client.summary()).phases == {"placed": 4, "released": 4}


async def test_a_released_workload_stops_leaving_a_target_that_is_removed(client):
    await client.configure(billet.TargetRemoved(name="a", force=True))
    assert (await client.show("Job-3")).reality.leaving == []


async def test_find_puts_the_released_among_the_others(client):
    async def found(**request):
        reply = await client.query("find", request, billet.queries.Found)
        return reply.total, "".join(row.workload[-1] for row in reply.workloads)

    released, both = ["released"], ["released", "placed"]
    assert await found(phases=released) == (4, "1357")
    assert await found(phases=both) == (8, "01234567")
    assert await found(phases=both, offset=3, limit=3) == (8, "345")
    assert await found(phases=both, offset=99) == await found(phases=both, limit=0) == (8, "")
    assert await found(phases=both, queue="LAB") == (3, "567")
    assert await found(phases=released, queue="default") == (2, "13")
    assert await found(phases=released, name="B-5") == (1, "5")
    assert await found(phases=released, workloads=["JOB-7", "job-0", "\0"]) == (1, "7")
    assert await found(phases=both, target="a") == (4, "0246")
    for nothing in ({"name": "%"}, {"name": "\0"}, {"queue": "\0"}, {"workloads": ["\0"]}):
        assert await found(phases=released, **nothing) == (0, "")
