"""The shipped roles, on a real server: what each can do, and what the guards turn away."""

import asyncio
import json
import os
import subprocess
import time
from datetime import UTC, datetime

import pytest
import trustme

import billet
from billet import subjects
from billet._transport import event_consumers
from billet.errors import BilletError
from billet_services.embedded.binaries import find_nats_server
from tests.console.running import Console
from tests.operations.secured import DATABASE_PASSWORD, GENERATOR, SHIPPED, secured_billet
from tests.support.api import ApiServer
from tests.support.servers import BILLET, run_billet
from tests.support.up import eventually

pytestmark = pytest.mark.xdist_group("access")

AGENT = "agent-cluster-1"
OWN_REPORTS = subjects.report("default", "cluster-1")
FORGED_EVENT = subjects.event("default", "workload.placed")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_billet(tmp_path_factory.mktemp("secured")) as running:
        yield running


def a_report(**fields):
    return billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 64}, **fields)


async def is_denied(connection, subject, action):
    since = time.monotonic()
    await action
    await asyncio.sleep(0)
    await connection.flush()
    await connection.flush()
    try:
        connection.check(subject, since=since)
    except billet.Forbidden:
        return True
    return False


async def test_each_role_does_its_job_through_the_client(secured):
    async with (
        secured.client("operator") as operator,
        secured.client("requester") as requester,
        secured.client("provisioner") as provisioner,
        secured.client(AGENT) as agent,
        secured.client("viewer") as viewer,
        viewer.events("workload.*") as events,
        asyncio.timeout(60),
    ):
        await operator.configure(billet.TargetConfigured(name="cluster-1", shard="one"))
        await agent.report("cluster-1", a_report())
        await requester.place("before-the-provisioner", {"cpu": 1})
        created = asyncio.Queue()

        async def create(order):
            created.put_nowait((order.workload, order.shard))

        provisioning = asyncio.create_task(billet.provision(provisioner, create=create))
        assert await created.get() == ("before-the-provisioner", "one")
        await requester.place("vm", {"cpu": 1})
        assert await created.get() == ("vm", "one")
        async for event in events:
            if (event.type, event.workload) == ("workload.confirmed", "vm"):
                break
        await agent.report("cluster-1", a_report(ready=["vm"]))
        states = {state.workload: state.phase async for state in viewer.workloads()}
        assert states["vm"] == "running"
        await requester.release("vm")

        async with viewer.events("workload.*", follow=False) as stored:
            life = [event.phase async for event in stored if event.workload == "vm"]
        assert life == ["placed", "placed", "running", "released"]
        assert (await viewer.rebalance()).moves == []
        early = "before-the-provisioner"
        assert (await requester.move(early, "cluster-1")).target == "cluster-1"
        assert (await requester.resize(early, {"cpu": 1})).type == "workload.resized"
        async with secured.client("service") as service:
            manager = service.connection.jsm()
            name = event_consumers.provisioner_consumer("default")
            while True:  # Its acknowledgements get through too.
                if (await manager.consumer_info("BILLET_EVENTS", name)).ack_floor.consumer_seq:
                    break
                await asyncio.sleep(0.05)
        assert not provisioning.done()
        provisioning.cancel()


async def test_the_apis_login_serves_every_route_in_its_own_pools_only(secured, tmp_path):
    with ApiServer(tmp_path, secured.nats_url, env=secured.env("api")) as api:
        async with api.client("default") as http, api.client("other") as other:
            confirm = {"type": "workload.provisioned", "workload": "by-http", "target": "a.b"}
            replies = [
                await http.put("/targets/a.b/report", json={"capacity": {"disk": 1}}),
                await http.put("/workloads/by-http", json={"resources": {"disk": 1}}),
                await http.post("/messages", json=confirm),
                await http.get("/queries/pools"),
                await http.delete("/workloads/by-http"),
                await http.post("/messages", json={"type": "target.removed", "name": "a.b"}),
                await http.get("/events", params={"after": 0, "follow": False}),
            ]
            assert [reply.text for reply in replies if reply.status_code != 200] == []
            assert "by-http" in replies[-1].text
            refused = await other.put("/workloads/by-http", json={})
            assert (refused.status_code, refused.json()["reason"]) == (403, "forbidden")


