import json

import pytest

import billet
from billet_services.cli.send import remove_pool
from tests.client.pools import a_report, a_request

FLEET = """
type: capacity.reported
target: a
capacity: {cpu: 4}
---
type: workload.requested
workload: vm
resources: {cpu: 1}
"""


async def test_a_plan_shows_what_a_removal_does(client):
    await client.report("a", a_report(cpu=1))
    for name in ("placed", "waiting", "gone"):
        await client.place(a_request(name))
    await client.release("gone")
    assert [one.reason for one in (await client.plan([billet.PoolRemoved()])).rejected] == [
        "in_use"
    ]

    messages = [billet.PoolRemoved(force=True), a_request("placed")]
    plan = await client.plan(messages)
    outcomes = {one.workload: (one.phase, one.reason) for one in plan.workloads}
    assert outcomes["waiting"] == ("released", "pool_removed")
    assert [(change.name, change.after) for change in plan.targets] == [("a", None)]

    [_, answer] = [answer async for answer in client.send_all(messages)]
    assert outcomes["placed"] == (answer.phase, answer.reason)
    assert plan.after.phases == (await client.summary()).phases == {"waiting": 1}


async def test_no_query_knows_a_removed_pool(client):
    await client.place(a_request("w"))
    assert client.pool in await client.pools()
    await client.remove_pool()
    assert client.pool not in await client.pools()
    assert [state async for state in client.workloads()] == []
    with pytest.raises(billet.Rejected, match="has no workload"):
        await client.show("w")


def test_the_command_needs_a_name_and_for_force_a_confirmation(run, pool_name):
    run("apply", "-f", "-", input=FLEET)
    assert "name the one pool" in run("remove-pool", code=2).output
    assert "name the one pool" in run("remove-pool", pool_name, "--pool", "other", code=2).output
    assert "(in_use)" in run("remove-pool", pool_name, code=1).output
    assert "add --yes" in run("remove-pool", pool_name, "--force", input="y\n", code=2).output
    assert "vm" in run("workloads").output

    answer = json.loads(run("--pool", pool_name, "remove-pool", "--force", "-y", "--json").output)
    assert (answer["type"], answer["name"]) == ("config.applied", pool_name)
    assert run("remove-pool", pool_name).output == (
        f"there is no pool {pool_name} to remove; check its name\n"
    )


def test_at_a_terminal_only_a_yes_forces_the_removal(run, pool_name, monkeypatch):
    monkeypatch.setattr(remove_pool, "is_at_a_terminal", lambda: True)
    run("apply", "-f", "-", input=FLEET)
    run("remove-pool", pool_name, "--force", input="\n", code=1)
    assert "vm" in run("workloads").output
    assert "is removed" in run("remove-pool", pool_name, "--force", input="y\n").output
