"""Each role and confinement does its job and nothing more."""

import asyncio
import json
import os
import uuid

import nats
import pytest
from click.testing import CliRunner

from billet.queries.catalogue import QUERIES
from billet_services.cli import main
from tests.api.streams import stored
from tests.support.api import ApiServer

GRANTS = {
    "viewer": "--role viewer",
    "requester": "--role requester",
    "operator": "--role operator",
    "provisioner": "--role provisioner",
    "agent": "--role agent",
    "agent-a": "--role agent --target A",
    "red": "--role requester --queue red",
    "blue": "--role requester --queue blue",
    "red-viewer": "--role viewer --queue red",
    "stranger": "--role operator",
}
READERS = {"viewer", "requester", "operator", "provisioner"}
REQUESTERS = {"requester", "operator"}
RED_READERS = READERS | {"red", "red-viewer"}
ALL_READERS = RED_READERS | {"blue"}


def message(kind, **fields):
    return {"type": kind} | fields


def about(workload):
    """The messages that change an existing workload."""
    return [
        message("workload.requested", workload=workload, queue=workload[:-4], resources={"cpu": 1}),
        message("workload.resize_requested", workload=workload, resources={"cpu": 1}),
        message("workload.move_requested", workload=workload, to="a"),
    ]


CONFIG = [
    message("pool.configured"),
    message("pool.paused", paused=False),
    message("pool.removed"),
    message("target.configured", name="b"),
    message("target.cordoned", name="b", cordoned=False),
    message("target.failed", name="none"),
    message("target.removed", name="none"),
    message("queue.configured", name="red", parent="red"),
    message("queue.removed", name="none"),
]
PROVISIONING = [
    message("workload.provisioned", workload="red-job", target="a"),
    message("workload.refused", workload="red-job", attempt=1),
    message("workload.stopped", workload="red-job", attempt=1),
    message("probe.answered", workload="red-job", target="a", answer="gated"),
]
OPEN_TO_ALL_QUEUES = {"pools": "", "summary": "", "queues": "", "find": "", "line": "", "fill": ""}
ABOUT_ONE = {"show": "?workload=red-job", "explain": "?workload=red-job"}
OF_ITS_OWN_QUEUES = {"history": "?workload=red-job", "stays": "", "usage": "?by=workload"}
OF_THE_WHOLE_POOL = dict.fromkeys(
    QUERIES.keys() - {"plan", *OPEN_TO_ALL_QUEUES, *ABOUT_ONE, *OF_ITS_OWN_QUEUES}, ""
) | {
    "match": "?workload=job",
    "drain": "?target=a",
    "without": "?targets=a",
}
REPORT = {"capacity": {"cpu": 8}}
TABLE = [
    ("PUT /workloads/red-new", {"queue": "red"}, REQUESTERS | {"red"}),
    ("PUT /workloads/plain", {}, REQUESTERS),
    ("PUT /workloads/red-old", {"queue": "red", "running_on": "a"}, REQUESTERS),
    ("PUT /workloads/red-new", {"queue": "red", "only_in_queues": ["red"]}, REQUESTERS | {"red"}),
    ("GET /workloads/red-job", None, RED_READERS),
    ("PUT /targets/a/report", REPORT, {"agent", "agent-a"}),
    ("PUT /targets/a.b/report", {}, {"agent"}),
    ("POST /messages", message("capacity.reported", target="A", **REPORT), {"agent", "agent-a"}),
    ("POST /messages", message("capacity.reported", target="b"), {"agent"}),
    *(("POST /messages", one, REQUESTERS | {"red"}) for one in about("red-job")),
    *(("POST /messages", one, {"operator"}) for one in CONFIG),
    *(("POST /messages", one, {"provisioner"}) for one in PROVISIONING),
    *((f"GET /queries/{name}", None, ALL_READERS) for name in OPEN_TO_ALL_QUEUES),
    *((f"GET /queries/{name}{text}", None, RED_READERS) for name, text in ABOUT_ONE.items()),
    *((f"GET /queries/{name}{text}", None, READERS) for name, text in OF_THE_WHOLE_POOL.items()),
    *((f"GET /queries/{n}{text}", None, ALL_READERS) for n, text in OF_ITS_OWN_QUEUES.items()),
    ("GET /queries/usage?by=workload&queue=red", None, RED_READERS),
    ("GET /queries/stays?queue=RED", None, RED_READERS),
    ("GET /queries/stays?only_in_queues=red", None, RED_READERS),
    ("POST /queries/find", {"queue": "red"}, RED_READERS),
    ("POST /queries/fill", {"without": ["a"]}, READERS),
    ("POST /queries/fill", {"messages": about("red-job")}, READERS),
    *(("POST /queries/plan", {"messages": [one]}, RED_READERS) for one in about("red-job")),
    ("POST /queries/plan", {"messages": CONFIG[:1]}, READERS),
    ("POST /queries/plan", {"messages": PROVISIONING[:1]}, READERS),
    ("GET /events?follow=false", None, ALL_READERS),
    ("POST /messages", message("workload.deleted", workload="red-new"), REQUESTERS | {"red"}),
    ("DELETE /workloads/red-job", None, REQUESTERS | {"red"}),
]