def test_each_role_does_its_job_through_the_command(secured):
    report = {"type": "capacity.reported", "target": "cluster-1", "capacity": {"cpu": 64}}
    for login, command, text, printed in [
        (AGENT, "apply -f -", json.dumps(report), ""),
        ("operator", "uncordon cluster-1", None, "cluster-1"),
        ("requester", "place by-command -r cpu=1", None, "cluster-1"),
        ("viewer", "show by-command", None, "cluster-1"),
        ("viewer", "events", None, "by-command"),
        ("requester", "release by-command", None, "released"),
    ]:
        done = secured.run(login, *command.split(), input=text)
        assert (done.returncode, printed in done.stdout) == (0, True), (command, done.stderr)

    for command in (["pause"], ["remove-pool", "default"], ["failover", "cluster-1", "--yes"]):
        denied = secured.run("requester", *command)
        assert denied.returncode == 1
        assert "does not let these credentials use billet.v1.intent.default.config" in denied.stderr


async def test_the_viewer_role_is_enough_for_the_console_in_its_pool_and_no_other(
    secured, tmp_path
):
    with Console(tmp_path, secured.env("viewer")) as console:
        assert "too-large" not in console.get("/pools/default").text
        async with secured.client("service") as client:
            await client.report("cluster-1", a_report())
            await client.place("too-large", {"cpu": 1000})
        eventually(lambda: "too-large" in console.get("/pools/default").text)
        pages = ("waiting", "workloads", "queues", "targets/cluster-1", "workload?id=too-large")
        for path in (*pages, "fit?r.cpu=1"):
            assert console.get(f"/pools/default/{path}").status_code == 200
        assert "permissions violation" not in console.log()
        assert 'href="/pools/default">default' in console.get("/pools").text
        assert console.get("/pools/other").status_code == 403


async def test_a_provisioner_does_its_job_through_the_command(secured):
    async with secured.client(AGENT) as agent, secured.client("requester") as requester:
        await agent.report("cluster-1", a_report())
        async with requester.events("workload.confirmed") as events, asyncio.timeout(60):
            await requester.place("by-script")
            script = await asyncio.create_subprocess_exec(
                *BILLET,
                "provisioner",
                "--create",
                "true",
                env=os.environ | secured.env("provisioner"),
            )
            try:
                while (await anext(events)).workload != "by-script":
                    pass
            finally:
                script.terminate()
            assert await script.wait() == 0


SENDS = {
    subjects.config("default"): {"operator"},
    subjects.workload("default"): {"operator", "requester"},
    subjects.provisioning("default"): {"provisioner"},
    OWN_REPORTS: {AGENT},
    subjects.query("default", "workloads"): {"operator", "requester", "provisioner", "viewer"},
    event_consumers.api_subject("CREATE", "provisioner-default") + f".{FORGED_EVENT}": {
        "provisioner"
    },
    "$JS.ACK.BILLET_EVENTS.provisioner-default.0": {"provisioner"},
}
NOBODY_SENDS = [
    subjects.report("default", "cluster-2"),
    subjects.report("default", "cluster-1.more"),
    subjects.report("other", "cluster-1"),
    subjects.workload("other"),
    subjects.query("other", "workloads"),
    FORGED_EVENT,
    "_INBOX.neighbour.reply",
    *(f"$JS.API.STREAM.{verb}.BILLET_EVENTS" for verb in ("INFO", "PURGE", "DELETE", "MSG.GET")),
    "$JS.API.STREAM.CREATE.MINE",
    "$JS.API.CONSUMER.CREATE.BILLET_EVENTS",
    event_consumers.api_subject("CREATE", "history-default"),
    event_consumers.api_subject("CREATE", "history-default") + ".billet.v1.event.other.>",
    event_consumers.api_subject("CREATE", "history-default") + ".billet.v1.event.*.>",
    event_consumers.api_subject("DELETE", "provisioner-default"),
    event_consumers.api_subject("DELETE", "history-other"),
    event_consumers.api_subject("MSG.NEXT", "provisioner-other"),
    "$JS.ACK.BILLET_EVENTS.provisioner-other.1.1.1.1.0",
    "JS.BILLET.CONSUMER.DELETE.BILLET_EVENTS.provisioner-other",
]


