"""A Billet of its own, whose NATS confines clients to the subjects that docs/wire.md lists."""

import asyncio
import contextlib
import json

import pytest

import billet
from billet._transport import sender
from tests.client.pools import a_report, a_request, reaches
from tests.support.servers import Deployment, NatsServer, create_database
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("client-outages")

CONSUMER = "$JS.API.CONSUMER"
RIGHTS = {
    "agent": (["billet.v1.report.p.a"], ["capacity.updated", "input.*"]),
    "viewer": (
        [
            f"{CONSUMER}.CREATE.BILLET_EVENTS.history-p.billet.v1.event.p.>",
            f"{CONSUMER}.DELETE.BILLET_EVENTS.history-p",
        ],
        [">"],
    ),
    "provisioner": (
        [
            "billet.v1.provisioning.p",
            "billet.v1.query.p.>",
            f"{CONSUMER}.CREATE.BILLET_EVENTS.provisioner-p.billet.v1.event.p.>",
            "$JS.ACK.BILLET_EVENTS.provisioner-p.>",
        ],
        [">"],
    ),
}


@pytest.fixture(scope="module")
def own(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("confined")
    users = [{"user": "all", "password": "all"}]
    for name, (publish, events) in RIGHTS.items():
        subscribe = [f"_INBOX.{name}.>", *(f"billet.v1.event.p.{kind}" for kind in events)]
        rights = {"publish": publish, "subscribe": subscribe}
        users.append({"user": name, "password": name, "permissions": rights})
    config = folder / "roles.conf"
    config.write_text(
        json.dumps({"authorization": {"users": users}, "no_auth_user": "all"}, indent=1)
    )
    server = NatsServer(folder, config=config)
    server.start()
    try:
        with Deployment(folder, database_url=create_database(postgres), nats_url=server.url) as it:
            yield it.start(), server
    finally:
        server.stop()


@pytest.fixture
def connect_as(own, monkeypatch):
    def connect(user, pool="p"):
        monkeypatch.setenv("BILLET_NATS_INBOX_PREFIX", f"_INBOX.{user}")
        return billet.connect(
            own[1].url.replace("//", f"//{user}:{user}@"), pool=pool, timeout_s=60
        )

    return connect


@contextlib.asynccontextmanager
async def placement_stopped(own):
    [placement] = own[0].replicas("placement")
    await asyncio.to_thread(placement.stop)
    try:
        yield
    finally:
        await asyncio.to_thread(placement.start)


async def test_each_role_needs_no_more_than_its_subjects_and_is_told_of_a_denial(connect_as):
    async with connect_as("agent") as agent:
        assert (await agent.report("a", a_report())).target == "a"
        with pytest.raises(billet.Forbidden, match=r"billet\.v1\.report\.p\.b"):
            await agent.report("b", a_report())
    async with connect_as("all") as requester, connect_as("provisioner") as provisioner:
        providing = asyncio.create_task(billet.provision(provisioner, create=lambda event: None))
        for workload in ("one", "two"):
            await requester.place(workload)
            await reaches(requester, workload, "workload.confirmed")
        assert not providing.done()
        providing.cancel()
    async with connect_as("viewer") as viewer, viewer.events(follow=False) as events:
        assert "capacity.updated" in [event.type async for event in events]
    async with connect_as("viewer", pool="other") as viewer:
        with pytest.raises(billet.Forbidden):
            async with viewer.events() as events:
                await anext(events)
        with pytest.raises(billet.Forbidden):
            await billet.provision(viewer, create=print)


async def test_an_unanswered_message_is_sent_again_with_its_ref(own, pool_name, monkeypatch):
    monkeypatch.setattr(sender, "_RESEND_STORED_S", 0.1)
    async with billet.connect(own[1].url, pool=pool_name, timeout_s=None) as client:
        sent = await client.connection.subscribe(f"billet.v1.intent.{pool_name}.workload")
        async with placement_stopped(own):
            placing = asyncio.create_task(client.place("a"))
            refs = {(await sent.next_msg(30)).headers["Billet-Ref"] for _ in range(2)}
            impatient = billet.Client(client.connection, pool_name, timeout_s=1)
            with pytest.raises(billet.Unavailable, match="NATS holds the message"):
                await impatient.release("b")
        assert (await placing).workload == "a"
        assert len(refs) == 1


async def test_senders_followers_and_the_provisioner_outlast_a_restart_of_nats(own, pool_name):
    server, created = own[1], []
    async with (
        billet.connect(server.url, pool=pool_name, timeout_s=None) as client,
        billet.connect(server.url, pool=pool_name) as follower,
        follower.events("workload.placed") as events,
    ):
        await client.report("a", a_report())
        providing = asyncio.create_task(billet.provision(follower, create=created.append))
        await client.place("before")
        await reaches(client, "before", "workload.confirmed")
        # So that the follower is still away while the events happen.
        follower.connection.options["reconnect_time_wait"] = 3
        await asyncio.to_thread(server.stop)
        await eventually(lambda: not client.connection.is_connected)
        sending = asyncio.gather(*(client.send(a_request(f"w{n}")) for n in range(3)))
        await asyncio.to_thread(server.start)
        assert [answer.phase for answer in await sending] == ["placed"] * 3
        names = ["before", "w0", "w1", "w2"]
        heard = set()
        while len(heard) < len(names):
            heard.add((await anext(events)).workload)
        for name in names:
            await reaches(client, name, "workload.confirmed")
        assert sorted(event.workload for event in created) == sorted(heard) == names
        providing.cancel()


async def test_what_a_full_stream_refuses_is_sent_again(own, pool_name):
    async with billet.connect(own[1].url, pool=pool_name, timeout_s=60) as client:
        streams = client.connection.jetstream()
        config = (await streams.stream_info("BILLET_INTENTS")).config
        await streams.update_stream(config.evolve(max_msgs_per_subject=8))
        receipts = await client.connection.subscribe("_INBOX.>")
        names = [f"w{n}" for n in range(16)]
        try:
            answers = [answer async for answer in client.send_all(map(a_request, names))]
        finally:
            await streams.update_stream(config)
        assert [answer.workload for answer in answers] == names
        heard = [await receipts.next_msg() for _ in range(receipts.pending_msgs)]
        assert any(b"maximum messages per subject" in receipt.data for receipt in heard)
