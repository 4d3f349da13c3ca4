"""The cluster on which people create Jobs and follow them."""

import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial

import msgspec

from billet.errors import BilletError
from billet_services.agents.kubernetes.api import Api, NotFound
from billet_services.agents.kubernetes.mirror import Mirror
from billet_services.agents.kubernetes.objects import Namespace
from billet_services.agents.kubernetes.work_queue import until_done
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Json
from billet_services.dispatcher.cluster import Cluster, Wake
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.notices import Notice

_NAMESPACES = "/api/v1/namespaces"

_log = logging.getLogger(__name__)


async def identify(api: Api) -> str:
    """A cluster has no ID of its own, so the UID of `kube-system` serves as one."""
    read = partial(api.get, f"{_NAMESPACES}/kube-system", Namespace)
    return (await until_done("cannot read the hub", read)).metadata.uid


class Hub:
    """It keeps the Jobs for which `takes` is true, and calls `wake` when one may need work."""

    def __init__(self, api: Api, hub_id: str, takes: Callable[[Job], bool], wake: Wake) -> None:
        self.id = hub_id
        self.cluster = Cluster(api)
        self._wake = wake
        self.jobs = Mirror(
            api,
            Job.ALL,
            Job,
            key_of=lambda job: (job.metadata.namespace, job.metadata.name) if takes(job) else None,
            on_change=lambda job: wake(JobId.of(job.metadata)),
        )
        self.namespaces = Mirror(
            api,
            _NAMESPACES,
            Namespace,
            marks.QUEUE,
            key_of=lambda namespace: namespace.metadata.name,
            on_change=self._wake_jobs_in,
        )

    @property
    def is_listed(self) -> bool:
        return self.jobs.is_listed and self.namespaces.is_listed

    def job_ids(self) -> list[JobId]:
        """The oldest first, so that Jobs which came during an outage join the line in order."""
        jobs = (job.metadata for key in self.jobs.groups for job in self.jobs.of(key))
        return list(map(JobId.of, sorted(jobs, key=lambda each: each.creation_timestamp or "")))

    def named_like(self, job_id: JobId) -> list[Job]:
        return self.jobs.of((job_id.namespace, job_id.name))

    def job(self, job_id: JobId) -> Job | None:
        """One that is being deleted counts as gone."""
        found = (job for job in self.named_like(job_id) if job.metadata.uid == job_id.uid)
        return next((job for job in found if not job.metadata.deletion_timestamp), None)

    def queue_of(self, namespace: str) -> str | None:
        found = self.namespaces.of(namespace)
        return found[-1].metadata.labels.get(marks.QUEUE) if found else None

    async def refresh(self, job_id: JobId) -> None:
        async def read() -> list[Job]:
            try:
                path = f"{Job.path_in(job_id.namespace)}/{job_id.name}"
                return [await self.cluster.get(path, Job)]
            except NotFound:
                return []

        await self.jobs.refresh((job_id.namespace, job_id.name), read())

    async def patch(
        self, job: Job, patch: Json, annotations: Mapping[str, str | None] = {}
    ) -> None:
        self.jobs.put(await self.cluster.patch(job, patch, annotations))

    async def patch_status(self, job: Job, status: Json) -> Job:
        self.jobs.put(patched := await self.cluster.patch_status(job, status))
        return patched

    async def show(
        self,
        job: Job,
        notice: Notice,
        patch: Json | None = None,
        annotations: Mapping[str, str | None] = {},
    ) -> None:
        """Add an event, and also put the notice in an annotation, since events expire in hours."""
        if patch or annotations or str(notice) != job.metadata.annotations.get(marks.STATUS):
            await self.patch(job, patch or {}, {**annotations, marks.STATUS: str(notice)})
            await self.add_event(job, notice)

    async def add_event(self, job: Job, notice: Notice) -> None:
        """A failure is logged, and not tried again."""
        metadata, now = job.metadata, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        _log.info("%s/%s: %s", metadata.namespace, metadata.name, notice)
        event = {
            "metadata": {"generateName": f"{metadata.name}-"},
            "involvedObject": {"apiVersion": job.API_VERSION, "kind": job.KIND}
            | JobId.of(metadata)._asdict(),
            "type": "Warning" if notice.is_warning else "Normal",
            "reason": notice.reason,
            "message": notice.short_message,
            "source": {"component": "billet-dispatcher"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            path = f"{_NAMESPACES}/{metadata.namespace}/events"
            await self.cluster.write("POST", path, event, msgspec.Raw)
        except BilletError as error:
            _log.warning("cannot add an event to a Job: %s", error)

    def _wake_jobs_in(self, namespace: Namespace) -> None:
        for job_id in self.job_ids():
            if job_id.namespace == namespace.metadata.name:
                self._wake(job_id)