@pytest.mark.parametrize("login", ["operator", "requester", "provisioner", AGENT, "viewer"])
async def test_a_role_has_its_own_subjects_and_no_others(secured, login):
    async with secured.client(login) as client:
        nats = client.connection
        allowed = [
            s for s in [*SENDS, *NOBODY_SENDS] if not await is_denied(nats, s, nats.publish(s))
        ]
        assert allowed == [subject for subject, logins in SENDS.items() if login in logins]
        for subject in (">", "billet.v1.event.*.>", subjects.event("other"), OWN_REPORTS, "$JS.>"):
            assert await is_denied(nats, subject, nats.subscribe(subject)), subject
        placed = FORGED_EVENT
        assert await is_denied(nats, placed, nats.subscribe(placed)) == (login == AGENT)


async def test_an_agent_hears_nobody_elses_replies(secured):
    async with secured.client(AGENT) as agent, secured.client("neighbour", "other") as neighbour:
        inboxes = await agent.connection.subscribe("_INBOX.>")
        await agent.connection.flush()
        await neighbour.place("private")
        assert [state.workload async for state in neighbour.workloads()] == ["private"]
        await agent.connection.publish(OWN_REPORTS, b"{}", reply="_INBOX.mine")
        assert (await inboxes.next_msg(30)).subject == "_INBOX.mine"


async def test_no_reply_or_delivery_goes_where_its_sender_could_not_publish(secured):
    """In one shared account, the first of these would purge the events."""
    aims = [
        "$JS.API.STREAM.PURGE.BILLET_EVENTS",
        "$JS.API.STREAM.MSG.DELETE.BILLET_EVENTS",
        subjects.event("default", "workload.lost"),
        subjects.event("other", "workload.lost"),
        subjects.report("default", "cluster-2"),
        subjects.workload("other"),
        subjects.provisioning("default"),
    ]
    async with (
        secured.client("service") as service,
        secured.client(AGENT) as agent,
        secured.client("viewer") as viewer,
    ):
        await agent.report("cluster-1", a_report())
        manager, strays = service.connection.jsm(), []

        async def notice(message):
            if message.subject in aims:
                strays.append(message.subject)

        await service.connection.subscribe(">", cb=notice)
        names = ("BILLET_INTENTS", "BILLET_PROVISIONING")
        before = [(await manager.stream_info(name)).state.last_seq for name in names]
        create = (
            event_consumers.api_subject("CREATE", "history-default")
            + f".{subjects.event('default')}"
        )
        for aim in aims:
            await agent.connection.publish(OWN_REPORTS, b"{}", reply=aim)
            await viewer.connection.publish(subjects.query("default", "workloads"), b"{}", aim)
            await viewer.connection.publish(create, b"{}", reply=aim)
            config = {"filter_subject": subjects.event("default"), "deliver_subject": aim}
            request = {"stream_name": "BILLET_EVENTS", "config": config | {"ack_policy": "none"}}
            made = await viewer.connection.request(create, json.dumps(request).encode(), 30)
            assert not json.loads(made.data).get("push_bound"), aim
            await viewer.connection.request(
                event_consumers.api_subject("DELETE", "history-default"), b"", 30
            )
        await agent.report("cluster-1", a_report())
        await viewer.query("workloads", {}, dict)
        await service.connection.flush()

        assert strays == []
        assert [(await manager.stream_info(name)).state.last_seq for name in names] == before
        events = (await manager.stream_info("BILLET_EVENTS")).state
        assert (events.first_seq, events.messages) == (1, events.last_seq)