def token_command(file, words):
    return CliRunner().invoke(main, ["token", *words.split(), "--tokens", str(file)])


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, billet_url):
    folder = tmp_path_factory.mktemp("tokens")
    token_command(file := folder / "tokens.yaml", "create --role viewer")
    env = {"BILLET_LOG_LEVEL": "debug"}
    with ApiServer(folder, billet_url, "--tokens", file, env=env) as running:
        running.tokens = file
        yield running


@pytest.fixture
async def callers(guarded, pool_name):
    """A client for each grant, in a pool where each queue has a job."""
    clients = {}
    for name, options in GRANTS.items():
        pool = "another" if name == "stranger" else pool_name
        made = token_command(guarded.tokens, f"create {name}.{pool_name} {options} --pool {pool}")
        clients[name] = guarded.client(pool_name, made.stdout.strip())
    await clients["agent"].put("/targets/a/report", json=REPORT)
    for queue in ("red", "blue"):
        await clients["operator"].post("/messages", json=about(f"{queue}-job")[0])
    yield clients
    for client in clients.values():
        await client.aclose()


def is_refused(response):
    if response.status_code == 200 and response.url.path.endswith("/plan"):
        return "forbidden" in [one["reason"] for one in response.json()["rejected"]]
    assert response.status_code not in (401, 500, 503), response.text
    return response.status_code == 403


async def test_the_table(callers, guarded, billet_url):
    async with await nats.connect(billet_url) as bus:
        heard, said = await bus.subscribe("billet.>"), ""
        for route, body, allowed in TABLE:
            calls = (one.request(*route.split(), json=body) for one in callers.values())
            responses = dict(zip(callers, await asyncio.gather(*calls), strict=True))
            got_in = {name for name, response in responses.items() if not is_refused(response)}
            assert got_in == allowed, (route, body)
            for name in ("red", "red-viewer"):
                assert "blue-job" not in responses[name].text, (route, body)
            assert "red-job" not in responses["blue"].text or is_refused(responses["blue"])
            said += "".join(response.text for response in responses.values())
        while heard.pending_msgs:
            sent = await heard.next_msg()
            said += f"{sent.headers}{sent.data}"
    secrets = [one.headers["Authorization"].split("_")[1] for one in callers.values()]
    assert "red-job" in said and "refused" in guarded.log()
    assert not [one for one in secrets if one in said + guarded.log() + guarded.tokens.read_text()]


