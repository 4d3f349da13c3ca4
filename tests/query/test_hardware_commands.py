"""The commands on pools with devices, nodes and models, as in the GPU how-to."""

from asyncio import to_thread

import pytest

import billet
from tests.query.test_commands import EXAMPLES, jsonl, lines_of
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


def pods(count, gpus):
    return "--pods", count, "-r", f"{GPU}={gpus}", "--node-tolerate", GPU


def test_hosts_tell_which_devices_were_given_and_what_is_left_on_them(run):
    applied = lines_of(run("apply", "-f", EXAMPLES / "gpu-hosts.yaml"))
    assert "finetune is placed on host-1: gpu:a100 on devices 0,1" in applied
    run("place", "third", "-r", "gpu=0.6", "-l", "model=t4", code=4)

    explained = run("explain", "third").stdout
    assert "free where it may go: 0.8 gpu:t4" in explained
    assert "fragmented:gpu" in explained and "2 devices with 0.4 free" in explained
    targets = lines_of(run("targets"))
    assert "host-1 gpu 2 devices with 1 free, 2 with 0" in targets
    totals = [line.split()[1] for line in targets if line.startswith("total")]
    assert totals == ["cpu", "gpu", "gpu:a100", "gpu:t4"]
    assert lines_of(run("targets", "host-1"))[-3:] == ["FREE DEVICES", "1 2, 3", "0 0, 1"]
    assert "gpu:t4 on device 1" in run("workloads", "notebook-2").stdout
    filled = lines_of(run("plan", "--fill", "-r", "gpu=0.6"))
    assert {"on gpu:a100 2 2", "runs out first fragmented:gpu fragmented:gpu"} <= set(filled)


def test_pods_go_where_nodes_hold_them_on_the_model_that_is_named_first(run):
    run("apply", "-f", EXAMPLES / "gpu-clusters.yaml")
    assert f"on {GPU}:a100 2 4" in lines_of(run("plan", "--fill", *pods(1, 8)))
    assert run("place", "tune", *pods(1, 8)).stdout.startswith("tune is placed on west: 1 pod")
    assert "4 nodes with 2 free" in run("explain", "tune").stdout

    models = ("--node-selector", "model=t4", "--node-selector", "model=a100")
    assert f"2 pods, {GPU}:t4" in run("place", "eval", *pods(2, 2), *models).stdout
    request = f"pods 2 pods of {GPU}=2, on model=t4 or a100, tolerating {GPU}"
    assert request in lines_of(run("show", "eval"))

    assert "scale up first by 2 nodes in a100" in run("place", "train", *pods(3, 8)).stdout
    west = lines_of(run("targets", "west"))
    assert f"a100 2 2 {GPU} 8 2 nodes with 0 free" in west
    assert west[-1].endswith("No node has room today for 2 of them.")


def test_a_large_cluster_and_a_large_workload_are_told_in_a_screenful(run):
    groups = [
        {
            "name": f"g{group}",
            "capacity": {"cpu": 96, "gpu": 8},
            "nodes": {f"n{group}-{n}": {"cpu": n, "gpu": n % 9} for n in range(50)},
        }
        for group in range(40)
    ]
    details = {"job": {"nodes": {f"n0-{n}": {"cpu": 1} for n in range(1, 50)}}}
    report = {"type": "capacity.reported", "target": "a", "capacity": {"cpu": 99, "gpu": 99}}
    report |= {"node_groups": groups, "ready": ["job"], "details": details}
    run("apply", "-f", "-", input=jsonl(report))
    run("place", "job", "-r", "cpu=49")

    assert len(lines_of(run("targets"))) < 25
    assert run("targets", "--all").stdout.count(" with less") == 2 * 40
    assert "... and 41 more; --json lists them" in lines_of(run("show", "job"))


async def test_a_scale_up_that_does_not_come_is_told_on_the_workload_and_the_target(run, client):
    group = {"name": "big", "capacity": {"gpu": 8}, "can_add": 1}
    report = {"type": "capacity.reported", "target": "a", "capacity": {"gpu": 0}}
    policy = {"type": "pool.configured", "ready_timeout": "100ms"}
    await to_thread(run, "apply", "-f", "-", input=jsonl(policy, report | {"node_groups": [group]}))
    train = [billet.PodSet(resources={"gpu": 8})]
    assert (await client.fill(pods=train)).at_ceiling.count == 1
    await client.place("train", pods=train)

    async def is_evicting():
        return (await client.show("train")).phase == "evicting"

    await eventually(is_evicting)
    events, shown, targets = [
        (await to_thread(run, *command)).stdout
        for command in (["events"], ["show", "train"], ["targets"])
    ]
    assert "(not_ready): no report showed it ready within ready_timeout" in events
    assert "raise the pool's ready_timeout" in shown
    assert "A scale-up did not come, so its ceiling is not counted until" in targets


@pytest.mark.parametrize("command", [["place", "w"], ["plan", "--fill"]])
def test_a_flag_about_nodes_needs_pods(run, command):
    assert "add --pods COUNT" in run(*command, "--node-selector", "a=b", code=2).stderr
