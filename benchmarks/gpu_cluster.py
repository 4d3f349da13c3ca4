"""A seeded GPU cluster on a real control plane, and workloads of one pod set for it.

There is no kubelet, so `GpuCluster.start` marks pods ready itself.
"""

import random
import time
from itertools import count

from billet import WorkloadRequested
from billet.messages import PodSet
from tests.support.kubernetes import RUNNING, ControlPlane, a_node, a_pod, requiring

GPU = "nvidia.com/gpu"
MODEL = "nvidia.com/gpu.product"
ZONE = "topology.kubernetes.io/zone"
GPU_TAINT, TEAM_TAINT = f"{GPU}=present", "dedicated=inference"
PODS = "/api/v1/namespaces/default/pods"
SIZES = {"a100": (8, 96, 680), "t4": (4, 48, 180), "": (0, 32, 120)}
"""By model: a node's GPUs, cores and GiB."""
MODELS = ("a100", "t4")
BACKOFF_S = 2
"""kube-scheduler tries a pod again after 1 s, if its verdict came before it saw a deletion."""


def random_nodes(chance: random.Random, how_many: int) -> list[dict]:
    """The first is cordoned, and the second is down. Every seventh holds few pods."""
    nodes = []
    for n in range(how_many):
        model = ("a100", "t4", "a100", "t4", "a100", "")[n % 6]
        gpus, cores, gibibytes = SIZES[model]
        taints = [GPU_TAINT] * bool(model) + [TEAM_TAINT] * (n % 12 == 3)
        taints += ["node.kubernetes.io/not-ready"] * (n == 1)
        labels = {"kubernetes.io/hostname": f"node-{n}", ZONE: chance.choice("ab")}
        spec = {"unschedulable": n == 0, "taints": [_taint(each) for each in taints]}
        size = {
            "cpu": f"{cores * 1000 - 310}m",
            "memory": f"{gibibytes * 2**20 - chance.randrange(64)}Ki",
            "pods": "5" if n % 7 == 6 else "110",
        }
        if model:
            labels[MODEL], size[GPU] = model, str(gpus)
        nodes.append(a_node(f"node-{n}", labels=labels, ready=n != 1, spec=spec, **size))
    return nodes


def random_workload(chance: random.Random, name: str) -> WorkloadRequested:
    gpus = chance.choice((0, 1, 1, 2, 2, 4, 4, 8))
    resources = {
        "cpu": f"{chance.randint(2000, 11_000) * max(gpus, 1)}m",
        "memory": f"{chance.randint(8, 60) * max(gpus, 1)}Gi",
    }
    selector = chance.choice(({}, {}, {}, {ZONE: "a"}, {ZONE: "b"}))
    tolerations = chance.choice(([], [GPU_TAINT]))
    if gpus:
        resources[GPU] = str(gpus)
        selector |= chance.choice(({}, {MODEL: "a100"}, {MODEL: "t4"}, {MODEL: ["t4", "a100"]}))
        tolerations = chance.choices(([GPU_TAINT], [GPU_TAINT, TEAM_TAINT], []), (12, 7, 1))[0]
    pods = chance.choice((1, 1, 1, 2, 2, 3, 4, 6))
    return WorkloadRequested(
        workload=name,
        pods=[PodSet(count=pods, resources=resources, selector=selector, tolerations=tolerations)],
    )


class GpuCluster:
    def __init__(self, plane: ControlPlane, nodes: list[dict]) -> None:
        self.plane = plane
        self._nodes = nodes
        self._numbers = count()
        for node in nodes:
            plane.call("POST", "/api/v1/nodes", node)

    def scatter_others(self, chance: random.Random) -> None:
        """Up to two pods on each node, which Billet knows nothing of."""
        for node in self._nodes:
            for _ in range(chance.randint(0, 2)):
                size = {
                    "cpu": f"{chance.randint(100, 12_000)}m",
                    "memory": f"{chance.randint(100, 40_000)}Mi",
                }
                if GPU in node["status"]["allocatable"]:
                    size[GPU] = chance.choice("0112")
                name, on = f"other-{next(self._numbers)}", node["metadata"]["name"]
                self.plane.call("POST", PODS, a_pod(name, node=on, **size))

    def create(self, workload: str, pods: PodSet) -> None:
        terms = [
            {"key": key, "operator": "In", "values": values_of(wanted)}
            for key, wanted in pods.selector.items()
        ]
        spec = {"tolerations": [_taint(each) for each in pods.tolerations]}
        spec |= requiring({"matchExpressions": terms}) if terms else {}
        for _ in range(pods.count):
            name, labels = f"pod-{next(self._numbers)}", {"labels": {"workload": workload}}
            pod = a_pod(name, workload=workload, metadata=labels, spec=spec, **pods.resources)
            self.plane.call("POST", PODS, pod)

    def is_bound(self, workload: str, *, since: float | None = None) -> bool:
        """The scheduler's verdict on all its pods. Given `since`, it has time for a second try."""

        def is_decided() -> bool:
            pods = self._pods_of(workload)
            if all(pod["spec"].get("nodeName") for pod in pods):
                return True
            is_late = since is None or time.monotonic() > since + BACKOFF_S
            return is_late and all(pod["status"].get("conditions") for pod in pods)

        self.plane.until(is_decided, f"a verdict on {workload}")
        return all(pod["spec"].get("nodeName") for pod in self._pods_of(workload))

    def could_bind(self, pods: PodSet) -> bool:
        """Offer the pods to the scheduler, and take them away again."""
        self.create("offer", pods)
        is_bound = self.is_bound("offer")
        self.delete("offer")
        return is_bound

    def start(self, workload: str) -> None:
        for pod in self._pods_of(workload):
            path = f"{PODS}/{pod['metadata']['name']}/status"
            self.plane.call("PATCH", path, {"status": RUNNING})

    def delete(self, workload: str) -> None:
        self.plane.call("DELETE", _path_of(workload), {"gracePeriodSeconds": 0})

    def _pods_of(self, workload: str) -> list[dict]:
        return self.plane.call("GET", _path_of(workload))["items"]


def values_of(wanted: str | list[str]) -> list[str]:
    return [wanted] if isinstance(wanted, str) else wanted


def _path_of(workload: str) -> str:
    return f"{PODS}?labelSelector=workload%3D{workload}"


def _taint(text: str) -> dict[str, str]:
    """It serves as its toleration too."""
    key, _, value = text.partition("=")
    return {"key": key, "value": value, "effect": "NoSchedule"}