async def test_publish_headers_erase_and_hide_nothing(secured):
    async with secured.client(AGENT) as agent, secured.client("requester") as requester:
        for client, subject in ((agent, OWN_REPORTS), (requester, subjects.workload("default"))):
            receipt = await client.connection.request(
                subject, b"{}", 30, headers={"Nats-Rollup": "all"}
            )
            assert "rollup not permitted" in json.loads(receipt.data)["error"]["description"]

        # An event's message ID is `pool:seq`, but IDs count only within one stream.
        await requester.connection.request(
            subjects.workload("default"), b"{}", 30, headers={"Nats-Msg-Id": "known-ref"}
        )
        assert (await requester.release("unknown", ref="known-ref")).phase == "released"


def test_both_servers_are_verified_and_no_secret_is_logged(secured, tmp_path):
    trustme.CA().cert_pem.write_to_path(stranger := tmp_path / "stranger.pem")
    env, url = secured.deployment.env, secured.database_url
    direct = env | {"BILLET_DATABASE_URL_FILE": ""}
    printed = secured.deployment.logs(lines=10_000)
    for settings, complaint in [
        (env | {"BILLET_NATS_TLS_CA": str(stranger)}, "TLS with tls://"),
        (env | {"BILLET_NATS_NKEY_FILE": ""}, "refused the credentials"),
        (
            direct
            | {"BILLET_DATABASE_URL": url.replace(str(secured.folder / "ca.pem"), str(stranger))},
            "TLS with Postgres failed",
        ),
        (direct | {"BILLET_DATABASE_URL": url.replace("verify-full", "disable")}, "no encryption"),
    ]:
        done = run_billet("doctor", env=settings)
        assert (done.returncode != 0, complaint in done.stdout) == (True, True), done
        printed += done.stdout + done.stderr
    assert DATABASE_PASSWORD not in printed
    assert (secured.folder / "service.nk").read_text().strip() not in printed


def test_the_shipped_configuration_is_current_and_valid():
    logins = (SHIPPED / "logins.toml").read_text()
    assert (SHIPPED / "accounts.conf").read_text() == GENERATOR["configuration"](logins)
    passwords = {login.password_env: "word" for login in GENERATOR["read_logins"](logins).values()}
    check = [find_nats_server(), "-t", "-c", SHIPPED / "nats-server.conf"]
    assert subprocess.run(check, env=os.environ | passwords, capture_output=True).returncode == 0
    assert subprocess.run(check, capture_output=True).returncode != 0, "it has default passwords"


@pytest.mark.parametrize(
    ("login", "complaint"),
    [
        ('roles = ["viewer"]\npools = ["*"]\npassword_env = "A"', "not a pool name"),
        ('roles = ["viewer"]\npassword_env = "A"', "give it its pools"),
        ('roles = ["viewer"]\npools = ["a"]', "one of password_env"),
        ('roles = ["agent"]\npools = ["a"]\npassword_env = "A"', "targets go together"),
        ('roles = ["agent"]\npools = ["a"]\ntargets = [">"]\npassword_env = "A"', "not a name"),
        ('roles = ["admin"]\npools = ["a"]\npassword_env = "A"', "admin"),
        ('roles = ["viewer"]\npools = ["a"]\npassword_env = "A}"', "password_env"),
    ],
)
def test_a_login_that_could_get_more_than_was_meant_is_refused(login, complaint):
    with pytest.raises(BilletError, match=f"login 'mine': .*{complaint}"):
        GENERATOR["configuration"](f"[mine]\n{login}")
