import asyncio
import json
import re
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import billet
from billet_services.cli import main
from billet_services.cli.output import tables
from tests.support.servers import free_port
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
HOSTILE = "[bold]<b>%s{0}"


def lines_of(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def jsonl(*messages):
    return "\n".join(map(json.dumps, messages))


def report(target, cpu, **fields):
    return {"type": "capacity.reported", "target": target, "capacity": {"cpu": cpu}, **fields}


def request(workload, cpu, **fields):
    return {"type": "workload.requested", "workload": workload, "resources": {"cpu": cpu}, **fields}


def places(result):
    rows = json.loads(result.stdout)["workloads"]
    return {row["workload"]: row["target"] or row["reason"] for row in rows}


OUTCOMES = {
    "hosted-control-planes": {
        "fjord": "mgmt-2",
        "grove": "mgmt-1",
        "heath": "mgmt-2",
        "islet": "insufficient_capacity",
    },
    "proxmox-vms": {
        "files": "pve-1",
        "dns": "pve-2",
        "control-1": "pve-1",
        "control-2": "pve-2",
        "control-3": "pve-3",
        "worker-1": "pve-1",
        "worker-2": "pve-2",
        "warehouse": "insufficient_capacity",
    },
    "gpu-jobs": {"serving": "gpu-a1", "batch-1": "gpu-a2", "batch-2": "gpu-b1", "batch-3": "quota"},
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_each_example_is_planned_offline_and_applied_as_its_how_to_says(run, name):
    path = EXAMPLES / f"{name}.yaml"

    offline = run("plan", "--offline", "-f", path, "--json")
    run("apply", "-f", path)

    assert places(offline) == places(run("workloads", "--json")) == OUTCOMES[name]


def test_the_gang_example_reclaims_a_rack(run):
    run("apply", "-f", EXAMPLES / "gpu-jobs.yaml")
    assert "product 0 1 gpu 16 24 24 24 24 1" in lines_of(run("queues"))
    assert "queue product has a limit of 24 gpu" in run("explain", "batch-3").stdout
    planned = run("plan", "-f", EXAMPLES / "gpu-gang.yaml").stdout
    assert re.search(r"batch-2 +on gpu-b1 +evicting +gpu-b1 +reclaim for train-1", planned)

    run("apply", "-f", EXAMPLES / "gpu-gang.yaml")

    assert places(run("workloads", "--phase", "nominated", "--json")) == {
        "train-1": "gpu-b2",
        "train-2": "gpu-b1",
    }
    assert {"for train-1", "by reclaim"} <= set(lines_of(run("explain", "batch-2")))
    assert "batch-2" in run("explain", "train-2").stdout
    assert lines_of(run("workloads", "--line"))[1].startswith("1 batch-3 product")


def test_the_commands_tell_a_small_pool_in_full(run):
    fleet = report("a", 8, ceiling={"cpu": 16}, usage={"cpu": 4}), report("b", 1)
    run("apply", "-f", "-", input=jsonl(*fleet, request(HOSTILE, 2), request("huge", 99)))

    assert "a ready cpu ████▒▒░░········ 4 2 2 16 4 50%" in lines_of(run("targets"))
    assert lines_of(run("workloads", "--target", "a"))[1].startswith(f"{HOSTILE} placed a cpu=2")
    assert {"target a in no report", "room held reserved on a"} <= set(
        lines_of(run("show", HOSTILE))
    )
    assert "Why a won" in run("explain", HOSTILE).stdout
    assert "- a 2 (10) insufficient:cpu" in lines_of(run("explain", "huge"))
    filled = run("plan", "--fill", "-r", "cpu=2").stdout
    assert "Room for 1 more of cpu=2 now, and 5 at the ceiling." in filled
    assert "No: 1 of 1 workload would have no place." in run("plan", "--without", "a").stdout
    assert "has no workload 'nobody'" in run("show", "nobody", code=1).stderr


def test_a_large_fleet_is_told_in_a_screenful_unless_all_is_asked_for(run):
    fleet = [report(f"t{n:03}", 400, usage={"cpu": n}) for n in range(300)]
    messages = jsonl(*fleet, *(request(f"w{n}", 1) for n in range(40)), request("huge", 999))
    planned = lines_of(run("plan", "-f", "-", input=messages))
    run("apply", "-f", "-", input=messages)

    targets, explained = lines_of(run("targets")), lines_of(run("explain", "huge"))

    assert max(map(len, (planned, targets, explained))) < 50
    assert planned[1].startswith("huge waiting")
    assert targets[1].startswith("t299")
    assert "0 of 300 targets fit; ruled out: 300 insufficient:cpu" in explained
    assert run("targets", "--all").stdout.count(" ready ") == 300
    assert len(json.loads(run("explain", "huge", "--json").stdout)["targets"]) == 300


def test_an_empty_pool_is_no_failure(run):
    for command in ("targets", "workloads", "queues"):
        assert f"has no {command}" in run(command).stdout
    assert "The pool has no targets." in run("plan", "--fill", "-r", "cpu=1").stdout


def test_compare_sets_the_strategies_side_by_side(run):
    result = run("plan", "--offline", "--compare", "-f", EXAMPLES / "mixed-jobs.yaml")

    assert lines_of(result)[:3] == ["spread pack balance", "placed 3 3 4", "waiting 1 1 0"]


@pytest.mark.parametrize("question", [["--compare"], ["--fill", "-r", "cpu=1"]])
def test_every_kind_of_plan_lists_the_workloads_as_the_plain_one_does(run, question):
    file = jsonl(
        {"type": "pool.configured", "strategy": "pack"},
        *(report(name, 4) for name in "ab"),
        *(request(name, 1) for name in "xy"),
    )
    result = run("plan", "--offline", "--json", "-f", "-", *question, input=file)

    assert places(result) == {"x": "a", "y": "a"}


def test_an_offline_plan_needs_no_server():
    env = {"BILLET_NATS_URL": f"nats://127.0.0.1:{free_port()}"}
    fleet = ("-f", str(EXAMPLES / "mixed-jobs.yaml"))

    result = CliRunner().invoke(main, ["plan", "--offline", *fleet, "--without", "cpu-1"], env=env)

    assert (result.exit_code, result.stdout.splitlines()[-1][:3]) == (0, "No:")


def test_a_message_that_would_be_rejected_fails_the_plan_with_its_line(run):
    messages = jsonl(report("a", 1), {"type": "target.cordoned", "name": "b"})

    assert re.search(
        r":2: .*\(unknown_target\)", run("plan", "-f", "-", input=messages, code=1).stderr
    )


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("--offline", "--fill"),
        ("-r", "cpu=1"),
        ("--fill", "--without", "a", "--check"),
        ("--compare", "--without", "a"),
        ("--compare",),
        ("--fill", "--check"),
    ],
)
def test_plan_refuses_options_that_ask_no_one_question(run, arguments):
    assert "Error: " in run("plan", *arguments, code=2).stderr


