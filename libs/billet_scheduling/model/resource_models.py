"""The models of a resource, such as `a100` and `t4` of `gpu`.

Each model is counted as one more resource, named `gpu:a100`. A target has some of it, and a
workload that got that model needs as much of it as of `gpu`. So room, quotas, fair shares and
evictions treat it like any other. Hardware with no label is of the model "", which no user sees.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.target import NodeGroup, Target
from billet_scheduling.model.workload import Constraints, Pods, PodSet

ModelLabels = dict[str, str]
"""A policy's `models`: for each resource, the label that tells its models apart."""
Models = dict[str, str]
"""For each resource, one model."""


def model_name(resource: str, model: str) -> str:
    return f"{resource}:{model}"


def resource_of(name: str, labels: ModelLabels) -> str | None:
    """The resource that a name such as `gpu:a100` is a model of, if it is one."""
    for resource in labels:
        if name.startswith(f"{resource}:"):
            return resource
    return None


def models_among(names: Iterable[str], resource: str) -> list[str]:
    """The models of one resource that these names stand for, in name order."""
    prefix = model_name(resource, "")
    return sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))


def with_models(size: Amounts, models: Models) -> Amounts:
    if not models:
        return size
    return size | {model_name(r, model): size[r] for r, model in models.items() if r in size}


def without_models(amounts: Amounts, labels: ModelLabels) -> Amounts:
    if not labels:
        return amounts
    return {name: amount for name, amount in amounts.items() if not resource_of(name, labels)}


def models_in(needs: Amounts, labels: ModelLabels) -> Models:
    """The reverse of `with_models`."""
    return {r: name[len(r) + 1 :] for name in needs if (r := resource_of(name, labels))}


def known(models: Models) -> Models:
    """Those that users are told of."""
    return {resource: model for resource, model in models.items() if model}


def groups_by_model(target: Target, resource: str, label: str) -> dict[str, list[NodeGroup]]:
    """A target's models, in name order. If no node group has the resource, its label decides."""
    found: dict[str, list[NodeGroup]] = {}
    for group in target.report.node_groups:
        if group.has_nodes and group.capacity.get(resource):
            found.setdefault(target.node_label(group, label) or "", []).append(group)
    return dict(sorted(found.items())) or {target.label(label) or "": []}


def selected(asked: Constraints, resource: str, label: str) -> list[str] | None:
    """The models that all of a request's selectors allow, in its order. None if none names any."""
    selectors = [asked.selector, *(one.selector for one in asked.pods if _needs(one, resource))]
    lists = [values for selector in selectors for name, values in selector if name == label]
    if not lists:
        return None
    return [model for model in lists[0] if all(model in values for values in lists[1:])]


def accepted(asked: Constraints, resource: str, label: str, offered: Iterable[str]) -> list[str]:
    """Those of the offered models that a request accepts: in its order, or else as offered."""
    avoided = dict(asked.avoid).get(label, ())
    models = dict.fromkeys(model for model in offered if model not in avoided)
    wanted = selected(asked, resource, label)
    return list(models) if wanted is None else [model for model in wanted if model in models]


def accepts_all(asked: Constraints, models: Models, labels: ModelLabels) -> bool:
    """Whether a request still accepts the models that are held for it. It may have changed."""
    return all(accepted(asked, r, labels[r], [model]) for r, model in models.items() if r in labels)


def pinned(pods: Pods, models: Models, labels: ModelLabels) -> Pods:
    """The pods, each kept to the nodes that have these models of the resources that it needs."""

    def pin(one: PodSet) -> PodSet:
        pins = {
            labels[resource]: (model,) if model else ()
            for resource, model in models.items()
            if resource in labels and _needs(one, resource)
        }
        return replace(one, selector=tuple(sorted((dict(one.selector) | pins).items())))

    return tuple(map(pin, pods)) if models else pods


def _needs(one: PodSet, resource: str) -> bool:
    return any(name == resource for name, _ in one.needs)
