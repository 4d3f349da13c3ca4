"""Gathers what is known of a Job, and takes the step that follows from it."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import billet
from billet.events import AnyWorkloadEvent, WorkloadEvicting, WorkloadPlaced, WorkloadReleased
from billet.messages import ProvisioningMessage, WorkloadMessage, WorkloadRequested
from billet.provisioner import Declined
from billet_services.agents.kubernetes.api import Api, Refused
from billet_services.agents.kubernetes.work_queue import WorkQueue
from billet_services.dispatcher import marks, notices
from billet_services.dispatcher.batch_job import Job
from billet_services.dispatcher.hub import Hub
from billet_services.dispatcher.in_place import InPlace
from billet_services.dispatcher.lease import Lease
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.members import Fleet, Members
from billet_services.dispatcher.mode import Mode
from billet_services.dispatcher.requests import caveats_of, request_of
from billet_services.dispatcher.states import States
from billet_services.dispatcher.steps import CHECKED_STEPS, Asking, Facts, Step, next_step
from billet_services.formatting import printable

_ASK_AGAIN_S = 60.0
"""A rejected request is sent again after this long, since the cause may lie in the pool."""

_log = logging.getLogger(__name__)


class _Sent(NamedTuple):
    request: WorkloadRequested
    rejection: str | None = None


class Dispatcher:
    """With no members in `fleet` it serves the hub alone, which is one of `targets`."""

    def __init__(
        self,
        client: billet.Client,
        api: Api,
        hub_id: str,
        lease: Lease,
        fleet: Fleet,
        targets: Sequence[str],
    ) -> None:
        self._client = client
        self._tasks = asyncio.TaskGroup()
        self._work = WorkQueue(self._tasks, self._reconcile, "the work on")
        self._states = States(client, lease, self._wake)
        self._hub = Hub(api, hub_id, (Members if fleet.apis else InPlace).takes, self._wake)
        self._mode: Mode = (
            Members(self._hub, fleet, self._wake)
            if fleet.apis
            else InPlace(self._hub, targets, self._wake)
        )
        self._sent: dict[JobId, _Sent] = {}

    @property
    def is_ready(self) -> bool:
        """True while it stands by too, or an upgrade would wait for ever for the new pod."""
        return self._hub.is_listed and self._client.connection.is_connected

    async def run(self) -> None:
        """Run until cancelled."""
        async with self._tasks as tasks:
            tasks.create_task(self._hub.jobs.run("the hub's Jobs", self._wake_all))
            tasks.create_task(self._hub.namespaces.run("the hub's namespaces", self._wake_all))
            self._mode.watch(tasks, self._wake_all)
            await self._states.follow(self._wake_all)

    @property
    def _may_act(self) -> bool:
        return self._states.is_current and self._hub.is_listed

    def _wake(self, job_id: JobId) -> None:
        if self._may_act:
            self._work.wake(job_id)

    def _wake_all(self) -> None:
        for job_id in (*self._hub.job_ids(), *self._states.job_ids(), *self._mode.job_ids()):
            self._wake(job_id)

    async def _reconcile(self, job_id: JobId) -> None:
        """If this raises a `BilletError`, the work queue calls it again."""
        try:
            await self._advance(job_id)
        except Refused as refusal:
            if refusal.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                return  # The object has changed or gone since it was seen. Its watch will say so.
            if refusal.is_lasting and (job := self._hub.job(job_id)):
                await self._hub.show(job, notices.stuck(printable(refusal.words)))
            raise
        except billet.BilletError:
            raise
        except Exception:
            _log.exception("%s is set aside until it changes, so that other Jobs go on", job_id)

    async def _advance(self, job_id: JobId) -> None:
        """Take one step. Whatever that changes wakes the Job for the next."""
        if not self._may_act:
            return
        facts = self._facts_of(job_id)
        if (step := next_step(facts)) in CHECKED_STEPS:
            await self._hub.refresh(job_id)
            await self._mode.refresh(job_id, self._hub.job(job_id), self._placed_on(job_id))
            facts = self._facts_of(job_id)
            if next_step(facts) is not step or not self._may_act:
                return
        await self._take(step, job_id, facts)

    def _placed_on(self, job_id: JobId) -> str | None:
        state = self._states.of(job_id)
        return state.target if state else None

    def _facts_of(self, job_id: JobId) -> Facts:
        job, queue = self._hub.job(job_id), self._hub.queue_of(job_id.namespace)
        if job and not (queue or job.manager or marks.is_requested(job.metadata)):
            job = None  # On one cluster, suspended Jobs in namespaces with no queue are not ours.
        where = self._mode.whereabouts(job_id, job, self._placed_on(job_id))
        facts = partial(Facts, job=job, state=self._states.of(job_id), where=where)
        if job is None or job.ending:
            return facts()
        if self._mode.is_held(job):
            return facts(is_held=True)
        return facts(asking=self._asking_of(job_id, job, queue))

    def _asking_of(self, job_id: JobId, job: Job, queue: str | None) -> Asking:
        if cause := self._mode.why_it_cannot_run(job):
            return Asking(problem=cause)
        try:
            request = request_of(job, queue, self._hub.id, self._mode.targets)
        except billet.Rejected as problem:
            return Asking(problem=str(problem))
        sent = self._sent.get(job_id)
        if sent is None or sent.request != request:
            return Asking(request)
        return Asking(problem=sent.rejection) if sent.rejection else Asking(request, is_sent=True)

    async def _take(self, step: Step, job_id: JobId, facts: Facts) -> None:
        job, state, run, mode = facts.job, facts.state, facts.where.run, self._mode
        match step:
            case Step.REQUEST if facts.asking.request:
                await self._request(job_id, facts.asking.request)
            case Step.MARK if job:
                await self._mark(job_id, job)
            case Step.START if job and isinstance(state, WorkloadPlaced):
                await self._start(job, state)
            case Step.RESUME if run:
                await mode.resume(run)
            case Step.CONFIRM if run and state:
                attempt = state.attempt if isinstance(state, WorkloadPlaced) else None
                await self._send(
                    billet.WorkloadProvisioned(
                        workload=state.workload, target=run.member, attempt=attempt
                    )
                )
            case Step.SHOW:
                await self._show(job_id, facts)
            case Step.STOP if job and run:
                await mode.stop(run)
                if isinstance(state, WorkloadEvicting):
                    await self._hub.add_event(job, notices.evicted(state))
            case Step.REFUSE_TO_STOP if state:
                await self._refuse(state, "pods of it have succeeded, so it has come up")
            case Step.REMOVE_STRAYS:
                await mode.remove_strays(job_id, job)
            case Step.REMOVE_ENDED if job and run:
                await mode.remove_ended(job, run)
            case Step.REMOVE_RECORD if job:
                await mode.remove_record(job)
            case Step.SEND_STOPPED if state:
                await self._send_stopped(state)
            case Step.UNMARK if job:
                await self._hub.patch(job, {}, {marks.ID: None})
            case Step.RELEASE:
                await self._release(job_id, job)
            case Step.HOLD if job and isinstance(state, WorkloadReleased):
                await mode.hold(job, notices.released(state, mode.how_to_resume))
            case Step.FAIL if job and isinstance(state, WorkloadReleased):
                await self._fail(job, notices.expired(state))
            case _:
                raise AssertionError(f"{step} does not follow from the facts of {job_id}")

    async def _request(self, job_id: JobId, request: WorkloadRequested) -> None:
        try:
            await self._send(request)
            self._sent[job_id] = _Sent(request)
        except billet.Rejected as rejection:
            # `immutable` means that the earlier request has just got a place. Its event follows.
            if rejection.reason != "immutable":
                self._sent[job_id] = _Sent(request, f"Billet rejected its request: {rejection}")
                self._wake(job_id)
                asyncio.get_running_loop().call_later(_ASK_AGAIN_S, self._ask_again, job_id)

    def _ask_again(self, job_id: JobId) -> None:
        self._sent.pop(job_id, None)
        self._wake(job_id)

    async def _mark(self, job_id: JobId, job: Job) -> None:
        # Any other marks came with a manifest that was saved from another Job, so remove them.
        others = dict.fromkeys((marks.MEMBER, marks.RUN, marks.STATUS, marks.WORKLOAD))
        await self._hub.patch(job, {}, others | {marks.ID: str(job_id)})
        for words in caveats_of(job):
            await self._hub.add_event(job, notices.caveat(words))

    async def _start(self, job: Job, placed: WorkloadPlaced) -> None:
        try:
            await self._mode.start(job, placed)
        except Declined as declined:
            notice = notices.refused(placed.target or "", printable(declined))
            await self._hub.add_event(job, notice)
            answer = await self._refuse(placed, notice.short_message)
            if not (answer and answer.phase == "waiting"):
                # An eviction began meanwhile, so the refusal was read as "it will not stop".
                await self._send_stopped(placed)

    async def _fail(self, job: Job, why: notices.Notice) -> None:
        if status := job.status_of_failure(why.reason, why.short_message, datetime.now(UTC)):
            await self._hub.show(await self._hub.patch_status(job, status), why)

    async def _refuse(self, order: AnyWorkloadEvent, words: str) -> AnyWorkloadEvent | None:
        return await self._send(
            billet.WorkloadRefused(workload=order.workload, attempt=order.attempt, message=words)
        )

    async def _send_stopped(self, state: AnyWorkloadEvent) -> None:
        await self._send(billet.WorkloadStopped(workload=state.workload, attempt=state.attempt))

    async def _release(self, job_id: JobId, job: Job | None) -> None:
        if job is None:
            # Pointed at the wrong cluster, it would otherwise release every Job of the real hub.
            shown = await self._client.show(str(job_id))
            if shown.request.metadata.get(marks.HUB) != self._hub.id:
                _log.warning("%s is not of this hub, and is left alone; check --hub", job_id)
                self._states.drop(job_id)
                return
        await self._send(billet.WorkloadDeleted(workload=str(job_id)))

    async def _show(self, job_id: JobId, facts: Facts) -> None:
        job, where = facts.job, facts.where
        if job is None:
            if not where.is_clearing:
                self._states.drop(job_id)
                self._sent.pop(job_id, None)
            return
        if status := self._mode.status_patch(job, where.run):
            await self._hub.patch_status(job, status)
        elif notice := notices.notice_of(facts, self._mode.how_to_resume):
            await self._hub.show(job, notice)

    async def _send(
        self, message: WorkloadMessage | ProvisioningMessage
    ) -> AnyWorkloadEvent | None:
        """Send it, and take in the answer. If it is outdated, a newer event is on its way."""
        try:
            answer = await self._client.send(message)
        except billet.Rejected as rejection:
            if rejection.reason != "outdated":
                raise
            return None
        if not isinstance(answer, billet.WorkloadEvent):
            return None
        self._states.take(answer)
        return answer
