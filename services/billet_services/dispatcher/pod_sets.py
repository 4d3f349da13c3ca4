"""From a pod template to one of Billet's pod sets, and what that cannot express. Pure."""

from collections.abc import Iterator, Sequence

import msgspec

from billet.messages import PodSet
from billet_services.agents.kubernetes.objects import Metadata, NodeTerm, Pod, PodSpec
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.pod_requests import pod_requests
from billet_services.agents.kubernetes.taints import spelling_of
from billet_services.agents.snapshot import quantities
from billet_services.dispatcher.batch_job import Json, Pods

_Choices = dict[str, list[str]]
"""For each label, the values that a node may have."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pod_set_of(pods: Pods) -> PodSet:
    """It allows every node that the template does, and may allow more. See `left_out_of`."""
    spec = _typed(pods.spec)
    requests = pod_requests(Pod(Metadata(), spec))
    del requests["pods"]  # Billet counts the pods on a node by itself.
    tolerations = (spelling_of(t) for t in spec.tolerations if t.effect != "PreferNoSchedule")
    selector = _common_to([_choices_of(term) for term in _terms_of(spec)])
    return PodSet(
        count=pods.number,
        resources=quantities(requests),
        selector={key: values for key, values in selector.items() if values},
        tolerations=sorted({each for each in tolerations if each}),
    )


def left_out_of(pods: Pods) -> Iterator[str]:
    """The parts of the template that decide where a pod fits, and that Billet does not check."""
    raw, spec = pods.spec, _typed(pods.spec)
    terms = _terms_of(spec)
    for term in terms:
        others = (each for each in term.match_expressions if each.operator != "In")
        yield from (f"the node affinity {each.key} {each.operator}" for each in others)
        if term.match_fields:
            yield "a node affinity by matchFields"
    choices = [_choices_of(term) for term in terms]
    keys = {key for each in choices for key in each}
    differing = [
        key for key in keys if any(each.get(key) != choices[0].get(key) for each in choices)
    ]
    if len(differing) > 1:
        yield "node affinity terms that differ in several labels"
    if not any(all(each.values()) for each in choices):
        yield "node selectors that no node can match"
    yield from (
        f"the toleration {t.key} {t.operator}" for t in spec.tolerations if not spelling_of(t)
    )
    affinity = raw.get("affinity") or {}
    yield from (k for k in ("podAffinity", "podAntiAffinity") if affinity.get(k, {}).get(_REQUIRED))
    spreads = raw.get("topologySpreadConstraints", ())
    if any(each.get("whenUnsatisfiable") == "DoNotSchedule" for each in spreads):
        yield "topologySpreadConstraints"
    yield from (key for key in ("nodeName", "resourceClaims", "schedulingGates") if raw.get(key))
    if any(port.get("hostPort") for each in raw["containers"] for port in each.get("ports", ())):
        yield "hostPort"
    if any("persistentVolumeClaim" in volume for volume in raw.get("volumes", ())):
        yield "where its persistent volumes are"


def _typed(spec: Json) -> PodSpec:
    """A limit with no request is the request. The API server fills that in on pods only."""

    def with_requests(holder: Json, stated_elsewhere: Sequence[str] = ()) -> Json:
        resources = holder.get("resources") or {}
        limits = {r: n for r, n in resources.get("limits", {}).items() if r not in stated_elsewhere}
        return holder | {"resources": {"requests": limits | resources.get("requests", {})}}

    containers = {
        key: [with_requests(each) for each in spec.get(key, ())]
        for key in ("containers", "initContainers")
    }
    # The limit of a whole pod is its request only for a resource that no container asks for.
    asked = [r for all_ in containers.values() for c in all_ for r in c["resources"]["requests"]]
    return msgspec.convert(with_requests(spec, asked) | containers, PodSpec)


def _terms_of(spec: PodSpec) -> tuple[NodeTerm, ...]:
    return PodNeeds.of(spec, {}).terms


def _choices_of(term: NodeTerm) -> _Choices:
    """The values keep their order, which is the order of preference among models."""
    named = {each.key: each.values for each in term.match_expressions if each.operator == "In"}
    return {
        key: [
            value
            for value in dict.fromkeys(values)
            if all(each.allows(value) for each in term.match_expressions if each.key == key)
        ]
        for key, values in named.items()
    }


def _common_to(terms: list[_Choices]) -> _Choices:
    """A node must match any one term, so a label counts only if every term names it."""
    possible = [term for term in terms if all(term.values())]
    keys = [key for key in possible[0] if all(key in term for term in possible)] if possible else []
    return {key: list(dict.fromkeys(v for term in possible for v in term[key])) for key in keys}
