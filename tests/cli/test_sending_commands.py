import json
import os
import signal
import socket
import subprocess

import pytest
from click.testing import CliRunner

from billet_services.cli import main
from billet_services.formatting import printable
from tests.support.servers import BILLET, run_billet

FLEET = """\
type: target.configured
name: a
labels: {zone: no}
taints: [gpu]
---
type: capacity.reported
target: a
capacity: {cpu: 4, memory: 8Gi}
"""


@pytest.fixture
def env(billet_url, pool_name):
    return {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name}


@pytest.fixture
def run(env):
    def run(*arguments, input=None, code=0):
        result = CliRunner().invoke(main, arguments, input=input, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def jsonl(*messages):
    return "\n".join(map(json.dumps, messages))


def request(workload, **fields):
    return {"type": "workload.requested", "workload": workload, **fields}


def report(cpu, **fields):
    return {"type": "capacity.reported", "target": "a", "capacity": {"cpu": cpu}, **fields}


def test_apply_says_what_came_of_each_message_and_waiting_is_no_failure(run):
    file = jsonl(report(2), *(request(name, resources={"cpu": 2}) for name in "xy"))
    lines = run("apply", "-f", "-", input=file).stdout.splitlines()
    assert lines[:2] == ["a reported; available: cpu=2", "x is placed on a"]
    assert lines[2].startswith("y is waiting (insufficient_capacity)")
    assert lines[3] == "3 messages applied; workloads as answered: 1 placed, 1 waiting"


def test_apply_sums_up_a_gang_by_where_it_stands_at_the_end(run):
    members = (request(name, gang={"name": "g", "size": 2}) for name in ("One", "two"))
    deletion = {"type": "workload.deleted", "workload": "old"}
    lines = run("apply", "-f", "-", input=jsonl(report(2), *members, deletion)).stdout.splitlines()
    assert lines[1].startswith("One is waiting (gang_incomplete)")
    assert lines[-2:] == [
        "One is placed on a",
        "4 messages applied; workloads as answered: 2 placed, 1 released",
    ]


def test_scripts_can_read_sizes_and_the_codes_of_causes(run):
    size = {"memory": "1Gi", "disk": "1Ti", "cpu": "2"}
    applied = run("apply", "-f", "-", input=jsonl(report(2, capacity=size))).stdout
    assert applied.startswith("a reported; available: cpu=2, disk=1Ti, memory=1Gi\n")
    run("place", "w", "-r", "memory=2Gi", "-r", "disk=1Ti", "-r", "cpu=4", code=4)
    assert " memory=2Gi disk=1Ti cpu=4 " in run("workloads").stdout
    assert " insufficient:cpu, insufficient:memory\n" in run("explain", "w").stdout


@pytest.mark.parametrize("arguments", ["place w --gang g", "workloads w --line", "plan"])
def test_a_wrong_mix_of_options_shows_the_commands_usage(arguments):
    result = CliRunner().invoke(main, arguments, prog_name="billet")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"Usage: billet {arguments.split()[0]} ")


def test_apply_sends_nothing_of_a_file_with_a_fault(run):
    result = run("apply", "-f", "-", input=jsonl(request("a"), request("b", typo=1)), code=2)
    assert result.stderr.startswith("error: <stdin>:2: ")
    assert run("events").stdout == ""


def test_apply_names_the_line_of_a_rejection_and_goes_on(run):
    file = jsonl({"type": "workload.stopped", "workload": "ghost", "attempt": 1}, request("a"))
    result = run("apply", "-f", "-", "--json", input=file, code=1)
    assert result.stderr.startswith("error: <stdin>:1: ")
    assert [event["type"] for event in lines_of(result)] == ["input.rejected", "workload.waiting"]


def test_an_undated_report_counts_as_observed_after_the_lines_before_it(run):
    deletion = {"type": "workload.deleted", "workload": "w"}
    file = jsonl(report(1), request("w"), deletion, report(1), request("w"))
    assert lines_of(run("apply", "-f", "-", "--json", input=file))[-1]["phase"] == "placed"


def test_a_long_file_shows_progress_and_one_line_at_the_end(run):
    result = run(
        "apply", "-f", "-", input=jsonl(report(1), *(request(f"w{n}") for n in range(999)))
    )
    assert result.stdout == "1,000 messages applied; workloads as answered: 999 placed\n"
    assert "500 of 1,000 answered (50%)" in result.stderr


def test_place_prints_one_event_and_tells_waiting_by_its_exit_code(run):
    run("apply", "-f", "-", input=FLEET)
    flags = ["-r", "cpu=3", "-l", "zone=se", "-l", "zone=no", "--tolerate", "gpu", "--json"]
    [placed] = lines_of(run("place", "one", *flags, "-m", "image=a=b"))
    [waiting] = lines_of(run("place", "two", *flags, code=4))
    assert (placed["target"], placed["metadata"]) == ("a", {"image": "a=b"})
    assert waiting["reason"] == "insufficient_capacity"
    assert run("release", "one").stdout == "one is released (deleted)\n"
    assert lines_of(run("place", "two", *flags, "--wait"))[0]["target"] == "a"


