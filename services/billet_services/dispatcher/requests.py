"""What a Job asks of Billet, and what a placement means for its pods. Pure."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from billet.errors import BilletError, Rejected, invalid, quoted
from billet.events import WorkloadPlaced
from billet.messages import PodSet, WorkloadRequested
from billet.quantities import parse_duration, parse_quantity
from billet_services.agents.kubernetes.node_labels import is_per_node
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Pods
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.pod_sets import left_out_of, pod_set_of

T = TypeVar("T")

_YEAR_S = 365 * 86400


def request_of(job: Job, queue: str | None, hub: str, targets: Sequence[str]) -> WorkloadRequested:
    """With no `targets`, any of the pool's will do. Raises `Rejected`, in words for its owner."""
    metadata = job.metadata
    if not queue:
        raise invalid(
            f"the namespace {metadata.namespace} has no queue; "
            f"ask an administrator to give it the label {marks.QUEUE}"
        )

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        text = marks.setting(metadata, key)
        try:
            return None if text is None else parse(text)
        except Rejected as error:
            raise invalid(f"{key}: {error}") from None

    try:
        pods = [pod_set_of(each) for each in _as_written(job)]
    except BilletError as error:
        raise invalid(str(error)) from None
    return WorkloadRequested(
        workload=str(JobId.of(metadata)),
        queue=queue.lower(),
        priority=read(marks.PRIORITY, _whole_number) or 0,
        preemptible=read(marks.PREEMPTIBLE, _boolean) or False,
        duration=read(marks.DURATION, _duration) or _deadline_of(job),
        wait_timeout=read(marks.WAIT_TIMEOUT, _duration),
        pods=pods,
        selector={"name": list(targets)} if targets else {},
        metadata={marks.HUB: hub, "namespace": metadata.namespace, "job": metadata.name},
    )


def caveats_of(job: Job) -> list[str]:
    """What its owner should know of the request."""
    said = []
    if left_out := dict.fromkeys(part for pods in _as_written(job) for part in left_out_of(pods)):
        said.append(
            f"Billet does not check {', '.join(left_out)}. "
            "It may choose a cluster where the pods stay pending."
        )
    selected = {key for pods in _as_written(job) for key in pod_set_of(pods).selector}
    if per_node := sorted(filter(is_per_node, selected)):
        said.append(
            f"No node has {', '.join(per_node)} as far as Billet knows, "
            "unless its cluster's agent was given that with --node-label."
        )
    keys = {*job.metadata.labels, *job.metadata.annotations}
    if marks.QUEUE in keys:
        said.append(f"{marks.QUEUE} on a Job is ignored: its namespace's label gives the queue.")
    known = {marks.QUEUE, marks.HUB, marks.JOB_UID, *marks.SETTINGS, *marks.OWN}
    if unknown := sorted(key for key in keys - known if key.startswith(marks.PREFIX)):
        said.append(f"Billet ignores {', '.join(unknown)}. It reads {', '.join(marks.SETTINGS)}.")
    return said


def is_placement_for(placed: WorkloadPlaced, request: WorkloadRequested) -> bool:
    """False if the Job has changed its size or its queue since the request that was placed."""

    def sizes(pods: Sequence[PodSet]) -> list[tuple[int, dict[str, int]]]:
        return [(p.count, {r: parse_quantity(n) for r, n in p.resources.items()}) for p in pods]

    return placed.queue == request.queue and sizes(placed.pods) == sizes(request.pods)


def pins_of(placed: WorkloadPlaced) -> Mapping[str, str]:
    """The node labels that keep its pods to the models that Billet chose."""
    models = set(placed.models.values())
    labels = (pair for pods in placed.pods for pair in pods.selector.items())
    return {key: value for key, value in labels if isinstance(value, str) and value in models}


def _as_written(job: Job) -> Iterator[Pods]:
    """Its pods, without the pins of an earlier run on one cluster."""
    pinned = marks.pinned_on(job.metadata)
    for number, spec in job.pods:
        own = {k: v for k, v in spec.get("nodeSelector", {}).items() if k not in pinned}
        yield Pods(number, spec | {"nodeSelector": own})


def _deadline_of(job: Job) -> int | None:
    """A deadline of over a year is meant as none, and may be past Billet's limit on durations."""
    return job.deadline_s if job.deadline_s and job.deadline_s <= _YEAR_S else None


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
        raise invalid(f"{quoted(text)} is no whole number of up to 9 digits; write it like 10")
    return int(text)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise invalid(f'{quoted(text)} is neither "true" nor "false"; give one of those')
    return text.lower() == "true"


def _duration(text: str) -> str:
    parse_duration(text)
    return text
