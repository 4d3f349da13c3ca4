"""Warnings as the commands print them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.query.test_commands import EXAMPLES, jsonl, lines_of, report, request

HOST = report("a", 8) | {"capacity": {"cpu": 8, "memory": "64Gi"}}
SLIP = request("vm", 1) | {"resources": {"memory": 4096}}


@pytest.mark.parametrize(
    "command",
    [
        ("place", "vm", "-r", "memory=4096"),
        ("place", "vm", "-r", "memory=4096", "--wait"),
        ("apply", "-f", "-"),
        ("plan", "-f", "-"),
        ("plan", "-f", "-", "--compare"),
        ("plan", "--fill", "-r", "memory=4096"),
        ("show", "vm"),
        ("explain", "vm"),
    ],
    ids=" ".join,
)
def test_a_warning_spoils_neither_the_json_nor_the_exit_code(run, command):
    run("apply", "-f", "-", input=jsonl(HOST, SLIP))
    result = run(*command, "--json", input=jsonl(SLIP))
    assert json.loads(result.stdout)
    [warning] = result.stderr.splitlines()
    assert warning.startswith("warning: workload ")
    assert warning.endswith("did you mean 4096Mi?")


def test_queues_and_targets_warn_of_their_settings_and_of_a_slow_clock(run):
    late = report("b", 8, observed_at=(datetime.now(UTC) - timedelta(minutes=7)).isoformat())
    queue = {"type": "queue.configured", "name": "q", "quota": {"cpus": 4, "cpu": 4}}
    applied = run("apply", "-f", "-", input=jsonl(HOST, late, queue))
    queues, targets = run("queues"), run("targets")
    assert "queue q: quota: no target has the resource cpus; did you mean cpu?" in queues.stderr
    assert "leaves out room that no queue can get" in queues.stdout
    assert "target b: it is stale because" in targets.stderr
    assert "clock" in targets.stderr
    assert applied.stderr == queues.stderr + targets.stderr


def test_place_says_that_a_request_can_never_fit_before_it_waits(run):
    run("apply", "-f", "-", input=jsonl(HOST))
    result = run("place", "big", "-r", "cpu=9", "--wait", "--timeout", "2s", code=4)
    assert "warning: workload big: can never fit" in result.stderr


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_no_example_gets_a_warning(run, path):
    files = ("-f", EXAMPLES / "gpu-jobs.yaml") * (path.stem == "gpu-gang") + ("-f", path)
    assert run("plan", "--offline", *files).stderr == ""


def test_workloads_marks_and_finds_one_that_two_targets_list(run):
    reports = (report(name, 8, ready=["twin"]) for name in "ab")
    run("apply", "-f", "-", input=jsonl(*reports, request("twin", 1), request("other", 1)))
    assert lines_of(run("workloads"))[-1].startswith(
        "1 listed twice; list them with --listed-twice"
    )
    _, row, gap, *_ = lines_of(run("workloads", "--listed-twice", "--overdue"))
    assert (row.split()[0], row.endswith("listed by a and b"), gap) == ("twin", True, "")
    assert "Remove the copy that should not be there" in run("show", "twin").stdout
