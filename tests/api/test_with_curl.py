"""A workload's whole life, with no client but curl."""

import json
import subprocess

from tests.api.streams import events_in
from tests.support.tools import installed_tool

ID = "/subscriptions/7/clusters//east"


def test_a_whole_life_with_a_dropped_stream(api, pool_name):
    pool, program = f"{api.url}/v1/pools/{pool_name}", installed_tool("curl")
    base = [program, "--silent", "--show-error", "--noproxy", "*", "--max-time", "60"]

    def start(path, *options):
        return subprocess.Popen([*base, *options, pool + path], stdout=subprocess.PIPE, text=True)

    def start_call(method, path, body=None):
        data = () if body is None else ("--json", json.dumps(body))
        return start(path, "--request", method, "--write-out", "\n%{http_code}", *data)

    def outcome(process):
        body, _, status = process.communicate()[0].rpartition("\n")
        return int(status), json.loads(body)

    def call(*arguments):
        return outcome(start_call(*arguments))

    def read_until(stream, kind):
        text = ""
        while not (text.endswith("\n\n") and f"event: {kind}\n" in text):
            text += (line := stream.stdout.readline())
            assert line, text
        stream.kill(), stream.communicate()
        return events_in(text)

    first_stream = start("/events?after=0", "--no-buffer")
    assert call("PUT", "/targets/east/report", {"capacity": {"cpu": 1}})[0] == 200
    status, state = call("PUT", f"/workloads/{ID}", {"resources": {"cpu": 2}})
    assert (status, state["workload"], state["reason"]) == (202, ID, "insufficient_capacity")
    before = read_until(first_stream, "workload.waiting")

    assert call("GET", f"/queries/explain?workload={ID}")[1]["causes"] == {"insufficient:cpu": 1}
    waiting = start_call("PUT", f"/workloads/{ID}?wait=50s", {"resources": {"cpu": 2}})
    call("PUT", "/targets/east/report", {"capacity": {"cpu": 8}})
    status, state = outcome(waiting)
    assert (status, state["type"], state["target"]) == (200, "workload.placed", "east")

    def send(kind, **fields):
        return call("POST", "/messages", {"type": f"workload.{kind}", "workload": ID} | fields)[1]

    second_stream = start("/events", "--no-buffer", "-H", f"Last-Event-ID: {before[-1]['seq']}")
    assert send("provisioned", target="east")["type"] == "workload.confirmed"
    assert send("resize_requested", resources={"cpu": 4})["type"] == "workload.resizing"
    assert call("GET", f"/workloads/{ID}")[1]["resizing"] == {"cpu": "4"}
    assert call("DELETE", f"/workloads/{ID}")[1]["type"] == "workload.released"
    assert call("GET", "/workloads/another")[0] == 404

    after = read_until(second_stream, "workload.released")
    assert before + after == events_in(start("/events?follow=false").communicate()[0])
