"""One cluster's Jobs and pods, as the dispatcher watches and changes them."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import Raw, Struct

from billet_services.agents.kubernetes.api import Api
from billet_services.agents.kubernetes.mirror import Mirror
from billet_services.agents.kubernetes.objects import Metadata
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Json
from billet_services.dispatcher.marks import JobId

T = TypeVar("T")

Wake = Callable[[JobId], None]

_CALLS_AT_ONCE = 16


class _Phase(Struct, frozen=True):
    phase: str = ""


class Pod(Struct, frozen=True):
    metadata: Metadata
    status: _Phase = _Phase()


class Cluster:
    """Each cluster has its own limit on calls, so that a silent one holds up no other."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def get(self, path: str, kind: type[T]) -> T:
        async with self._slots:
            return await self.api.get(path, kind)

    async def write(self, method: str, path: str, body: Json, kind: type[T]) -> T:
        async with self._slots:
            return await self.api.write(method, path, body, kind)

    async def patch(self, job: Job, patch: Json, annotations: Mapping[str, str | None] = {}) -> Job:
        """This, `patch_status` and `delete` get 409 if the object has changed since it was read."""
        metadata = {"resourceVersion": job.metadata.resource_version, "annotations": annotations}
        return await self.write("PATCH", job.path, patch | {"metadata": metadata}, Job)

    async def patch_status(self, job: Job, status: Json) -> Job:
        patch = {"metadata": {"resourceVersion": job.metadata.resource_version}, "status": status}
        return await self.write("PATCH", f"{job.path}/status", patch, Job)

    async def delete(self, path: str, metadata: Metadata) -> None:
        """A Job stays until its pods are gone."""
        options = {
            "propagationPolicy": "Foreground",
            "preconditions": {"uid": metadata.uid, "resourceVersion": metadata.resource_version},
        }
        await self.write("DELETE", path, options, Raw)

    async def marked_with(self, job_id: JobId, path: str, kind: type[T]) -> list[T]:
        async with self._slots:
            return await self.api.list_all(path, kind, f"{marks.JOB_UID}={job_id.uid}")


class LivePods:
    """The pods of a hub's Jobs on one cluster that have not ended."""

    def __init__(self, cluster: Cluster, hub_id: str, wake: Wake) -> None:
        self._cluster = cluster
        self.mirror = Mirror(
            cluster.api,
            "/api/v1/pods",
            Pod,
            f"{marks.HUB}={hub_id}",
            key_of=_job_unless_ended,
            on_change=lambda pod: wake_marked(wake, pod.metadata),
        )

    def orphans(self, job_id: JobId) -> list[Metadata]:
        """The pods that nothing else will stop, as after `kubectl delete --cascade=orphan`."""
        pods = (pod.metadata for pod in self.mirror.of(job_id))
        return [pod for pod in pods if not pod.controller and not pod.deletion_timestamp]

    async def remove_orphans(self, job_id: JobId) -> None:
        for pod in self.orphans(job_id):
            await self._cluster.delete(f"{_pods_in(pod.namespace)}/{pod.name}", pod)

    async def refresh(self, job_id: JobId) -> None:
        read = self._cluster.marked_with(job_id, _pods_in(job_id.namespace), Pod)
        await self.mirror.refresh(job_id, read)


def wake_marked(wake: Wake, metadata: Metadata) -> None:
    if job_id := JobId.marked_on(metadata):
        wake(job_id)


def _pods_in(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def _job_unless_ended(pod: Pod) -> JobId | None:
    return None if pod.status.phase in ("Succeeded", "Failed") else JobId.marked_on(pod.metadata)
