"""Runs each of the hub's Jobs as a copy on a member cluster.

A Job never runs in two places, because its hub records the one copy that may run:

1. The copy is created suspended.
2. The hub's Job gets the copy's UID. That write fails if the Job has changed since it was seen to
   have no record.
3. Only then is the copy resumed, by a write that fails if the copy has changed or was replaced.
4. The record is removed only when the member has shown that the copy and its pods are gone.

So a call that arrives late, or comes from a dispatcher that has lost its lease, can at worst leave
a suspended copy. Any copy that the hub does not record is deleted.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

from billet._transport.retry import FailedAttempt, retry
from billet.events import WorkloadPlaced
from billet.provisioner import Declined
from billet_services.agents.kubernetes.api import Api, NotFound, Refused
from billet_services.agents.kubernetes.mirror import Mirror
from billet_services.agents.snapshot import CollectionFailed
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Json, PodMarks
from billet_services.dispatcher.cluster import Cluster, LivePods, Wake, wake_marked
from billet_services.dispatcher.hub import Hub
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.mode import Mode, without_record
from billet_services.dispatcher.notices import Notice
from billet_services.dispatcher.requests import pins_of
from billet_services.dispatcher.steps import Run, Stage, Whereabouts

PATIENCE_S = 30.0
"""How long a Job waits for the member that it is placed on, before it is tried elsewhere."""

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LONGEST_STEM = 48
"""A pod's hostname has up to 63 characters, with the suffix and the pod's index."""


@dataclass(frozen=True)
class Fleet:
    apis: Mapping[str, Api]
    """By the name of the member's target."""
    lost: Collection[str] = ()
    """Former members on which an operator has said that nothing runs."""
    keep_complete_s: float = 0
    keep_failed_s: float = 0


class _Member:
    def __init__(self, name: str, api: Api, hub_id: str, wake: Wake) -> None:
        self.name, self.cluster = name, Cluster(api)
        self.pods = LivePods(self.cluster, hub_id, wake)
        self.copies = Mirror(
            api,
            Job.ALL,
            Job,
            f"{marks.HUB}={hub_id}",
            key_of=lambda copy: JobId.marked_on(copy.metadata),
            on_change=lambda copy: wake_marked(wake, copy.metadata),
        )

    @property
    def is_listed(self) -> bool:
        return self.copies.is_listed and self.pods.mirror.is_listed

    def strays(self, job_id: JobId, record: marks.Record | None) -> list[Job]:
        """The copies that the hub does not record, also those that are being deleted."""
        copies = self.copies.of(job_id)
        return [copy for copy in copies if not record or copy.metadata.uid != record.uid]

    async def refresh(self, job_id: JobId) -> None:
        # Copies come first. Once a copy is gone, it makes no pod that the second read could miss.
        path = Job.path_in(job_id.namespace)
        await self.copies.refresh(job_id, self.cluster.marked_with(job_id, path, Job))
        await self.pods.refresh(job_id)


