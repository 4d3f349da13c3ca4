"""Billet, the agent and the migrator look after a whole Proxmox cluster, with no script."""

import asyncio
import contextlib
import inspect
from pathlib import Path

import msgspec
import yaml

import billet
from billet import queries
from tests.support.agents import in_background
from tests.support.http import json_server
from tests.support.proxmox_cluster import AGENT_TOKEN, MIGRATOR_TOKEN
from tests.support.proxmox_lab import a_lab, table_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "proxmox-pool.yaml"
POLICY = msgspec.convert(
    yaml.safe_load(EXAMPLE.read_text()) | {"retry_after": "500ms", "max_moves": 4},
    billet.PoolConfigured,
)
REBALANCE = billet.Rebalance(threshold=20, after="200ms", cooldown="500ms", max_moves=4)
DRAINED = "pve-4"


class Fleet:
    def __init__(self, lab, client):
        self.lab, self.client = lab, client

    async def until(self, condition):
        """Fails at once if anything is overbooked. The stand-in checks that at every change."""
        async with asyncio.timeout(60):
            while not (await met if inspect.isawaitable(met := condition()) else met):
                assert not self.lab.overbooked
                await asyncio.sleep(0.1)

    async def is_known_to_billet(self):
        states = {state.workload: state async for state in self.client.workloads()}
        guests = {name: g.host for name, g in self.lab.guests.items() if not g.is_template}
        is_settled = all(state.phase in ("placed", "running") for state in states.values())
        return is_settled and {name: state.target for name, state in states.items()} == guests

    async def has_event(self, kind, workload, text):
        async with self.client.events(kind, follow=False) as events:
            return any([e.workload == workload and text in repr(e) async for e in events])

    async def has_state(self, host, state):
        request = queries.TargetsRequest()
        targets = (await self.client.query("targets", request, queries.Targets)).targets
        return any(target.name == host and state in target.states for target in targets)

    async def is_balanced(self):
        plan = await self.client.query("rebalance", queries.RebalanceRequest(), queries.Rebalancing)
        is_even = plan.gap_before <= REBALANCE.threshold
        return is_even and not (plan.moves or plan.broken) and await self.is_known_to_billet()

    async def after_reports(self, rounds):
        def so_far():
            return self.lab.calls[AGENT_TOKEN, "cluster/status"]

        end = so_far() + rounds
        await self.until(lambda: so_far() >= end)


async def test_a_cluster_is_adopted_drained_filled_and_mended_and_comes_to_rest(
    billet_url, pool_name, tmp_path
):
    lab = a_lab()
    grower, _, unlucky = (g for g in lab.guests_on(DRAINED) if g.name.startswith("app"))

    async with contextlib.AsyncExitStack() as stack:
        url = stack.enter_context(json_server(lab.respond))
        stack.callback(lambda: print(table_of(lab)))
        client = await stack.enter_async_context(billet.connect(billet_url, pool=pool_name))
        fleet = Fleet(lab, client)

        def start(program, token, *more):
            where = ("--url", url, "--nats", billet_url, "--pool", pool_name)
            log, env = tmp_path / f"{program}.log", {"BILLET_PROXMOX_TOKEN": token}
            return stack.enter_context(
                in_background(log, program, "proxmox", *where, *more, env=env)
            )

        # All are adopted.
        await client.configure(POLICY)
        start("agent", AGENT_TOKEN, "--interval", "300ms")
        migrator = start("migrator", MIGRATOR_TOKEN, "--concurrency", 4)
        await fleet.until(fleet.is_known_to_billet)
        assert len([state async for state in client.workloads()]) == 120

        # One grows, so that most hosts have no room for it.
        lab.change(grower.name, memory_gib=128)
        await fleet.until(lambda: fleet.has_event("workload.resized", grower.name, "128Gi"))

        # Its host is drained. The migrator is killed in the middle, and one migration fails.
        leaving = [guest.name for guest in lab.guests_on(DRAINED)]
        lab.change(unlucky.name, next_failure="no space left on device")
        lab.is_held = True
        await client.configure(billet.TargetCordoned(name=DRAINED, cordoned=True, drain=True))
        await fleet.until(lambda: len(lab.running()) == 4)
        migrator.kill()
        migrator.wait()
        start("migrator", MIGRATOR_TOKEN, "--concurrency", 4)
        log = tmp_path / "migrator.log"
        await fleet.until(lambda: log.read_text().count("that is under way") == 4)
        lab.is_held = False
        await fleet.until(lambda: not lab.guests_on(DRAINED))
        await fleet.until(fleet.is_known_to_billet)
        outcomes = {name: [task.status for task in lab.migrations(name)] for name in leaving}
        assert outcomes.pop(unlucky.name) == ["migration aborted", "OK"]
        assert outcomes == {name: ["OK"] for name in outcomes}
        assert len(lab.migrations()) == len(leaving) + 1
        assert "refused: no space left on device" in log.read_text()

        # It is rebooted, returns, and is filled again.
        lab.power(DRAINED, is_on=False)
        await fleet.until(lambda: fleet.has_state(DRAINED, "unhealthy"))
        lab.power(DRAINED, is_on=True)
        await client.configure(
            billet.TargetCordoned(name=DRAINED, cordoned=False),
            msgspec.structs.replace(POLICY, rebalance=REBALANCE),
        )
        await fleet.until(lambda: lab.guests_on(DRAINED))
        await fleet.until(fleet.is_balanced)

        # A pair that must be apart is parted.
        pair = [guest for guest in lab.guests_on("pve-1") if guest.name.startswith("web")][:2]
        for guest in pair:
            lab.change(guest.name, tags="billet.restart;billet.apart.web")
        await fleet.until(lambda: pair[0].host != pair[1].host)

        # The fleet comes to rest: nothing moves for longer than `after` and `cooldown`.
        await fleet.until(fleet.is_balanced)
        tasks = len(lab.tasks)
        await fleet.after_reports(6)
        assert (len(lab.tasks), lab.running(), lab.overbooked) == (tasks, [], set())
        assert await fleet.is_known_to_billet()
        assert not lab.migrations("ci-1") and not lab.migrations("db-1")
        assert sum(task.status != "OK" for task in lab.tasks) == 1