def test_drain_waits_for_the_moves_and_says_what_stays(run, billet_url, pool_name):
    movers = (request(f"w{n}", 1, movable=True) for n in range(3))
    policy = {"type": "pool.configured", "max_moves": 1}
    run(
        "apply",
        "-f",
        "-",
        input=jsonl(policy, report("a", 8), *movers, request("fixed", 1), report("b", 8)),
    )
    assert "1 leaving" in run("drain", "a").stdout
    assert "1 leaving" in run("drain", "a", "--wait", "--timeout", "1s", code=4).stdout

    migrating = threading.Thread(target=asyncio.run, args=[migrate(billet_url, pool_name, 3)])
    migrating.start()
    stuck = lines_of(run("drain", "a", "--wait", code=4))
    migrating.join()

    assert stuck[0] == "a is draining: 1 cannot move"
    assert stuck[-1].startswith("fixed not_movable")
    run("release", "fixed")
    assert run("drain", "a", "--wait").stdout == "a is drained\n"


def test_a_drain_fails_while_the_report_lists_a_guest_that_billet_does_not_know(run):
    run("apply", "-f", "-", input=jsonl(report("a", 8, ready=["stranger"])))
    stuck = lines_of(run("drain", "a", "--wait", code=4))
    assert stuck[0] == "a is draining: 1 that Billet does not know"
    assert stuck[-1].startswith("stranger unknown")

    run("apply", "-f", "-", input=jsonl(report("a", 8)))

    assert run("drain", "a", "--wait").stdout == "a is drained\n"
    assert lines_of(run("targets"))[1].startswith("a drained cpu")


def test_a_drain_warns_that_it_cannot_see_into_a_stale_target(run):
    run("apply", "-f", "-", input=jsonl(report("a", 8, observed_at="2020-01-01T00:00:00Z")))

    assert "a has no fresh report" in run("drain", "a", "--wait").stderr