async def test_a_confined_token_sees_its_own_workloads(callers):
    red = callers["red"]
    assert [event["workload"] for event in await stored(red)] == ["red-job"]
    assert [one["workload"] for one in (await red.get("/queries/find")).json()["workloads"]] == [
        "red-job"
    ]
    await callers["blue"].put(
        "/workloads/blue-next", json={"queue": "blue", "resources": {"cpu": 7}}
    )
    freeing = {"messages": [message("workload.deleted", workload="red-job")]}
    for name, seen in (("red", ["red-job"]), ("viewer", ["red-job", "blue-next"])):
        plan = (await callers[name].post("/queries/plan", json=freeing)).json()
        assert [one["workload"] for one in plan["workloads"]] == seen


async def test_in_a_race_for_an_id_nobody_deletes_or_reads_the_others_workload(callers):
    async def race(workload):
        same_key = {"Idempotency-Key": "1"}
        path, red, blue = f"/workloads/{workload}", callers["red"], callers["blue"]
        await red.put(path, json={"queue": "red"})
        responses = await asyncio.gather(
            red.delete(path),
            blue.put(path, json={"queue": "blue"}, headers=same_key),
            red.delete(path, headers=same_key),
            red.delete(path),
        )
        assert all(responses[at].json().get("queue") != "blue" for at in (0, 2, 3))
        state = (await callers["viewer"].get(path)).json()
        assert (state["phase"] == "released") == (state["queue"] == "red")

    await asyncio.gather(*(race(uuid.uuid4().hex) for _ in range(20)))


async def test_a_revoked_token_stops_working_and_its_stream_ends(callers, guarded, pool_name):
    viewer = callers["viewer"]
    async with viewer.stream("GET", "/events") as stream:
        assert token_command(guarded.tokens, f"revoke viewer.{pool_name}").exit_code == 0
        await callers["operator"].delete("/workloads/red-job")
        assert b"\n: the token is unknown" in await stream.aread()
    response = await viewer.get("/queries/summary")
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


async def test_nobody_gets_in_while_the_file_is_broken_or_empty(callers, guarded):
    whole = guarded.tokens.read_bytes()
    for content, status in ((b"tokens: [", 503), (b"", 401), (whole, 200)):
        guarded.tokens.write_bytes(content)
        assert (await callers["viewer"].get("/queries/summary")).status_code == status


async def test_a_token_in_the_wrong_place_is_not_repeated(callers, guarded, pool_name):
    token = callers["viewer"].headers["Authorization"].split()[1]
    async with guarded.client(pool_name) as nobody:
        responses = [
            await nobody.get(f"/queries/summary?access_token={token}"),
            await nobody.get("/queries/summary", headers={"Authorization": token}),
            await callers["viewer"].get(f"/queries/summary?{token}"),
            await callers["viewer"].get(f"/workloads/{token}"),
        ]
    assert [response.status_code for response in responses] == [401, 401, 400, 404]
    assert token[7:40] not in guarded.log() + "".join(response.text for response in responses)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("create --role operator --queue red", "viewer and requester"),
        ("create --role viewer --target a", "only the role agent"),
        ("create ci --role viewer", "has a token named ci"),
        ("revoke other", "no token of that name"),
    ],
)
def test_a_wrong_token_command_changes_nothing(tmp_path, words, cause):
    token_command(file := tmp_path / "tokens.yaml", "create ci --role viewer --pool *")
    done = token_command(file, words)
    assert (done.exit_code > 0, cause in done.stderr) == (True, True)
    listed = json.loads(token_command(file, "list --json").stdout)
    assert [(one["name"], one["pools"]) for one in listed] == [("ci", ["*"])]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_change_keeps_who_may_read_the_file(tmp_path):
    token_command(file := tmp_path / "tokens.yaml", "create ci --role viewer")
    os.chown(file, 1, 2), file.chmod(0o640)
    token_command(file, "revoke ci")
    assert (file.stat().st_uid, file.stat().st_gid, file.stat().st_mode & 0o777) == (1, 2, 0o640)