class Members(Mode):
    how_to_resume = "to run it, set spec.suspend to false"

    def __init__(self, hub: Hub, fleet: Fleet, wake: Wake) -> None:
        self._hub, self._fleet, self._wake = hub, fleet, wake
        self._members = {
            name: _Member(name, api, hub.id, self._wake_with_namesake)
            for name, api in fleet.apis.items()
        }
        self.targets: Sequence[str] = sorted(self._members)
        self._timers: dict[JobId, asyncio.TimerHandle] = {}

    @staticmethod
    def takes(job: Job) -> bool:
        return job.manager == marks.MANAGER

    def watch(self, tasks: asyncio.TaskGroup, on_list: Callable[[], None]) -> None:
        for name, member in self._members.items():
            tasks.create_task(member.copies.run(f"the Jobs of {name}", on_list))
            tasks.create_task(member.pods.mirror.run(f"the pods of {name}", on_list))

    def job_ids(self) -> Iterable[JobId]:
        members = self._members.values()
        return {job_id for m in members for job_id in (*m.copies.groups, *m.pods.mirror.groups)}

    def _listed(self) -> list[_Member]:
        return [member for member in self._members.values() if member.is_listed]

    def is_held(self, job: Job) -> bool:
        return job.is_suspended or not job.pods

    def whereabouts(self, job_id: JobId, job: Job | None, placed_on: str | None) -> Whereabouts:
        record = marks.record_on(job.metadata) if job else None
        listed = self._listed()
        copies = [copy for member in listed for copy in member.strays(job_id, record)]
        has_strays = any(not copy.metadata.deletion_timestamp for copy in copies) or any(
            member.pods.orphans(job_id) for member in listed
        )
        if job and record:
            return Whereabouts(self._run_of(job, record), has_strays)
        # A deleted Job's record is gone with it, so only Billet knows where it may still run.
        last = self._members.get(placed_on or "")
        may_run = job is None and last is not None and not last.is_listed
        has_pods = any(member.pods.mirror.of(job_id) for member in listed)
        return Whereabouts(None, has_strays, is_clearing=bool(copies) or has_pods or may_run)

    def _run_of(self, job: Job, record: marks.Record) -> Run:
        job_id = JobId.of(job.metadata)
        name, member = record.member, self._members.get(record.member)
        if name in self._fleet.lost:
            return Run(name, Stage.GONE)
        if member is None:
            return Run(name, Stage.UNKNOWN, trouble="the dispatcher has no such --member any more")
        if not member.is_listed:
            # The failure itself is only logged, since it names the member's address.
            has_failed = member.copies.has_failed or member.pods.mirror.has_failed
            trouble = "the dispatcher cannot read that cluster" if has_failed else None
            return Run(name, Stage.UNKNOWN, trouble=trouble)
        copy = next((c for c in member.copies.of(job_id) if c.metadata.uid == record.uid), None)
        if copy is None:
            return Run(name, Stage.STOPPING if member.pods.mirror.of(job_id) else Stage.GONE)
        if copy.metadata.deletion_timestamp:
            return Run(name, Stage.STOPPING)
        if copy.ending:
            return Run(name, Stage.ENDED, copy, is_kept=self._is_kept(job))
        return Run(name, Stage.STARTING if copy.is_suspended else Stage.RUNNING, copy)

    def _is_kept(self, job: Job) -> bool:
        """Whether an ended Job's copy is to stay for now. If so, a timer wakes the Job later."""
        if not (ending := job.ending) or not ending.time:
            return False
        fleet, job_id = self._fleet, JobId.of(job.metadata)
        keep_s = fleet.keep_complete_s if ending.condition == "Complete" else fleet.keep_failed_s
        age = datetime.now(UTC) - datetime.fromisoformat(ending.time)
        if not keep_s or (left_s := keep_s - age.total_seconds()) <= 0:
            return False
        if job_id not in self._timers:
            self._timers[job_id] = asyncio.get_running_loop().call_later(
                left_s, self._on_timer, job_id
            )
        return True

    def _on_timer(self, job_id: JobId) -> None:
        del self._timers[job_id]
        self._wake(job_id)

    def status_patch(self, job: Job, run: Run | None) -> Json | None:
        if run and run.stage is Stage.UNKNOWN:
            return None
        return job.status_following(run.copy if run else None, datetime.now(UTC))

    async def refresh(self, job_id: JobId, job: Job | None, placed_on: str | None) -> None:
        record = marks.record_on(job.metadata) if job else None
        for member in self._listed():
            is_named = member.name in (placed_on, record and record.member)
            if is_named or member.copies.of(job_id) or member.pods.mirror.of(job_id):
                await member.refresh(job_id)

    async def start(self, job: Job, placed: WorkloadPlaced) -> None:
        member = self._members.get(placed.target or "")
        if member is None:
            raise Declined("the dispatcher has no such --member")
        try:
            async with asyncio.timeout(PATIENCE_S):
                copy = await retry(
                    lambda: self._create(member, job, placed),
                    CollectionFailed,
                    _decline_if_lasting,
                    pause_s=0.5,
                    longest_pause_s=4,
                )
        except TimeoutError:
            raise Declined(f"the dispatcher could not use it for {PATIENCE_S:g} s") from None
        if copy:
            await self._hub.patch(
                job, {}, {marks.MEMBER: member.name, marks.RUN: copy.metadata.uid}
            )

    async def _create(self, member: _Member, job: Job, placed: WorkloadPlaced) -> Job | None:
        """None if an earlier copy has the name. Its removal wakes the Job."""
        metadata, path = job.metadata, Job.path_in(job.metadata.namespace)
        # The second name is for a member that is the hub itself, where the Job has the first.
        stem = metadata.name[:_LONGEST_STEM].rstrip(".-")
        for name in (metadata.name, f"{stem}-{metadata.uid[:5]}"):
            try:
                copy = await member.cluster.write(
                    "POST", path, self._manifest(job, placed, name), Job
                )
                member.copies.put(copy)
                return copy
            except Refused as refusal:
                if refusal.status != HTTPStatus.CONFLICT:
                    raise
            try:
                other = await member.cluster.get(f"{path}/{name}", Job)
            except NotFound:
                raise CollectionFailed(f"the Job {name} has only just gone") from None
            if other.metadata.uid != metadata.uid:
                break
        if other.metadata.labels.get(marks.HUB) != self._hub.id:
            raise Declined(f"it has another Job named {name} in that namespace")
        member.copies.put(other)
        return None

    def _manifest(self, job: Job, placed: WorkloadPlaced, name: str) -> Json:
        metadata, job_id = job.metadata, placed.workload
        labels = {marks.HUB: self._hub.id, marks.JOB_UID: metadata.uid}
        left_out = (*marks.OWN, _LAST_APPLIED)
        annotations = {k: v for k, v in metadata.annotations.items() if k not in left_out}
        annotations |= {marks.ID: job_id, marks.WORKLOAD: job_id}
        pods = PodMarks(labels, {marks.ID: job_id, marks.WORKLOAD: None}, pins_of(placed))
        return job.copy(name, metadata.labels | labels, annotations, pods)

    async def resume(self, run: Run) -> None:
        assert run.copy
        member = self._members[run.member]
        member.copies.put(await member.cluster.patch(run.copy, Job.resuming()))

    async def stop(self, run: Run) -> None:
        """It fails if the copy has changed, so a copy that has just ended keeps its result."""
        assert run.copy
        await self._members[run.member].cluster.delete(run.copy.path, run.copy.metadata)

    async def remove_strays(self, job_id: JobId, job: Job | None) -> None:
        record = marks.record_on(job.metadata) if job else None
        for member in self._listed():
            await member.pods.remove_orphans(job_id)
            for copy in member.strays(job_id, record):
                if not copy.metadata.deletion_timestamp:
                    await member.cluster.delete(copy.path, copy.metadata)

    async def remove_ended(self, job: Job, run: Run) -> None:
        await self.stop(run)

    async def remove_record(self, job: Job) -> None:
        await self._hub.patch(job, {}, without_record(job))

    async def hold(self, job: Job, notice: Notice) -> None:
        await self._hub.show(job, notice, Job.suspending(), {marks.ID: None})

    def _wake_with_namesake(self, job_id: JobId) -> None:
        """A new Job of the same name waits for the old one's copy to go."""
        for each in {job_id, *(JobId.of(job.metadata) for job in self._hub.named_like(job_id))}:
            self._wake(each)


def _decline_if_lasting(failure: FailedAttempt) -> None:
    if isinstance(failure.error, Refused) and failure.error.is_lasting:
        raise Declined(failure.error.words)
