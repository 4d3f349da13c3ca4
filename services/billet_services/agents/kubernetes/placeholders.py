"""The placeholder pods of a probed workload, and the answer that their state gives. Pure."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

import msgspec

from billet.events import WorkloadProbing
from billet.messages import PodSet, ProbeAnswer
from billet.quantities import Quantity, parse_quantity
from billet_services.agents.kubernetes.objects import Pod
from billet_services.agents.kubernetes.selector import Requirement, Selector
from billet_services.agents.kubernetes.taints import toleration_of

OWNER_LABEL = "billet/probe"
_WORKLOAD_ANNOTATION = "billet/probe-for"
_QUESTION_ANNOTATION = "billet/probe-question"
_NUMBER_ANNOTATION = "billet/probe-pod"
"""Such as `2/4`. The one placeholder of a workload with no `pods` does without it."""
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"

_DEFAULT_SPEC = {
    "restartPolicy": "Never",
    "terminationGracePeriodSeconds": 0,
    # This counts from its start on a node, and frees the room even if the agent is gone.
    "activeDeadlineSeconds": 600,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": 65535,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}
_DEFAULT_CONTAINER = {
    "name": "placeholder",
    "image": "registry.k8s.io/pause:3.10",
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    },
}


class TemplateMetadata(msgspec.Struct, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class _Term(msgspec.Struct, rename="camel"):
    match_expressions: tuple[object, ...] = ()


class _Terms(msgspec.Struct, rename="camel"):
    node_selector_terms: tuple[_Term, ...] = ()


class _NodeAffinity(msgspec.Struct, rename="camel"):
    required_during_scheduling_ignored_during_execution: _Terms | None = None


class _Affinity(msgspec.Struct, rename="camel"):
    node_affinity: _NodeAffinity | None = None


class _Merged(msgspec.Struct):
    containers: tuple[dict[str, object], ...] = ()
    affinity: _Affinity | None = None
    tolerations: tuple[object, ...] = ()


class Template(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The user's part of every placeholder: tolerations, a priority class, an image, a queue."""

    api_version: str = "v1"
    kind: Literal["Pod"] = "Pod"
    metadata: TemplateMetadata = TemplateMetadata()
    spec: dict[str, Any] = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, document: object) -> Self:
        """Raises `ValidationError` for a bad field that is merged. Kubernetes checks the rest."""
        template = msgspec.convert(document, cls)
        msgspec.convert(template.spec, _Merged)
        return template


def owner_of(pool: str, target: str) -> str:
    """A label value for one target. Its name may be longer than a label allows."""
    return _digest(pool, target)


@dataclass(frozen=True)
class Placeholders:
    """How one target's placeholders are made."""

    owner: str
    namespace: str
    selector: Selector = field(default_factory=Selector)
    template: Template = field(default_factory=Template)
    target_labels: Mapping[str, str] = field(default_factory=dict)
    """Billet takes every node to have the target's labels. Kubernetes does not know them."""

    def manifests(
        self, probe: WorkloadProbing, existing: Collection[int] = ()
    ) -> Iterator[dict[str, Any]]:
        """One for each pod, or else one of the whole size. Numbers in `existing` are skipped."""
        sets: Sequence[PodSet] = probe.pods or (PodSet(resources=dict(probe.resources)),)
        specs = []
        for pods in sets:
            specs += [self._spec(pods)] * pods.count
        for number, spec in enumerate(specs, 1):
            if number not in existing:
                metadata = self._metadata(probe, number)
                yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _metadata(self, probe: WorkloadProbing, number: int) -> dict[str, Any]:
        queue = {key: value for key, value in probe.metadata.items() if key == _KUEUE_QUEUE}
        # A retry after a lost reply gets the same name, and a later probe gets a new one.
        name = f"billet-probe-{_digest(self.owner, probe.seq)}"
        ours = {_WORKLOAD_ANNOTATION: probe.workload, _QUESTION_ANNOTATION: _question(probe)}
        if probe.pods:
            name = f"{name}-{number}"
            ours[_NUMBER_ANNOTATION] = f"{number}/{sum(pods.count for pods in probe.pods)}"
        return {
            "name": name,
            "labels": self.template.metadata.labels | queue | {OWNER_LABEL: self.owner},
            "annotations": self.template.metadata.annotations | ours,
        }

    def _spec(self, pods: PodSet) -> dict[str, Any]:
        requests = _requests(pods.resources)
        spec: dict[str, Any] = _DEFAULT_SPEC | self.template.spec
        first, *others = spec.get("containers") or [{}]
        # Kubernetes wants a limit equal to the request for GPUs, and a quota may for the rest.
        sized = {"resources": {"requests": requests, "limits": requests}}
        spec["containers"] = [_DEFAULT_CONTAINER | first | sized, *others]
        if requirements := [*self.selector.requirements, *self._selected_by(pods)]:
            spec["affinity"] = _confined(spec.get("affinity") or {}, requirements)
        if tolerations := [toleration_of(taint) for taint in pods.tolerations]:
            spec["tolerations"] = [*spec.get("tolerations", ()), *tolerations]
        return spec

    def _selected_by(self, pods: PodSet) -> Iterator[Requirement]:
        for key, wanted in pods.selector.items():
            values = (wanted,) if isinstance(wanted, str) else tuple(wanted)
            if self.target_labels.get(key) not in values:
                yield Requirement(key, "In", values)

    def sample_manifest(self) -> dict[str, Any]:
        """A small placeholder, to check with the API server before a workload depends on it."""
        event = WorkloadProbing(
            pool="",
            time=datetime.fromtimestamp(0, UTC),
            seq=0,
            workload="",
            phase="probing",
            attempt=0,
            target=None,
            resources={"cpu": "100m", "memory": "128Mi"},
            metadata={},
        )
        return next(self.manifests(event))


