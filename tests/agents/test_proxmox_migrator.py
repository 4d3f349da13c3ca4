"""The migrator against a Proxmox that has state, and beside a provisioner."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

import billet
from billet import provisioner
from billet._transport.event_consumers import ConsumerInUse, has_migrator, retire_migrator
from billet_services.agents.proxmox.api import Api
from billet_services.agents.proxmox.identity import Identity
from billet_services.cli import main
from billet_services.migrator.proxmox import migration
from billet_services.migrator.proxmox.migrator import Migrator
from tests.operations.secured import secured_billet
from tests.support.http import json_server
from tests.support.proxmox_cluster import AGENT_TOKEN, LOCAL, MIGRATOR_TOKEN, Cluster, Guest, Host
from tests.support.waiting import eventually

MOVE = billet.decode_event(
    b"""{"type": "workload.evicting", "pool": "p", "seq": 1, "time": "2030-01-01T00:00:00Z",
    "workload": "web", "phase": "evicting", "attempt": 1, "queue": "default", "target": "pve-1",
    "shard": "pve-1", "reason": "drain", "rule": "", "for_workload": null, "to": "pve-2",
    "to_shard": "PVE-2"}"""
)


@pytest.fixture
def cluster():
    hosts = [Host("pve-1"), Host("PVE-2"), Host("pve-3")]
    cluster = Cluster(hosts, [Guest(100, "web", "pve-1", store=LOCAL)], ha_round_s=0.05)
    # A test may replace `respond`.
    with json_server(lambda request: cluster.respond(request)) as cluster.url:
        yield cluster


async def migrate(cluster, **options):
    async with aclosing(Api([cluster.url], MIGRATOR_TOKEN, ca_file=None, timeout_s=60)) as api:
        await Migrator(api, Identity(), **options).migrate(MOVE)


@pytest.mark.parametrize(
    ("guest", "options"),
    [
        ({}, {}),
        ({"hastate": "started"}, {}),
        ({"kind": "lxc", "is_running": False}, {}),
        ({"kind": "lxc", "tags": "billet.restart"}, {}),
        ({"kind": "lxc"}, {"restart_containers": True}),
    ],
)
async def test_it_returns_only_when_the_guest_has_arrived(cluster, guest, options):
    cluster.change("web", **guest)
    await migrate(cluster, **options)
    assert cluster.guests["web"].host == "PVE-2"
    await migrate(cluster, **options)
    assert [task.status for task in cluster.migrations()] == ["OK"]


@pytest.mark.parametrize(
    ("guest", "message"),
    [
        ({"next_failure": "thin pool is full"}, "thin pool is full"),
        ({"next_failure": "thin pool is full", "hastate": "started"}, "thin pool is full"),
        ({"lock": "backup"}, r"VM is locked \(backup\)"),
        ({"kind": "lxc"}, "tag it billet.restart"),
        ({"host": "pve-3"}, "has moved it to pve-3"),
    ],
)
async def test_a_guest_that_does_not_arrive_is_refused_with_the_cause(cluster, guest, message):
    cluster.change("web", **guest)
    with pytest.raises(billet.Declined, match=message):
        await migrate(cluster)
    assert cluster.guests["web"].host != "PVE-2"


async def test_of_two_guests_with_one_name_neither_is_moved(cluster):
    cluster.guests["twin"] = Guest(101, "Web", "pve-3")
    with pytest.raises(billet.Declined, match="100, 101 share that ID"):
        await migrate(cluster)
    assert not cluster.tasks


async def test_a_request_that_ha_never_takes_up_is_refused_in_the_end(cluster, monkeypatch):
    monkeypatch.setattr(migration, "TASK_WAIT_S", 0.05)
    cluster.change("web", hastate="started")
    cluster.ha_round_s = 3600
    with pytest.raises(billet.Declined, match="began no migration"):
        await migrate(cluster)


async def test_a_lost_answer_and_an_outage_neither_end_a_migration_nor_repeat_it(cluster):
    respond, failures = cluster.respond, []

    def unreliably(request):
        reply = respond(request)
        if cluster.tasks and len(failures) < 4:
            failures.append(request.path)
            return 596, b""
        return reply

    cluster.respond = unreliably
    await migrate(cluster)
    assert failures[0].endswith("/migrate")
    assert (cluster.guests["web"].host, len(cluster.tasks)) == ("PVE-2", 1)


async def test_a_source_that_dies_in_the_middle_ends_the_move(cluster):
    cluster.is_held = True
    moving = asyncio.create_task(migrate(cluster))
    await eventually(cluster.running)
    cluster.power("pve-1", is_on=False)
    with pytest.raises(billet.Declined, match="pve-1 is offline"):
        await moving


def test_the_agents_token_is_turned_down_before_any_move_is_taken(cluster, nats_url):
    command = ["migrator", "proxmox", "--url", cluster.url, "--nats", nats_url]
    result = CliRunner().invoke(main, command, env={"BILLET_PROXMOX_TOKEN": AGENT_TOKEN})
    assert result.exit_code == 1
    assert "the token lacks VM.Migrate on /vms" in result.stderr


@pytest.fixture
def secured(tmp_path):
    with secured_billet(tmp_path) as running:
        yield running


async def test_a_provisioner_leaves_moves_to_a_migrator_until_that_is_retired(secured, monkeypatch):
    """Both have only the shipped role `provisioner`."""
    monkeypatch.setattr("billet._provisioning.workers._LOOK_AGAIN_S", 0.05)
    done = asyncio.Queue()
    outages = [provisioner.OutcomeUnknown("the API is down")]

    def noting(action):
        async def note(order):
            if action == "migrate" and outages:
                raise outages.pop()
            done.put_nowait((action, order.workload))

        return note

    async with (
        secured.client("service") as client,
        secured.client("provisioner") as confined,
        asyncio.timeout(60),
    ):
        for host in ("a", "b"):
            report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 8})
            await client.report(host, report)
        migrating = asyncio.create_task(provisioner.run_migrator(confined, noting("migrate")))
        await eventually(lambda: has_migrator(confined.connection, confined.pool))
        providing = asyncio.create_task(
            billet.provision(confined, create=noting("create"), stop=noting("stop"))
        )

        async def create(workload):
            await client.place(workload, {"cpu": 1})
            assert await done.get() == ("create", workload)

        await create("first")
        await create("second")
        await client.send(billet.WorkloadMoveRequested(workload="first"))
        assert await done.get() == ("migrate", "first")
        with pytest.raises(ConsumerInUse):
            await retire_migrator(confined.connection, confined.pool)

        migrating.cancel()
        await asyncio.wait([migrating])
        await client.send(billet.WorkloadMoveRequested(workload="second"))
        await create("third")
        assert done.empty()
        assert await retire_migrator(confined.connection, confined.pool)
        assert await done.get() == ("stop", "second")
        providing.cancel()
