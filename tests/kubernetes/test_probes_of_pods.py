"""Probes of workloads with `pods`, between a real Billet and a real scheduler."""

import asyncio
from contextlib import aclosing

import pytest

import billet
from billet.messages import PodSet
from billet_services.agents.kubernetes import probes
from billet_services.agents.kubernetes.api import Api
from billet_services.agents.kubernetes.kubeconfig import find_cluster
from billet_services.agents.kubernetes.placeholders import Placeholders
from tests.kubernetes.clusters import PLACEHOLDERS, kueue_gate, lift_gate
from tests.kubernetes.fleet import Fleet
from tests.support.kubernetes import a_node, tainted
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
TRAIN = {"count": 2, "resources": {GPU: 8}, "tolerations": [f"{GPU}=present"]}


@pytest.fixture
def fleet(cluster, billet_url, pool_name, tmp_path):
    """Two tainted nodes of each model, with 8 GPUs each."""
    for name in ("a100-1", "a100-2", "t4-1", "t4-2"):
        labels = {"model": name.partition("-")[0]}
        cluster.apply(a_node(name, labels=labels, spec=tainted(GPU, "present"), **{GPU: "8"}))
    with Fleet(billet_url, pool_name, tmp_path) as fleet:
        yield fleet


def request(fleet, workload, *pods):
    return fleet.send("workload", type="workload.requested", workload=workload, pods=pods)


def all_placeholders(cluster):
    return cluster.call("GET", PLACEHOLDERS)["items"]


def nodes_held(cluster):
    return sorted(filter(None, (pod["spec"].get("nodeName") for pod in all_placeholders(cluster))))


def test_a_workload_is_placed_once_all_its_placeholders_are_bound_on_its_model(cluster, fleet):
    fleet.configure(models={GPU: "model"})
    with kueue_gate(cluster):
        agent = fleet.connect("east", cluster, "--label=region=eu")
        request(fleet, "train", TRAIN | {"selector": {"model": ["t4", "a100"], "region": "eu"}})
        fleet.cause("train", "probe_gated")
    first, second = all_placeholders(cluster)
    lift_gate(cluster, first)
    cluster.until(lambda: nodes_held(cluster), "one to be bound")

    agent.kill()
    agent.wait()
    assert not fleet.events("train", "workload.placed")
    lift_gate(cluster, second)
    cluster.until(lambda: nodes_held(cluster) == ["t4-1", "t4-2"], "both to be bound")
    fleet.connect("east", cluster, "--label=region=eu")
    assert fleet.event("train", "workload.placed")["models"] == {GPU: "t4"}
    cluster.until(lambda: not all_placeholders(cluster), "a clean-up")


def test_all_placeholders_go_when_one_is_evicted_or_the_workload_is_released(cluster, fleet):
    with kueue_gate(cluster):
        fleet.connect("east", cluster)
        request(fleet, "evicted", TRAIN)
        fleet.cause("evicted", "probe_gated")
        name = all_placeholders(cluster)[0]["metadata"]["name"]
        cluster.call("DELETE", f"{PLACEHOLDERS}/{name}?gracePeriodSeconds=0")
        cluster.until(lambda: not all_placeholders(cluster), "the other to go")

        request(fleet, "released", TRAIN, {"count": 40, "tolerations": TRAIN["tolerations"]})
        fleet.cause("released", "probe_gated")
        assert len(all_placeholders(cluster)) == 42
        fleet.send("workload", type="workload.deleted", workload="released")
        cluster.until(lambda: not all_placeholders(cluster), "a clean-up")


def test_placeholders_that_are_only_partly_bound_give_their_nodes_back(
    cluster, fleet, billet_url, monkeypatch
):
    """The report has only totals, so Billet cannot know that the third pod has no node."""
    monkeypatch.setattr(probes, "PARTLY_BOUND_S", 3)
    fleet.send("config", type="target.configured", name="east", probe=True)
    totals = ("--target=east", f"--kubeconfig={cluster.agent}", "--no-nodes", "--once")
    assert fleet.start("east", "agent", "kubernetes", *totals).wait(90) == 0
    pods = PodSet(**TRAIN | {"count": 3, "selector": {"model": "a100"}})

    async def run():
        api = Api(find_cluster(str(cluster.agent), None), timeout_s=60)
        async with aclosing(api), billet.connect(billet_url, pool=fleet.pool) as client:
            prober = probes.Prober(api, "east", Placeholders("us", "billet-probes"), client)
            running = asyncio.create_task(prober.run())
            await client.place(billet.WorkloadRequested(workload="train", pods=[pods]))
            await eventually(lambda: nodes_held(cluster) == ["a100-1", "a100-2"])
            await eventually(lambda: not all_placeholders(cluster))
            running.cancel()

    asyncio.run(run())
    fleet.cause("train", "probe_unschedulable")
