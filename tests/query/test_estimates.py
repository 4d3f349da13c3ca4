"""Estimated starts, through the query service and the commands."""

import asyncio
import json
from datetime import datetime, timedelta

from billet_services.api.access import visible_reply
from billet_services.wording.starts import start_in_words

POOL = """
- {type: capacity.reported, target: a, capacity: {gpu: 8}}
- {type: capacity.reported, target: b, capacity: {fpga: 1}}
- {type: workload.requested, workload: first, resources: {gpu: 8}, duration: 2h}
- {type: workload.requested, workload: second, resources: {gpu: 8}}
- {type: workload.requested, workload: secret, resources: {fpga: 1}, queue: blue}
- {type: workload.requested, workload: behind, resources: {fpga: 1}, queue: red}
"""


def test_the_commands_give_a_start_or_say_what_it_depends_on(run):
    run("apply", "-f", "-", input=POOL)
    line = " ".join(run("workloads", "--line").stdout.split())
    assert " in 2h insufficient_capacity" in line
    assert " depends on secret insufficient_capacity" in line
    assert "(in 2h), if durations hold" in run("explain", "second").stdout
    assert "it depends on secret, which has no duration" in run("explain", "behind").stdout
    assert "estimated" not in run("explain", "first").stdout

    placed_at = json.loads(run("show", "first", "--json").stdout)["intent"]["at"]
    starts_at = json.loads(run("explain", "second", "--json").stdout)["estimated_start"]
    waited = datetime.fromisoformat(starts_at) - datetime.fromisoformat(placed_at)
    assert waited == timedelta(hours=2)


async def test_a_confined_token_learns_no_id_of_another_queue(run, client):
    await asyncio.to_thread(run, "apply", "-f", "-", input=POOL)
    for reply in (await client.line(), await client.explain("behind")):
        assert "secret" in repr(reply)
        assert "secret" not in repr(seen := visible_reply(["red"], reply))
    assert "depends on 1 workload" in start_in_words(seen, seen.time)
    assert (await client.explain("behind", estimate=False)).no_estimate is None
