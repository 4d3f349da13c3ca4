"""The routes of an API without tokens."""

import asyncio
import socket

import nats
import pytest

from billet_services.api import limits
from tests.api.streams import stored
from tests.support.api import ApiServer
from tests.support.servers import free_port, run_billet
from tests.support.waiting import eventually

JSON = {"Content-Type": "application/json"}


async def report(http, cpu):
    return await http.put("/targets/a/report", json={"capacity": {"cpu": cpu}})


async def test_a_retry_places_once_although_the_api_was_killed(
    tmp_path, billet_url, pool_name, http
):
    request = {"json": {"resources": {"cpu": 1}}, "headers": {"Idempotency-Key": "run-7"}}

    async def is_known():
        return (await http.get("/workloads/job")).status_code == 200

    with ApiServer(tmp_path, billet_url) as doomed:
        async with doomed.client(pool_name) as client:
            unanswered = asyncio.create_task(client.put("/workloads/job?wait=1m", **request))
            await eventually(is_known)
            doomed.kill()
            with pytest.raises(Exception, match=r"disconnected|^$"):
                await unanswered
    await report(http, 8)
    first = (await http.put("/workloads/job?wait=1m", **request)).json()
    await http.delete("/workloads/job")
    assert (await http.put("/workloads/job", **request)).json()["type"] == "workload.released"
    attempts = {event["attempt"] for event in await stored(http, type="workload.placed")}
    assert attempts == {first["attempt"]}


async def test_one_key_for_two_workloads_gives_each_its_own_answer(http):
    await report(http, 8)
    puts = (http.put(f"/workloads/w{n}", headers={"Idempotency-Key": "1"}) for n in range(8))
    answers = [response.json()["workload"] for response in await asyncio.gather(*puts)]
    assert answers == [f"w{n}" for n in range(8)]


async def test_a_deletion_with_the_key_of_its_request_does_not_pass_for_done(http):
    await http.put("/workloads/job", headers={"Idempotency-Key": "run-7"})
    refused = await http.delete("/workloads/job", headers={"Idempotency-Key": "run-7"})
    assert (refused.status_code, refused.json()["reason"]) == (409, "outdated")
    for _ in range(2):
        done = await http.delete("/workloads/job", headers={"Idempotency-Key": "end-7"})
        assert (done.status_code, done.json()["phase"]) == (200, "released")


async def test_a_wait_that_runs_out_gives_the_state(http):
    response = await http.put("/workloads/vm?wait=100ms")
    assert (response.status_code, response.json()["type"]) == (202, "workload.waiting")


@pytest.mark.parametrize(
    ("path", "workload"),
    [
        ("a%2Fb/", "a/b/"),
        ("50%25%20%3F%23%C3%BC", "50% ?#ü"),
        ("workloads/a%252F", "workloads/a%2F"),
    ],
)
async def test_an_id_is_kept_as_it_was_sent(http, path, workload):
    await http.put(f"/workloads/{path}")
    assert (await http.get(f"/workloads/{path}")).json()["workload"] == workload


async def test_a_trace_is_continued(http, billet_url, pool_name):
    parent = f"00-{'ab' * 16}-{'cd' * 8}-01"
    async with await nats.connect(billet_url) as bus:
        sent = await bus.subscribe(f"billet.v1.intent.{pool_name}.>")
        await bus.flush()
        await http.put("/workloads/vm", headers={"traceparent": parent})
        assert (await sent.next_msg(30)).headers["traceparent"] == parent
    assert (await http.get("/queries/show?workload=vm")).json()["trace_id"] == "ab" * 16


async def test_a_query_by_parameters_is_the_one_by_a_body(http):
    await report(http, 8)
    text = "resources=cpu=2&selector=name=a&selector=name=b&preemptible=true&tolerations=x"
    body = {"resources": {"cpu": 2}, "selector": {"name": ["a", "b"]}, "preemptible": True}
    by_text = (await http.get(f"/queries/fill?{text}")).json()
    assert by_text == (await http.post("/queries/fill", json=body)).json()
    assert by_text["now"]["count"] == 4


async def test_a_body_as_windows_saves_it_is_read(http):
    for encoding in ("utf-8-sig", "utf-16"):
        body = '{\r\n"capacity": {"cpu": 3}}\r\n'.encode(encoding)
        answer = await http.put("/targets/a/report", content=body, headers=JSON)
        assert answer.json()["available"] == {"cpu": "3"}


