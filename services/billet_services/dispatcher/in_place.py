"""Runs the Jobs of one cluster where they are, by resuming and suspending them.

The cluster's own controller runs no Job that has `spec.managedBy`, and that field cannot change.
So here a Job joins the line by being created suspended, in a namespace that has a queue.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from billet.events import WorkloadPlaced
from billet.provisioner import Declined
from billet_services.agents.kubernetes.api import Refused
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, PodMarks
from billet_services.dispatcher.cluster import LivePods, Wake
from billet_services.dispatcher.hub import Hub
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.mode import Mode, without_record
from billet_services.dispatcher.notices import Notice
from billet_services.dispatcher.requests import pins_of
from billet_services.dispatcher.steps import Run, Stage, Whereabouts


class InPlace(Mode):
    how_to_resume = f"to run it, remove its {marks.HOLD}"

    def __init__(self, hub: Hub, targets: Sequence[str], wake: Wake) -> None:
        self._hub, self.targets = hub, targets
        self._pods = LivePods(hub.cluster, hub.id, wake)

    @staticmethod
    def takes(job: Job) -> bool:
        if job.manager:
            return job.manager == marks.MANAGER  # Only to say that it cannot run.
        return job.is_suspended or marks.is_requested(job.metadata)

    def watch(self, tasks: asyncio.TaskGroup, on_list: Callable[[], None]) -> None:
        tasks.create_task(self._pods.mirror.run("the pods", on_list))

    def job_ids(self) -> Iterable[JobId]:
        return self._pods.mirror.groups

    def is_held(self, job: Job) -> bool:
        hold = (marks.setting(job.metadata, marks.HOLD) or "false").lower()
        return hold != "false" or not job.pods or _is_suspended_by_its_owner(job)

    def why_it_cannot_run(self, job: Job) -> str | None:
        if not job.manager:
            return None
        return (
            "this dispatcher serves one cluster, where a Job with spec.managedBy cannot run; "
            "create it again without that field, and with `suspend: true`"
        )

    def whereabouts(self, job_id: JobId, job: Job | None, placed_on: str | None) -> Whereabouts:
        has_strays = bool(self._pods.orphans(job_id)) or _was_resumed_by_another(job)
        may_have_pods = not self._pods.mirror.is_listed or bool(self._pods.mirror.of(job_id))
        if job is None or job.manager:
            return Whereabouts(None, has_strays, is_clearing=may_have_pods)
        is_at_rest = job.is_at_rest and not may_have_pods
        if not (record := marks.record_on(job.metadata)):
            return Whereabouts(None, has_strays, is_clearing=not is_at_rest and not job.ending)
        if job.ending:
            stage = Stage.ENDED
        elif job.is_suspended:
            stage = Stage.GONE if is_at_rest else Stage.STOPPING
        else:
            stage = Stage.RUNNING
        return Whereabouts(Run(record.member, stage, job), has_strays)

    async def refresh(self, job_id: JobId, job: Job | None, placed_on: str | None) -> None:
        await self._pods.refresh(job_id)

    async def start(self, job: Job, placed: WorkloadPlaced) -> None:
        job_id, metadata = placed.workload, job.metadata
        own = {key for pods in job.pods for key in pods.spec.get("nodeSelector", ())}
        earlier = marks.pinned_on(metadata)
        pins = {k: v for k, v in pins_of(placed).items() if k not in own or k in earlier}
        pods = PodMarks(
            labels={marks.HUB: self._hub.id, marks.JOB_UID: metadata.uid},
            annotations={marks.ID: job_id, marks.WORKLOAD: None},
            node_selector=dict.fromkeys(earlier) | pins,
        )
        annotations = {
            marks.MEMBER: placed.target,
            marks.RUN: metadata.uid,
            marks.WORKLOAD: job_id,
            marks.PINNED: ",".join(pins) or None,
            marks.STOPPING: None,
        }
        try:
            if status := job.status_before_marking():
                job = await self._hub.patch_status(job, status)
            await self._hub.patch(job, Job.resuming(pods), annotations)
        except Refused as refusal:
            if refusal.is_lasting:
                raise Declined(refusal.words) from None
            raise

    async def stop(self, run: Run) -> None:
        assert run.copy
        await self._hub.patch(run.copy, Job.suspending(), {marks.STOPPING: "true"})

    async def remove_strays(self, job_id: JobId, job: Job | None) -> None:
        await self._pods.remove_orphans(job_id)
        if job and _was_resumed_by_another(job):
            await self._hub.patch(job, Job.suspending())

    async def remove_ended(self, job: Job, run: Run) -> None:
        """The Job stays, but reports need not list it any more."""
        await self.remove_record(job)

    async def remove_record(self, job: Job) -> None:
        annotations = without_record(job) | {marks.WORKLOAD: None, marks.STOPPING: None}
        if _is_suspended_by_its_owner(job):
            annotations[marks.HOLD] = "true"
        await self._hub.patch(job, {}, annotations)

    async def hold(self, job: Job, notice: Notice) -> None:
        await self._hub.show(job, notice, annotations={marks.ID: None, marks.HOLD: "true"})


def _was_resumed_by_another(job: Job | None) -> bool:
    """Whether someone resumed it while it had no place. Only the admission policy prevents that."""
    if job is None or job.manager or job.is_suspended or job.ending:
        return False
    return marks.record_on(job.metadata) is None


def _is_suspended_by_its_owner(job: Job) -> bool:
    is_recorded = marks.record_on(job.metadata) is not None
    return is_recorded and job.is_suspended and marks.STOPPING not in job.metadata.annotations
