"""Answers `workload.probing` by asking the cluster's own scheduler.

    workload.probing ──► placeholder pods ──► gated, unschedulable or reserved ──► probe.answered
                                │    they stay, and each change of their state is answered again
    placed, released or probe.cancelled ──► deleted

Billet's events and the pod watch only record state. As in a Kubernetes controller, `_reconcile`
alone acts, on one workload at a time, so an outage or a restart needs no special handling.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import billet
from billet import ProbeAnswered, ProbeCancelled, WorkloadEvent, WorkloadProbing
from billet.errors import quoted
from billet.messages import ProbeAnswer
from billet.subjects import workload_key
from billet_scheduling.model.workload import PLACELESS
from billet_services.agents.kubernetes.api import Api, Refused
from billet_services.agents.kubernetes.mirror import Mirror
from billet_services.agents.kubernetes.objects import Pod
from billet_services.agents.kubernetes.placeholders import (
    OWNER_LABEL,
    Placeholders,
    answer_of,
    are_complete,
    usable,
    workload_of,
)
from billet_services.agents.kubernetes.work_queue import WorkQueue, until_done

_WRITES_AT_ONCE = 16
_CATCH_UP_EVERY_S = 300.0
PARTLY_BOUND_S = 30.0
"""How long some placeholders keep their nodes while the rest get none.

