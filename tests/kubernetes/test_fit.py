"""The benchmark `kube-fit` at a small size: Billet and the real scheduler agree on what fits."""

import asyncio

from benchmarks import kube_fit
from benchmarks.gpu_cluster import GPU, GpuCluster
from billet import WorkloadRequested
from billet.messages import PodSet
from tests.support.kubernetes import a_node


def test_what_billet_places_is_bound_and_what_waits_could_not_be(cluster, billet_url):
    gpus, requests = kube_fit.seeded(cluster, seed=1, nodes=12, workloads=40)

    async def run():
        async with kube_fit.a_bench(gpus, billet_url) as bench:
            return await kube_fit.one_at_a_time(bench, requests, seed=1)

    counts = asyncio.run(run())
    assert (counts["bound_in_full"], counts["waiting_but_bindable"]) == (counts["placed"], 0)
    assert min(counts["placed"], counts["waiting"]) >= 10


def test_a_workload_that_sticks_in_a_burst_times_out_and_runs_later(cluster, billet_url):
    """Both fit only if the small pods share a node, and the scheduler spreads them."""
    nodes = [a_node(name, cpu="8", **{GPU: "8"}) for name in ("n1", "n2")]
    requests = [
        WorkloadRequested(workload="small", pods=[PodSet(count=2, resources={"cpu": 4, GPU: 4})]),
        WorkloadRequested(workload="whole", pods=[PodSet(resources={"cpu": 8, GPU: 8})]),
    ]
    gpus = GpuCluster(cluster, nodes)

    async def run():
        options = {"with_models": False, "ready_timeout_s": 8}
        async with kube_fit.a_bench(gpus, billet_url, **options) as bench:
            return await kube_fit.burst_with_recovery(bench, requests)

    counts = asyncio.run(run())
    assert (counts["placed"], counts["waiting"], counts["waiting_but_bindable"]) == (1, 1, 0)
    assert (counts["stuck"], counts["timed_out"], counts["stuck_and_ran_later"]) == (1, 1, 1)