def _confined(affinity: dict[str, Any], requirements: Sequence[Requirement]) -> dict[str, Any]:
    """The template's affinity, narrowed by these. Its terms are alternatives."""
    key = "requiredDuringSchedulingIgnoredDuringExecution"
    ours = [asdict(requirement) for requirement in requirements]
    of_nodes = affinity.get("nodeAffinity") or {}
    terms = [
        term | {"matchExpressions": [*term.get("matchExpressions", ()), *ours]}
        for term in of_nodes.get(key, {}).get("nodeSelectorTerms") or [{}]
    ]
    return affinity | {"nodeAffinity": of_nodes | {key: {"nodeSelectorTerms": terms}}}


def workload_of(placeholder: Pod) -> str:
    return placeholder.metadata.annotations.get(_WORKLOAD_ANNOTATION, "")


def usable(placeholders: Iterable[Pod], probe: WorkloadProbing | None) -> dict[int, Pod]:
    """The live placeholders that were made for this probe's size, by number.

    A waiting workload may have changed its size. With no probe, the first one's size is taken.
    """
    question = _question(probe) if probe else None
    found: dict[int, Pod] = {}
    for pod in placeholders:
        if not pod.ended:
            asked = pod.metadata.annotations.get(_QUESTION_ANNOTATION, "")
            question = asked if question is None else question
            if asked == question:
                found.setdefault(_number_and_count(pod)[0], pod)
    return found


def are_complete(placeholders: Collection[Pod]) -> bool:
    """Whether these `usable` ones are all that their probe needs."""
    return any(_number_and_count(pod)[1] == len(placeholders) for pod in placeholders)


def answer_of(placeholders: Collection[Pod]) -> ProbeAnswer | None:
    """Returns None until the cluster's scheduler has decided."""
    unbound = [pod for pod in placeholders if not pod.spec.node_name]
    if any(pod.spec.scheduling_gates for pod in unbound):
        return "gated"
    if any(pod.is_unschedulable for pod in unbound):
        return "unschedulable"
    return "reserved" if not unbound and are_complete(placeholders) else None


def _number_and_count(placeholder: Pod) -> tuple[int, int]:
    stated = placeholder.metadata.annotations.get(_NUMBER_ANNOTATION, "")
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", stated)
    return (int(found[1]), int(found[2])) if found else (1, 1)


def _requests(resources: Mapping[str, Quantity]) -> dict[str, str]:
    """The resources that a container can request. Billet checks the rest, such as `pods`."""
    requests = {}
    for name, quantity in resources.items():
        if not (amount := parse_quantity(quantity)):
            continue
        if name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-"):
            requests[name] = str(quantity)
        elif "/" in name:
            requests[name] = str(-(-amount // 1000))  # Devices come whole.
    return requests


def _question(probe: WorkloadProbing) -> str:
    pods = (msgspec.json.encode(one, order="sorted") for one in probe.pods)
    return _digest(sorted(probe.resources.items()), probe.metadata.get(_KUEUE_QUEUE), *pods)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