def test_a_wait_ends_with_the_timeout_that_it_was_given(run):
    [state] = lines_of(run("place", "w", "--wait", "--timeout", "3s", "--json", code=4))
    assert state["reason"] == "no_eligible_target"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["place", "w", "-r", "memory=16GB"], 1, "16Gi"),
        (["place", "w", "-r", "cpu"], 2, "NAME=VALUE"),
        (["place", "w", "-r", "cpu=1", "-r", "cpu=2"], 2, "twice"),
        (["place", "w", "-l", "zone!=a"], 2, "LABEL=VALUE"),
        (["place", "w", "--gang", "g"], 2, "--gang-size"),
        (["place", "\udcff"], 1, "cannot be written as JSON"),
        (["place", "w", "--pool", "a.>"], 2, "not a pool name"),
        (["cordon", "*"], 2, "not a name"),
        (["events", "--type", "a b"], 1, "no event type"),
        (["apply", "-f", "missing.yaml"], 2, "No such file"),
        (["provisioner", "--create", " "], 2, "it is empty"),
    ],
)
def test_bad_arguments_get_their_cause_and_an_exit_code(run, arguments, code, cause):
    assert cause in run(*arguments, code=code).stderr


def test_the_switches_stop_and_restart_placement(run):
    run("report", "a", "-f", "-", input="capacity: {cpu: 4}")
    for number, (off, on, reason) in enumerate(
        [(["pause"], ["resume"], "paused"), (["cordon", "A"], ["uncordon", "a"], "no_eligible")]
    ):
        run(*off)
        assert reason in run("place", f"w{number}", code=4).stdout
        run(*on)
        assert run("place", f"w{number}", "--wait").stdout == f"w{number} is placed on a\n"


def test_events_are_filtered_by_type_and_workload(run):
    run("apply", "-f", "-", input=jsonl(report(1), request("One"), request("two")))
    run("release", "one")
    events = lines_of(run("events", "--workload", "ONE", "--json"))
    assert [event["type"] for event in events] == ["workload.placed", "workload.released"]
    assert run("events", "--type", "capacity.*").stdout.endswith("a reported; available: cpu=1\n")


def test_following_prints_the_past_then_the_new_and_ends_quietly_on_ctrl_c(run, env):
    run("release", "past")
    with subprocess.Popen(
        [*BILLET, "events", "--follow"],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as following:
        try:
            assert "past is released" in following.stdout.readline()
            run("release", "[bold]new")
            assert "[bold]new is released" in following.stdout.readline()
        finally:
            following.send_signal(signal.SIGINT)
        assert (following.wait(30), following.stderr.read()) == (130, "")


def test_a_whole_id_wins_over_an_end_as_soon_as_it_is_requested(run, env):
    run("release", "old-vm")
    command = [*BILLET, "events", "--follow", "--workload", "vm"]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as one:
        try:
            assert " old-vm is released" in one.stdout.readline()
            for name in ("vm", "old-vm", "vm"):
                run("release", name)
            assert [" vm is released" in one.stdout.readline() for _ in range(2)] == [True, True]
        finally:
            one.send_signal(signal.SIGINT)


def test_apply_and_events_work_without_the_query_service(run, env, deployment):
    env["BILLET_NATS_URL"] = deployment.start(["placement"]).nats_url

    applied = run("apply", "-f", "-", input=jsonl(request("w")))
    events = run("events", "--workload", "w")

    assert applied.stdout.endswith("workloads as answered: 1 waiting\n")
    assert "cannot check whether a workload has changed" in applied.stderr
    assert ("w is waiting" in events.stdout, "only a whole ID" in events.stderr) == (True, True)


def test_with_no_server_there_is_one_line_that_says_how_to_start_one():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        done = run_billet("place", "w", "--nats", f"127.0.0.1:{held.getsockname()[1]}")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (3, "")
    assert "billet up" in line


def test_users_text_cannot_steer_the_terminal(run):
    hostile = "\x1b]0;x\x07\x9b2J\u202e\U000e0041é"
    assert printable(hostile) == r"\x1b]0;x\x07\x9b2J\u202e\U000e0041é"
    run("report", "a", "-f", "-", input="capacity: {cpu: 4}")
    result = run("place", "w", "-m", f"note={hostile}", "--json")
    assert result.stdout.strip().isprintable()
    assert lines_of(result)[0]["metadata"] == {"note": hostile}


def test_the_shared_options_may_stand_before_the_command(run, env):
    run("report", "a", "-f", "-", input="capacity: {cpu: 4}")
    shared = ["--json", "--pool", env["BILLET_POOL"], f"--nats={env['BILLET_NATS_URL']}"]
    env.update(BILLET_POOL="another", BILLET_NATS_URL="not a URL")
    [placed] = lines_of(run(*shared, "--timeout", "1m", "place", "--", "--json"))
    assert (placed["workload"], placed["target"]) == ("--json", "a")
    assert "not a pool name" in run("--pool", "*", "agent", "proxmox", code=2).stderr
    assert "No such command 'nope'" in run("--pool", "a", "nope", code=2).stderr
