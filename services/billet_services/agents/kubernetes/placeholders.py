"""The placeholder pod of a probed workload, and the answer that its state gives. Pure."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self

import msgspec

from billet.events import WorkloadProbing
from billet.messages import ProbeAnswer
from billet.quantities import parse_quantity
from billet_services.agents.kubernetes.objects import Pod
from billet_services.agents.kubernetes.selector import Selector

OWNER_LABEL = "billet/probe"
_WORKLOAD_ANNOTATION = "billet/probe-for"
_QUESTION_ANNOTATION = "billet/probe-question"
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

    def manifest(self, probe: WorkloadProbing) -> dict[str, Any]:
        queue = {key: value for key, value in probe.metadata.items() if key == _KUEUE_QUEUE}
        requests = _requests(probe.resources)
        spec: dict[str, Any] = _DEFAULT_SPEC | self.template.spec
        first, *others = spec.get("containers") or [{}]
        # Kubernetes wants a limit equal to the request for GPUs, and a quota may for the rest.
        sized = {"resources": {"requests": requests, "limits": requests}}
        spec["containers"] = [_DEFAULT_CONTAINER | first | sized, *others]
        if self.selector.requirements:
            spec["affinity"] = self._confined(spec.get("affinity") or {})
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                # A retry after a lost reply gets the same name, and a later probe gets a new one.
                "name": f"billet-probe-{_digest(self.owner, probe.seq)}",
                "labels": self.template.metadata.labels | queue | {OWNER_LABEL: self.owner},
                "annotations": self.template.metadata.annotations
                | {_WORKLOAD_ANNOTATION: probe.workload, _QUESTION_ANNOTATION: _question(probe)},
            },
            "spec": spec,
        }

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
        return self.manifest(event)

    def _confined(self, affinity: dict[str, Any]) -> dict[str, Any]:
        """The template's affinity, narrowed to the target's nodes. Its terms are alternatives."""
        key = "requiredDuringSchedulingIgnoredDuringExecution"
        ours = [asdict(requirement) for requirement in self.selector.requirements]
        of_nodes = affinity.get("nodeAffinity") or {}
        terms = [
            term | {"matchExpressions": [*term.get("matchExpressions", ()), *ours]}
            for term in of_nodes.get(key, {}).get("nodeSelectorTerms") or [{}]
        ]
        return affinity | {"nodeAffinity": of_nodes | {key: {"nodeSelectorTerms": terms}}}


def workload_of(placeholder: Pod) -> str:
    return placeholder.metadata.annotations.get(_WORKLOAD_ANNOTATION, "")


def matches(placeholder: Pod, probe: WorkloadProbing) -> bool:
    """Whether it requests what this probe does. A waiting workload may have changed its size."""
    return placeholder.metadata.annotations.get(_QUESTION_ANNOTATION) == _question(probe)


def answer_of(placeholder: Pod) -> ProbeAnswer | None:
    """Returns None until the cluster's scheduler has decided."""
    if placeholder.spec.node_name:
        return "reserved"
    if placeholder.spec.scheduling_gates:
        return "gated"
    if placeholder.is_unschedulable:
        return "unschedulable"
    return None


def _requests(resources: Mapping[str, str]) -> dict[str, str]:
    """The resources that a container can request. Billet checks the rest, such as `pods`."""
    requests = {}
    for name, quantity in resources.items():
        if not (amount := parse_quantity(quantity)):
            continue
        if name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-"):
            requests[name] = quantity
        elif "/" in name:
            requests[name] = str(-(-amount // 1000))  # Devices come whole.
    return requests


def _question(probe: WorkloadProbing) -> str:
    return _digest(sorted(probe.resources.items()), probe.metadata.get(_KUEUE_QUEUE))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