BAD = [
    ("PUT /workloads/a", b'{"resource": {}}', 400, "did you mean resources"),
    ("PUT /workloads/a", b'{"resources": {"cpu": "2GB"}}', 400, "resources"),
    ("PUT /workloads/a", b'{"resources": {"cpu": NaN}}', 400, "finite"),
    ("PUT /workloads/a", b'{"priority": 1, "priority": 2}', 400, "twice"),
    ("PUT /workloads/a", b'{"workload": "b"}', 400, "the route says"),
    ("PUT /workloads/a", b'{"group": "\\ud800"}', 400, "surrogate"),
    ("PUT /workloads/a", b"[]", 400, "one object"),
    ("PUT /workloads/a", b"[" * 100_000, 400, "not JSON"),
    ("PUT /workloads/a", b" " * 600_000, 413, "512 KiB"),
    ("PUT /workloads/a?wait=soon", b"", 400, "wait: "),
    ("PUT /workloads/a?wait=1h", b"", 413, "up to 10m"),
    ("PUT /workloads/a?wiat=1s", b"", 400, "use wait"),
    ("PUT /workloads/%ff", b"", 400, "UTF-8"),
    ("GET /workloads/%00", b"", 400, "printable"),
    ("POST /workloads/a", b"", 405, "method"),
    ("PUT /targets/*/report", b"", 400, "not a name"),
    ("POST /messages", b"{}", 400, "no `type`"),
    ("POST /messages", b'{"type": "capacity.reported"}', 400, "`target`"),
    ("POST /messages", b'{"type": "target.cordoned", "name": "x"}', 404, "unknown"),
    ("GET /queries/upload.x", b"", 404, "not a query"),
    ("GET /queries/line?limit=many", b"", 400, "limit"),
    ("GET /queries/fill?resources=cpu", b"", 400, "NAME=VALUE"),
    ("POST /queries/show", b'{"workload": "\\ud800"}', 400, "JSON"),
    ("GET /events?after=x", b"", 400, "seq"),
    ("GET /events?after=1", b"", 410, "not all stored"),
    ("GET /events?type=a b", b"", 400, "no event type"),
    ("GET /nothing", b"", 404, "/openapi.json"),
]


async def test_bad_input_gets_a_problem_that_names_the_cause(http):
    for route, body, status, words in BAD:
        response = await http.request(*route.split(" ", 1), content=body, headers=JSON)
        assert response.headers["content-type"] == "application/problem+json", route
        assert (response.status_code, words in response.json()["message"]) == (status, True), (
            route,
            response.text,
        )


async def test_a_refusal_has_billets_reason(http):
    await report(http, 8), await http.put("/workloads/vm", json={"resources": {"cpu": 1}})
    response = await http.put("/workloads/vm", json={"resources": {"cpu": 2}})
    assert (response.status_code, response.json()["reason"]) == (409, "immutable")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "10.0.0.1"}, 421),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
    ],
)
async def test_a_web_page_cannot_drive_it(http, headers, status):
    response = await http.post("/messages", json={"type": "pool.paused"}, headers=headers)
    assert response.status_code == status
    assert (await http.get("/queries/summary")).json()["paused"] == (status == 200)


def test_endless_headers_are_cut_off(api):
    with socket.create_connection(("127.0.0.1", api.port), timeout=30) as connection:
        connection.sendall(b"GET /livez HTTP/1.1\r\nX: " + b"x" * limits.HEAD_BYTES)
        assert connection.recv(1000).startswith(b"HTTP/1.1 400")


def test_another_address_needs_tokens_or_the_flag():
    done = run_billet("api", "--host", "0.0.0.0", "--port", 0)
    assert (done.returncode, "--no-tokens" in done.stderr) == (1, True)


async def test_with_the_flag_it_keeps_its_checks_and_says_when_billet_is_away(tmp_path, start_nats):
    port = free_port()
    flags = "--no-tokens", "--allow-host", "API", "--timeout", "300ms"
    with ApiServer(tmp_path, f"nats://127.0.0.1:{port}", *flags) as api:
        async with api.client("default") as http:
            for host, status in (("api:80", 503), ("10.0.0.1", 503), ("rebound.example", 421)):
                response = await http.put("/workloads/a", headers={"Host": host})
                assert (response.status_code, "may still" in response.text) == (status, False)
            assert (await http.get(f"{api.url}/readyz")).status_code == 503

            async def is_connected():
                return (await http.get(f"{api.url}/readyz")).status_code == 200

            start_nats(port=port), await eventually(is_connected)
            response = await http.put("/workloads/a")
            assert (response.status_code, "may still be applied" in response.text) == (503, True)