def test_a_checked_plan_fails_if_a_workload_would_have_no_place(run):
    fleet = jsonl(report("a", 8), report("b", 2), report("c", 1), request("w", 2))
    check = ("plan", "--offline", "-f", "-", "--check", "--without", "a")

    assert "Yes: " in run(*check, input=fleet).stdout
    assert "No: " in run(*check, "--without", "b", input=fleet, code=4).stdout
    assert not json.loads(run(*check, "--without", "b", "--json", input=fleet, code=4).stdout)[
        "fits"
    ]


def test_a_workload_that_billet_did_not_put_on_its_target_is_not_called_placed(run):
    drift = {"type": "workload.provisioned", "workload": "w", "target": "b"}
    file = jsonl(report("a", 8, not_ready=["off"]), report("b", 1), request("off", 1))
    assert "Plan: 1 adopted." in run("plan", "-f", "-", input=file).stdout
    applied = run("apply", "-f", "-", input=file + "\n" + jsonl(request("w", 2), drift))
    assert lines_of(applied)[-1].endswith("1 adopted, 1 drifted")

    off, explained = run("show", "off"), lines_of(run("explain", "w"))

    assert lines_of(off)[0] == "off is adopted on a"
    assert lines_of(off)[1].startswith("a lists it as not ready.")
    assert not re.search("placed|starting", off.stdout)
    assert lines_of(run("workloads", "off"))[1].endswith("adopted, not ready")
    assert explained[0] == "w has drifted from a to b"
    assert explained[2].startswith("Why a won")


def test_a_place_in_line_is_told_as_the_pools(run):
    queues = ({"type": "queue.configured", "name": name} for name in ("blue", "red"))
    waiting = (request(name, 1, queue=name) for name in ("blue", "red"))
    run("apply", "-f", "-", input=jsonl(*queues, *waiting))

    told = lines_of(run("explain", "red"))

    assert "number 2 of 2 in the pool's line, and number 1 of 1 in queue red" in told


def test_a_unique_end_of_an_id_will_do_and_a_whole_id_always_wins(run):
    red, blue, odd = "/groups/Red/clusters/Prod", "/groups/Blue/clusters/Prod", "/groups/50%_x"
    run("apply", "-f", "-", input=jsonl(*(request(name, 1) for name in (red, blue, odd))))

    for command in (["show"], ["explain"], ["events", "--workload"]):
        told = run(*command, "red/clusters/PROD").stdout
        assert (f"{red} is waiting" in told, blue in told) == (True, False)
        assert run(*command, "prod", code=1).stderr.splitlines() == [
            "error: 2 IDs end with 'prod'; give more of the one that you mean:",
            f"  {blue}",
            f"  {red}",
        ]
    assert run("show", "%_x").stdout.startswith(odd)
    for no_end in ("%", "_", "red", "", "\0"):
        assert "has no workload" in run("show", no_end, code=1).stderr

    run("release", "prod")

    assert run("show", "prod").stdout.startswith("prod is released")
    assert len(lines_of(run("events", "--workload", "prod"))) == 1


def test_only_the_first_of_many_ids_with_one_end_are_listed(run):
    run("apply", "-f", "-", input=jsonl(*(request(f"{n:02}/web", 1) for n in range(13))))
    run("release", "00/web")

    lines = run("show", "web", code=1).stderr.splitlines()

    assert (lines[1], lines[-2:]) == ("  01/web", ["  10/web", "  ... and 3 more"])


async def migrate(url, pool, count):
    async with billet.connect(url, pool=pool) as client:

        async def leaving():
            return (await client.drain_progress("a")).leaving

        for _ in range(count):
            [row] = await eventually(leaving)
            await client.send(billet.WorkloadProvisioned(workload=row.workload, target=row.to))


def test_on_a_terminal_a_table_folds_text_and_never_cuts_an_id(monkeypatch, capsys):
    monkeypatch.setattr(tables, "screen_width", lambda: 50)
    long_id = "/subscriptions/" + "x" * 32

    tables.print_table(("ID", ">N", "NOTE"), [("a\x1b[2J", "1", "word " * 12), (long_id, "22", "")])

    assert capsys.readouterr().out.splitlines() == [
        "ID         N  NOTE",
        "a\\x1b[2J   1  word word word word word word word",
        "              word word word word word",
        long_id,
        "          22",
    ]
