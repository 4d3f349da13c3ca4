"""The recovery page's own commands, on a real dump; and `billet doctor`, on real faults."""

import json
import os
import re
import subprocess
import sys
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

import billet
from billet_services.doctor.bus import judge_server, judge_stream
from billet_services.doctor.clocks import judge_clock, offset_s
from billet_services.embedded.supervisor import embedded_billet
from tests.support.servers import SERVICES, Deployment, create_database, psql, run_billet
from tests.support.up import Up, is_alive

PAGE = (Path(__file__).parents[2] / "docs" / "operations" / "recovery.md").read_text()


def a_report(*ready):
    return billet.CapacityReported(
        observed_at=datetime.now(UTC),
        capacity={"cpu": 4},
        requested={"cpu": len(ready)},
        ready=list(ready),
    )


def examine(*options, env=None):
    """The doctor's exit code, and its messages that are not `ok`, by check."""
    done = run_billet("doctor", "--json", *options, env=env)
    assert done.stderr == ""
    complaints = {}
    for finding in map(json.loads, done.stdout.splitlines()):
        if finding["verdict"] != "ok":
            complaints.setdefault(finding["check"], []).append(finding["message"])
    return done.returncode, complaints


async def test_a_restore_by_the_runbook_adopts_what_runs_and_repeats_no_number(
    deployment, postgres, tmp_path
):
    back_up, restore, configure, doctor, resend, resume = re.findall(r"```sh\n(.*?)```", PAGE, re.S)

    def run(commands, on, code=0):
        path = os.pathsep.join(
            map(str, [Path(sys.executable).parent, postgres.bin_dir, os.defpath])
        )
        done = subprocess.run(
            ["sh", "-ec", textwrap.dedent(commands)],
            env=os.environ | on.env | {"PATH": path},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == code, done
        return done.stdout

    def write(name, *messages):
        (tmp_path / name).write_text(yaml.safe_dump_all(messages))

    deployment.start()
    async with billet.connect(deployment.nats_url) as client:
        await client.report("a", a_report())
        await client.report("b", a_report())
        for name in ("old", "deleted", "returned"):
            await client.place(billet.WorkloadRequested(workload=name, selector={"name": "a"}))
        await client.report("a", a_report("old", "deleted", "returned"))
        await client.release("returned")
        await client.place(billet.WorkloadRequested(workload="waited", gates=["approval"]))
        run(back_up, deployment)

        # All of this is lost with the database, but goes on running.
        await client.release("deleted")
        await client.report("a", a_report("old"))
        for name, target in (("returned", "a"), ("waited", "b"), ("new", "b")):
            last = await client.place(
                billet.WorkloadRequested(workload=name, selector={"name": target})
            )
            assert (last.type, last.target) == ("workload.placed", target)
        deployment.stop_services()

        urls = {"database_url": create_database(postgres), "nats_url": deployment.nats_url}
        with Deployment(tmp_path / "restored", **urls) as restored:
            assert "pool default is paused" in run(restore, restored)
            restored.start_services([name for name in SERVICES if name != "pending-cleanup"])
            write(
                "configuration.yaml", {"type": "pool.configured", "default_resources": {"cpu": 1}}
            )
            run(configure, restored)

            await client.report("a", a_report("old", "returned"))
            assert "default is paused, with no fresh report of b;" in run(doctor, restored, 1)
            assert (await client.place("eager")).reason == "paused"
            await client.report("b", a_report("waited", "new"))
            assert "is paused, and every target has reported" in run(doctor, restored, 1)

            write(
                "requests.yaml",
                *(
                    {"type": "workload.requested", "workload": n}
                    for n in ("old", "returned", "waited", "new")
                ),
                {"type": "workload.deleted", "workload": "deleted"},
            )
            run(resend, restored)
            run(resume, restored)
            restored.start_services(["pending-cleanup"])
            await client.place("eager", wait=True)
            assert examine(env=restored.env) == (0, {})
            states = {state.workload: state async for state in client.workloads()}

        async with client.events(follow=False) as stored:
            events = [event async for event in stored]

    assert {name: (state.phase, state.target) for name, state in states.items()} == {
        "old": ("running", "a"),
        "returned": ("running", "a"),
        "waited": ("running", "b"),
        "new": ("running", "b"),
        "deleted": ("released", None),
        "eager": ("placed", "a"),
    }
    since = events[events.index(last) + 1 :]
    assert min(event.seq for event in since) > last.seq
    assert {event.workload for event in since if event.type == "workload.placed"} == {"eager"}
    assert (
        min(states[name].attempt for name in ("returned", "waited", "new", "eager")) > last.attempt
    )


async def test_the_doctor_says_what_to_do_and_doing_it_helps(deployment, postgres):
    def sql(statement):
        return psql(postgres, statement, deployment.database_url)

    code, complaints = examine(env=deployment.env)
    assert (code, len(complaints["streams"])) == (1, 4)
    assert all(
        "run `billet migrate`" in m for m in complaints["migrations"] + complaints["streams"]
    )

    deployment.start(["placement", "capacity-reporting"])
    async with billet.connect(deployment.nats_url) as client:
        await client.report("a", a_report())
        for name in ("missing", "resized", "unreserved", "right"):
            await client.place(name, {"cpu": 1})
        deployment.stop_services()
        manager = client.connection.jsm()
        config = (await manager.stream_info("BILLET_REPORTS")).config
        await manager.update_stream(config, subjects=["billet.v1.report.default.>"])
    right = sql("SELECT * FROM reservations ORDER BY workload")
    sql("""DELETE FROM reservations WHERE workload IN ('missing', 'unreserved');
        UPDATE workloads SET document = document::jsonb - 'reserved' WHERE workload = 'unreserved';
        UPDATE reservations SET size = '{"cpu": 1}' WHERE workload = 'resized';
        INSERT INTO reservations VALUES ('default', 'a', 'ghost', '{}');
        INSERT INTO outbox VALUES ('default', 1, 'input.accepted', NULL, '', 1, 1);
        UPDATE pools SET seq = seq + 3600e6""")

    code, complaints = examine(env=deployment.env)
    assert code == 1
    assert complaints.keys() == {
        "services",
        "queries",
        "outbox",
        "reservations",
        "clocks",
        "streams",
    }
    assert complaints["streams"] == ["BILLET_REPORTS has the wrong subjects; run `billet migrate`"]
    [message] = complaints["reservations"]
    assert "'missing' lacks its reservation on a" in message
    assert "'resized' has a reservation of the wrong size" in message
    assert message.endswith("and 1 more; run `billet doctor --repair`")

    deployment.start(["query"])  # It migrates first.
    examine("--repair", env=deployment.env)
    assert sql("SELECT * FROM reservations ORDER BY workload") == right
    assert examine(env=deployment.env)[1].keys() == {"services", "outbox", "clocks"}


def test_a_schema_from_the_future_is_refused_by_a_service(deployment, postgres):
    deployment.migrate()
    psql(postgres, "UPDATE billet_schema SET version_num = '9999'", deployment.database_url)
    refusal = run_billet("run", "placement", env=deployment.env)
    assert refusal.returncode == 1
    assert "schema '9999'" in refusal.stderr and "run the newer Billet" in refusal.stderr


async def test_the_doctor_and_recovery_work_on_the_folder_of_an_embedded_billet(tmp_path):
    with embedded_billet(tmp_path, nats=0) as running:
        assert examine("--data-dir", tmp_path) == (0, {})
        assert "is in use" in run_billet("recover", "--data-dir", tmp_path).stderr
        next(child for child in running.children if child.name == "pending-cleanup").stop()
        async with billet.connect(running.nats_url) as client:
            await client.configure(billet.PoolConfigured(provision_timeout=1, on_overdue="release"))
            await client.report("a", a_report())
            for name in ("created", "forgotten"):
                await client.place(name, {"cpu": 1})
    assert "no Billet runs on" in run_billet("doctor", "--data-dir", tmp_path).stderr
    for outcome in ("is paused", "was paused already"):
        assert (
            f"pool newer {outcome}" in run_billet("recover", "newer", "--data-dir", tmp_path).stdout
        )

    # Both are overdue by now, but only the target can tell which of them was created.
    with Up(tmp_path, "--nats-port", "0", "--no-web") as up:
        assert not is_alive(up.pid_of("pending-cleanup"))
        async with billet.connect(up.url) as client, client.events("workload.released") as events:
            await client.report("a", a_report("created"))
            assert (await anext(events)).workload == "forgotten"
            phases = {state.workload: state.phase async for state in client.workloads()}
    assert phases == {"created": "running", "forgotten": "released"}
    assert not (tmp_path / "restored").exists()


@pytest.mark.parametrize(
    ("version", "max_payload", "verdict"),
    [
        ((2, 8, 4), 2**20, "failed"),
        ((2, 9, 0), 2**20, "ok"),
        ((2, 12, 0), 2**19, "failed"),
    ],
)
def test_a_nats_server_is_judged_by_its_version_and_its_limit(version, max_payload, verdict):
    assert judge_server(version, max_payload, "here").verdict == verdict


@pytest.mark.parametrize(
    ("version", "replicas", "is_sound"),
    [((2, 9, 10), 1, True), ((2, 9, 10), 3, False), ((2, 10, 27), 3, False), ((2, 15, 1), 3, True)],
)
def test_replicated_work_queues_on_an_old_server_get_a_warning(version, replicas, is_sound):
    config = {"name": "BILLET_INTENTS", "num_replicas": replicas, "max_bytes": -1}
    info = {"config": config, "state": {"messages": 0, "bytes": 0, "first_ts": "0001-01-01"}}
    assert (judge_stream(config, info, version).verdict == "ok") == is_sound


def test_a_clock_is_judged_by_its_skew_and_a_slow_round_trip_is_none():
    assert [offset_s(told, 100, 130) for told in (90, 115, 200)] == [-10, 0, 70]
    assert [judge_clock("NATS", s).verdict for s in (0, -10, 70)] == ["ok", "warning", "failed"]
    assert judge_clock("NATS", -10).message == "NATS is 10 s behind Postgres; run NTP on both"
