"""An agent that keeps running, with a real Billet, while either side comes and goes."""

import asyncio
import signal
from datetime import UTC, datetime

import httpx
import pytest

import billet
from billet.messages import NodeGroup
from billet_services.agents.reporting import Reporter
from billet_services.agents.snapshot import Snapshot
from tests.support.agents import in_background
from tests.support.proxmox import a_guest, a_host
from tests.support.servers import Deployment, free_port, run_billet

PATIENCE_S = 60


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not (value := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return value


async def test_one_report_leads_to_a_first_placement(proxmox, billet_url, pool_name):
    proxmox.resources = [a_host("pve-1"), a_guest(100, "web", maxcpu=15), a_host("pve-2")]
    env = proxmox.env | {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name}
    done = await asyncio.to_thread(
        run_billet, "agent", "proxmox", "--url", proxmox.url, "--once", env=env
    )
    assert (done.returncode, done.stderr) == (0, f"reported pve-1, pve-2 to the pool {pool_name}\n")
    async with billet.connect(billet_url, pool=pool_name) as client:
        assert (await client.place("db", {"cpu": 2})).target == "pve-2"
        adopted = await client.place("web", {"cpu": 15})
        assert (adopted.target, adopted.type != "workload.placed") == ("pve-1", True)


@pytest.fixture
def deployment(tmp_path, database_url):
    """With a NATS server of its own, which is not started yet."""
    with Deployment(tmp_path, database_url=database_url) as own:
        yield own


async def test_it_outlasts_an_outage_of_either_side(proxmox, deployment, tmp_path):
    proxmox.resources = [a_host("pve-1")]
    health = f"127.0.0.1:{free_port()}"
    env = proxmox.env | {"BILLET_NATS_URL": deployment.nats_url, "BILLET_HEALTH_ADDRESS": health}
    command = ("agent", "proxmox", "--url", proxmox.url, "--interval=200ms", "--timeout=2s")

    def readiness_is(status):
        async def check():
            async with httpx.AsyncClient(trust_env=False) as http:
                try:
                    return (await http.get(f"http://{health}/readyz")).status_code == status
                except httpx.TransportError:
                    return False

        return until(check)

    with in_background(tmp_path / "agent.log", *command, env=env) as agent:
        await readiness_is(503)
        await asyncio.to_thread(deployment.start, ("capacity-reporting", "placement"))
        await readiness_is(200)

        deployment.nats.kill()
        await readiness_is(503)
        await asyncio.to_thread(deployment.nats.start)
        await readiness_is(200)

        async with billet.connect(deployment.nats_url) as client:
            proxmox.failure = (500, {"data": None})
            await readiness_is(503)

            async def is_stale():
                state = await client.place("trial", {"cpu": 999})
                return state.reason == "capacity_unknown"

            await until(is_stale)
            proxmox.failure = None
            async with asyncio.timeout(PATIENCE_S):
                assert (await client.place("vm", {"cpu": 1}, wait=True)).target == "pve-1"
        agent.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(agent.wait, PATIENCE_S) == 0
    log = (tmp_path / "agent.log").read_text()
    assert "got 500" in log
    assert "Traceback" not in log
    assert "secret" not in log


async def test_a_report_that_billet_rejects_is_followed_by_one_that_is_not_current(
    proxmox, billet_url, pool_name
):
    proxmox.resources = [a_host("pve-1")]
    env = proxmox.env | {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name}
    async with billet.connect(billet_url, pool=pool_name) as client:
        names = {f"resource-{n}": 1 for n in range(64)}
        await client.report(
            "pve-1", billet.CapacityReported(observed_at=datetime.now(UTC), capacity=names)
        )
        done = await asyncio.to_thread(
            run_billet, "agent", "proxmox", "--url", proxmox.url, "--once", env=env
        )
        assert done.returncode == 1
        assert "limit of 64 resource names" in done.stderr
        assert (await client.place("vm", {"resource-1": 1})).reason == "capacity_unknown"


async def test_a_report_whose_nodes_billet_rejects_is_sent_again_as_totals(
    billet_url, pool_name, caplog
):
    class Collector:
        targets = ("east",)

        async def collect(self):
            return {"east": Snapshot({"cpu": 4000}, node_groups=[NodeGroup(name="twice")] * 2)}

    async with billet.connect(billet_url, pool=pool_name) as client:
        await Reporter(Collector(), {}).report(client)
        assert (await client.place("web", {"cpu": 4})).target == "east"
    assert "only its totals were taken" in caplog.text
