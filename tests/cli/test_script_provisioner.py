import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

import billet
from billet.events import RequestedPods
from billet.provisioner import OutcomeUnknown
from billet_services.cli.provisioner.scripts import run_command, variables_of
from tests.client.pools import a_report, a_request, reaches, state_of
from tests.support.servers import BILLET
from tests.support.up import is_alive
from tests.support.waiting import eventually

AWKWARD_ID = "a b; touch made $(touch made) `touch made` '\""
PLACED = billet.WorkloadPlaced(
    pool="p",
    time=datetime(2030, 1, 1, tzinfo=UTC),
    seq=7,
    workload=AWKWARD_ID,
    phase="placed",
    attempt=7,
    target="a",
    shard="shard-a",
    resources={"cpu": "1500m", "memory": "4Gi", "example.com/nic": "3"},
    metadata={"os-image": "debian"},
    needs_scale_up=False,
    previous_target=None,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


async def ending_of(command, timeout_s=60, event=PLACED):
    return await run_command(command, event, timeout_s=timeout_s, output=sys.__stderr__)


async def test_the_event_comes_as_data_and_never_as_code(folder, monkeypatch):
    monkeypatch.setenv("BILLET_RESOURCE_GPU", "left over")
    (await ending_of("cat > event; env > variables; echo $BILLET_WORKLOAD")).check()
    variables = set((folder / "variables").read_text().splitlines())
    assert billet.decode_event((folder / "event").read_bytes()) == PLACED
    assert variables >= {
        f"BILLET_WORKLOAD={AWKWARD_ID}",
        "BILLET_ATTEMPT=7",
        "BILLET_SHARD=shard-a",
        "BILLET_NEEDS_SCALE_UP=false",
        "BILLET_PREVIOUS_TARGET=",
        "BILLET_RESOURCE_MEMORY=4Gi",
        "BILLET_RESOURCE_EXAMPLE_COM_NIC=3",
        "BILLET_AMOUNT_CPU=1.5",
        "BILLET_AMOUNT_MEMORY=4294967296",
        "BILLET_METADATA_OS_IMAGE=debian",
    }
    assert "BILLET_RESOURCE_GPU=left over" not in variables
    assert not (folder / "made").exists()


async def test_devices_models_pods_and_scale_up_come_as_variables(folder, monkeypatch):
    monkeypatch.setenv("BILLET_DEVICES_NIC", "left over")
    pods = RequestedPods(
        count=4, resources={"memory": "1Ki"}, selector={"a/b": ["y", "x"]}, tolerations=["t"]
    )
    event = replace(
        PLACED,
        devices={"nvidia.com/gpu": ["0", "1"]},
        models={"gpu": AWKWARD_ID},
        pods=[pods, RequestedPods()],
        scale_up={"big pool": 2, "t4": 1},
    )
    command = 'env > variables; printf %s "$BILLET_SCALE_UP" > groups'
    (await ending_of(command, event=event)).check()
    variables = set((folder / "variables").read_text().splitlines())
    assert variables >= {
        "BILLET_DEVICES_NVIDIA_COM_GPU=0,1",
        f"BILLET_MODEL_GPU={AWKWARD_ID}",
        "BILLET_PODS=5",
        "BILLET_PODS_0_COUNT=4",
        "BILLET_PODS_0_RESOURCE_MEMORY=1Ki",
        "BILLET_PODS_0_AMOUNT_MEMORY=1024",
        "BILLET_PODS_0_SELECTOR_A_B=y,x",
        "BILLET_PODS_0_TOLERATIONS=t",
        "BILLET_PODS_1_COUNT=1",
        "BILLET_SCALE_UP_BIG_POOL=2",
    }
    assert (folder / "groups").read_text() == "2 big pool\n1 t4"
    assert "BILLET_DEVICES_NIC=left over" not in variables
    assert not (folder / "made").exists()


def test_a_move_has_its_size_its_metadata_and_the_hardware_of_its_destination():
    shared = {name: getattr(PLACED, name) for name in billet.WorkloadEvent.__struct_fields__}
    move = billet.WorkloadEvicting(
        **shared,
        reason="drain",
        for_workload=None,
        to="b",
        to_shard="b",
        devices={"gpu": ["3"]},
        models={"gpu": "t4"},
        resources={"memory": "1Ki"},
        metadata={"vmid": "7"},
    )
    variables = variables_of(move)
    assert (variables["BILLET_AMOUNT_MEMORY"], variables["BILLET_METADATA_VMID"]) == ("1024", "7")
    assert (variables["BILLET_DEVICES_GPU"], variables["BILLET_MODEL_GPU"]) == ("3", "t4")
    assert (variables["BILLET_PODS"], variables_of(PLACED)["BILLET_PODS"]) == ("", "")


async def test_a_command_may_say_which_devices_the_workload_really_got():
    assert (await ending_of("echo gpu=1")).devices() == {}
    said = await ending_of(r"printf 'gpu=2, 3\r\n\nnic=a' > $BILLET_ACTUAL_DEVICES_FILE")
    assert said.devices() == {"gpu": ["2", "3"], "nic": ["a"]}
    with pytest.raises(billet.Rejected, match="write lines like gpu=2,3"):
        (await ending_of("echo 2,3 > $BILLET_ACTUAL_DEVICES_FILE")).devices()


async def test_exit_75_declines_with_the_end_of_the_error_output():
    ending = await ending_of(r"seq 100000 >&2; printf 'no \377 disk\n' >&2; exit 75")
    with pytest.raises(billet.Declined, match=r"100000\nno . disk$"):
        ending.check()


@pytest.mark.parametrize("command", ["exit 1", "no-such-command", "kill -KILL $$"])
async def test_any_other_ending_has_an_unknown_outcome(command):
    with pytest.raises(OutcomeUnknown):
        (await ending_of(command)).check()


async def test_a_timeout_ends_all_that_the_command_started_and_is_never_a_success(folder):
    ending = await ending_of("trap 'exit 0' TERM; sleep 600 & echo $! > child; wait", timeout_s=1)
    with pytest.raises(OutcomeUnknown, match="timed out"):
        ending.check()
    await eventually(lambda: not is_alive(int((folder / "child").read_text())))


async def test_a_daemon_that_the_command_starts_is_left_running(folder):
    ending = await ending_of("sleep 600 & echo $! > child")
    child = int((folder / "child").read_text())
    assert (ending.code, is_alive(child)) == (0, True)
    os.kill(child, signal.SIGKILL)


@pytest.fixture
async def client(billet_url, pool_name):
    async with billet.connect(billet_url, pool=pool_name, timeout_s=60) as client:
        await client.report("a", a_report())
        yield client


@pytest.fixture
def provisioner(billet_url, pool_name, folder):
    @contextlib.contextmanager
    def start(*arguments):
        command = [*BILLET, "provisioner", "--nats", billet_url, "--pool", pool_name, *arguments]
        with (folder / "out").open("a") as out, (folder / "log").open("a") as log:
            process = subprocess.Popen(command, stdout=out, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    return start


async def test_scripts_confirm_refuse_fail_stop_and_resize(client, provisioner, folder):
    create = "case $BILLET_WORKLOAD in no) echo full >&2; exit 75;; broken) exit 1;; esac"
    sent = await client.connection.subscribe(f"billet.v1.provisioning.{client.pool}")
    stop, resize = "echo $BILLET_TO > stopped", "echo $BILLET_TARGET $BILLET_AMOUNT_CPU > resized"
    with provisioner("--create", create, "--stop", stop, "--resize", resize, "--json"):
        await client.place("no")
        await reaches(client, "no", "workload.waiting")
        assert json.loads((await sent.next_msg()).data)["message"] == "full"
        await client.release("no")
        await client.place("broken")
        await client.place(a_request("yes", movable=True))
        await reaches(client, "yes", "workload.confirmed")
        await client.report("b", a_report())
        async with client.events("workload.confirmed") as confirmed:
            await client.configure(billet.TargetCordoned(name="a", drain=True))
            await anext(event async for event in confirmed if event.target == "b")
            await client.resize("yes", {"cpu": "1500m"})
            await anext(event async for event in confirmed if not event.resizing)
    assert (folder / "resized").read_text() == "b 1.5\n"
    assert (folder / "stopped").read_text() == "b\n"
    assert (await state_of(client, "broken")).type == "workload.placed"
    runs = [json.loads(line) for line in (folder / "out").read_text().splitlines()]
    assert sorted(run["code"] for run in runs) == [0, 0, 0, 0, 1, 75]


async def test_every_script_is_told_the_shard_that_the_workload_is_on(client, provisioner, folder):
    record = "echo $BILLET_TYPE $BILLET_SHARD >> runs"
    await client.configure(billet.TargetConfigured(name="a", shard="Shard-A"))
    with provisioner("--create", record, "--migrate", record, "--resize", record):
        await client.place("vm")
        await reaches(client, "vm", "workload.confirmed")
        await client.configure(billet.TargetConfigured(name="b", shard="Shard-B"))
        await client.report("b", a_report())
        async with client.events("workload.confirmed") as confirmed:
            await client.move("vm", "b")
            await anext(event async for event in confirmed if event.target == "b")
            assert (await client.resize("vm", {"cpu": "1500m"})).shard == "Shard-B"
            await anext(event async for event in confirmed if not event.resizing)
    assert (folder / "runs").read_text().splitlines() == [
        "workload.placed Shard-A",
        "workload.evicting Shard-A",
        "workload.resizing Shard-B",
    ]


async def test_a_crash_loses_no_command_and_a_signal_lets_one_end(client, provisioner, folder):
    create = "echo $BILLET_ATTEMPT >> runs; until [ -e go ]; do sleep 0.1; done"
    runs = folder / "runs"
    runs.touch()
    placed = await client.place("w")
    try:
        with provisioner("--create", create):
            await eventually(runs.read_text)
        with provisioner("--create", create) as second:
            await eventually(lambda: runs.read_text() == f"{placed.attempt}\n" * 2)
            second.terminate()
            await eventually(lambda: "stopping once" in (folder / "log").read_text())
            (folder / "go").touch()
            assert await asyncio.to_thread(second.wait, 60) == 0
    finally:
        (folder / "go").touch()
    assert (await state_of(client, "w")).type == "workload.confirmed"