It lets an autoscaler see the rest. Any longer, and two probes could keep each other out for good.
"""

_log = logging.getLogger(__name__)


@dataclass
class _Probe:
    workload: str
    question: WorkloadProbing | None = None
    """None if the placeholders were left by an earlier run of the agent."""
    seq: int = 0
    """The `seq` of the latest event that showed the probe to be open, or 0 if none has."""
    created: bool = False
    seen: set[int] = field(default_factory=set)
    """The numbers of the placeholders that the watch has shown."""
    answered: ProbeAnswer | None = None


class Prober:
    def __init__(
        self, api: Api, target: str, placeholders: Placeholders, client: billet.Client
    ) -> None:
        self._api = api
        self._client = client
        self._target = target
        self._placeholders = placeholders
        self._path = f"/api/v1/namespaces/{placeholders.namespace}/pods"
        self._probes: dict[str, _Probe] = {}
        self._pods = Mirror(
            api,
            self._path,
            Pod,
            f"{OWNER_LABEL}={placeholders.owner}",
            key_of=_key_unless_deleted,
            on_change=lambda pod: self._work.wake(workload_key(workload_of(pod))),
        )
        self._ended_meanwhile: dict[str, int] | None = None
        self._partly_bound: dict[str, asyncio.Task[None]] = {}
        self._writes = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._tasks = asyncio.TaskGroup()
        self._work = WorkQueue(self._tasks, self._reconcile, "the probe of")
        self.is_listening = False

    async def run(self) -> None:
        """Run until cancelled. Placeholders outlive it, and keep their place in any queue."""
        await until_done("cannot list the placeholders", self._pods.read_all)
        for key in self._pods.groups:
            self._probes[key] = _Probe(workload_of(self._pods.of(key)[0]))
        async with self._tasks:
            self._tasks.create_task(self._pods.run("the placeholders", self._wake_all))
            self._tasks.create_task(self._check_template())
            await until_done("cannot follow Billet's events", self._follow)

    async def _check_template(self) -> None:
        """Without this, a wrong template, namespace or role only makes probes unschedulable."""
        try:
            await self._api.create(self._path, self._placeholders.sample_manifest(), dry_run=True)
        except billet.BilletError as error:
            _log.error("a trial placeholder was not accepted, so probes may fail: %s", error)

    async def _follow(self) -> None:
        async with self._client.events() as events:
            catching_up = self._tasks.create_task(self._keep_caught_up())
            try:
                self.is_listening = True
                _log.info("answering probes, in the namespace %s", self._placeholders.namespace)
                async for event in events:
                    if isinstance(event, WorkloadEvent) or (
                        isinstance(event, ProbeCancelled) and event.candidate == self._target
                    ):
                        self._on_event(event)
            finally:
                self.is_listening = False
                catching_up.cancel()

    def _on_event(self, event: WorkloadEvent | ProbeCancelled) -> None:
        key = workload_key(event.workload)
        probe = self._probes.get(key)
        if probe and event.seq <= probe.seq:
            return
        if isinstance(event, WorkloadProbing) and event.target == self._target:
            self._probes[key] = _Probe(event.workload, event, event.seq)
        elif isinstance(event, WorkloadEvent) and event.phase in PLACELESS:
            if probe:
                probe.seq = event.seq
        else:
            self._probes.pop(key, None)
            if self._ended_meanwhile is not None:
                self._ended_meanwhile[key] = event.seq
        if key in self._probes or self._pods.of(key):
            self._work.wake(key)

    async def _keep_caught_up(self) -> None:
        """Events can be lost in an outage of NATS, so a query settles which probes are open."""
        connection = self._client.connection
        while True:
            reconnects, began = connection.reconnects, time.monotonic()
            await until_done("cannot read the pool's workloads", self._catch_up)
            while reconnects == connection.reconnects:
                if self._probes and time.monotonic() - began > _CATCH_UP_EVERY_S:
                    break
                await asyncio.sleep(1)

    async def _catch_up(self) -> None:
        unknown = dict(self._probes)
        ended = self._ended_meanwhile = {}
        try:
            async for state in self._client.workloads():
                key = workload_key(state.workload)
                unknown.pop(key, None)
                # A page may be older than an event that has come since.
                if state.seq > ended.get(key, 0):
                    self._on_event(state)
        finally:
            self._ended_meanwhile = None
        for key, probe in unknown.items():
            self._drop(key, probe)

    def _wake_all(self) -> None:
        for key in {*self._pods.groups, *self._probes}:
            self._work.wake(key)

    def _drop(self, key: str, probe: _Probe) -> None:
        if self._probes.get(key) is probe:
            del self._probes[key]
            self._work.wake(key)

    async def _reconcile(self, key: str) -> None:
        """Take one step towards the goal: its placeholders if a probe is open, and else none."""
        probe = self._probes.get(key)
        pods = self._pods.of(key)
        current = usable(pods, probe.question) if probe else {}
        self._time_if_partly_bound(key, current.values())
        kept = {pod.metadata.name for pod in current.values()}
        if spare := [pod for pod in pods if pod.metadata.name not in kept]:
            await _all_of(self._delete(pod) for pod in spare[:_WRITES_AT_ONCE])
        elif probe is None or not probe.seq:
            return
        elif are_complete(current.values()):
            probe.seen.update(current)
            await self._answer(key, probe, answer_of(current.values()))
        elif not probe.seen <= current.keys() or probe.question is None:
            # One ran out of time or was evicted, so whatever room it had is no longer held.
            await self._give_up(key, probe)
        else:
            probe.seen.update(current)
            if not probe.created:
                await self._create(key, probe, probe.question)

    async def _create(self, key: str, probe: _Probe, question: WorkloadProbing) -> None:
        manifests = self._placeholders.manifests(question, existing=probe.seen)
        try:
            while self._probes.get(key) is probe and (
                batch := list(islice(manifests, _WRITES_AT_ONCE))
            ):
                await _all_of(map(self._create_one, batch))
            probe.created = True
        except Refused as refusal:
            if not refusal.is_lasting:
                raise
            # A quota or a policy refused it. Answering now spares the workload the probe's timeout.
            _log.warning("the placeholder for %s was refused: %s", quoted(probe.workload), refusal)
            await self._give_up(key, probe)

    async def _create_one(self, manifest: dict[str, Any]) -> None:
        async with self._writes:
            await self._api.create(self._path, manifest)

    async def _delete(self, pod: Pod) -> None:
        async with self._writes:
            await self._api.delete(f"{self._path}/{pod.metadata.name}")
        self._pods.remove(pod)

    def _time_if_partly_bound(self, key: str, pods: Collection[Pod]) -> None:
        """Start or cancel the timer. A new probe keeps the placeholders, and so the timer too."""
        is_stuck = answer_of(pods) in ("gated", "unschedulable")
        if is_stuck and any(pod.spec.node_name for pod in pods):
            if key not in self._partly_bound:
                self._partly_bound[key] = self._tasks.create_task(self._drop_later(key))
        elif timer := self._partly_bound.pop(key, None):
            timer.cancel()

    async def _drop_later(self, key: str) -> None:
        await asyncio.sleep(PARTLY_BOUND_S)
        del self._partly_bound[key]
        if probe := self._probes.get(key):
            _log.info("only some placeholders of %s are bound, so all go", quoted(probe.workload))
            self._drop(key, probe)

    async def _give_up(self, key: str, probe: _Probe) -> None:
        await self._answer(key, probe, "unschedulable")
        self._drop(key, probe)

    async def _answer(self, key: str, probe: _Probe, answer: ProbeAnswer | None) -> None:
        if answer is None or answer == probe.answered:
            return
        message = ProbeAnswered(workload=probe.workload, target=self._target, answer=answer)
        try:
            await self._client.send(message)
        except billet.Rejected as rejection:
            _log.info("the probe of %s is over: %s", quoted(probe.workload), rejection)
            self._drop(key, probe)
        else:
            probe.answered = answer
            _log.info("answered the probe of %s: %s", quoted(probe.workload), answer)


async def _all_of(writes: Iterable[Awaitable[None]]) -> None:
    """Raises the first failure only when all have ended, so that none outlives its step."""
    for outcome in await asyncio.gather(*writes, return_exceptions=True):
        if outcome is not None:
            raise outcome


def _key_unless_deleted(pod: Pod) -> str | None:
    """One that waits for a finalizer, such as Kueue's, counts as deleted."""
    return None if pod.metadata.deletion_timestamp else workload_key(workload_of(pod))
