"""From creating a Job on the hub to its copy on a member, on three real control planes.

etcd syncs to disk. The Jobs go on running, so the members start their pods meanwhile.
"""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.processes import cpu_s, peak_mib
from tests.kubernetes.dispatching import Dispatching
from tests.kubernetes.job_clusters import TEAMS, job_clusters
from tests.support.kubelet import Watch
from tests.support.servers import Deployment

_ALONE, _BURST, _CLIENTS = 50, 500, 8
_REST_S = 0.5


class _Copies:
    """When each copy was first seen, and when it was first seen resumed."""

    def __init__(self) -> None:
        self.created: dict[str, float] = {}
        self.resumed: dict[str, float] = {}
        self._changed = threading.Condition()

    def on_change(self, _: str, copy: dict) -> None:
        with self._changed:
            self.created.setdefault(copy["metadata"]["name"], time.perf_counter())
            if not copy["spec"]["suspend"]:
                self.resumed.setdefault(copy["metadata"]["name"], time.perf_counter())
            self._changed.notify_all()

    def wait_for(self, count: int) -> None:
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.resumed) >= count, 600)


def measure(folder: Path) -> dict:
    with (
        Deployment(folder / "billet") as billet,
        job_clusters(folder, "hub", "east", "west", fsync=True) as (hub, east, west),
    ):
        billet.start()
        for cluster, part in ((hub, "hub"), (east, "member"), (west, "member")):
            cluster.install(part)
        with Dispatching(billet.nats_url, "jobs", folder, hub, east=east, west=west) as fleet:
            copies = _Copies()
            for member in (east, west):
                member.add_nodes(40, 8, "a100")
                fleet.enter_context(Watch(member, "/apis/batch/v1/jobs", copies.on_change))
            fleet.quotas(**dict.fromkeys(TEAMS, 128))
            fleet.report("30s")
            dispatcher = fleet.dispatch()
            fleet.until(lambda: "dispatching Jobs" in fleet.log("dispatcher"))
            began: dict[str, float] = {}

            def submit(number: int) -> None:
                began[str(number)] = time.perf_counter()
                fleet.submit(TEAMS[number % len(TEAMS)], str(number), "sleep infinity")

            for number in range(_ALONE):
                submit(number)
                copies.wait_for(number + 1)
                time.sleep(_REST_S)
            result = {
                f"{name}_ms": _spread([seen[job] - began[job] for job in began])
                for name, seen in (("created", copies.created), ("resumed", copies.resumed))
            }
            start, cpu_before = time.perf_counter(), cpu_s(dispatcher.pid)
            with ThreadPoolExecutor(_CLIENTS) as threads:
                list(threads.map(submit, range(_ALONE, _ALONE + _BURST)))
            copies.wait_for(_ALONE + _BURST)
            return result | {
                "burst_per_s": round(_BURST / (max(copies.resumed.values()) - start), 1),
                "dispatcher_cpu_ms": round((cpu_s(dispatcher.pid) - cpu_before) / _BURST * 1000, 1),
                "dispatcher_mib": peak_mib(dispatcher.pid),
            }


def _spread(seconds: list[float]) -> dict[str, int]:
    return {"p50": round(statistics.median(seconds) * 1000), "max": round(max(seconds) * 1000)}
