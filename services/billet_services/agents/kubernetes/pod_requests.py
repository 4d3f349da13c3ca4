"""What a pod asks of its node, by the rule of Kubernetes' scheduler. Pure."""

from collections.abc import Callable

from billet_services.agents.kubernetes.objects import (
    Container,
    ContainerStatus,
    Pod,
    PodStatus,
    Requirements,
    amounts,
    reason_of,
)
from billet_services.agents.snapshot import Amounts, add

_ONE_POD = {"pods": 1000}


def pod_requests(pod: Pod) -> Amounts:
    """The containers' peak, or the pod's own request where it states one, plus its overhead."""
    total = _peak(pod, _container_requests(pod))
    if pod.spec.resources.requests:
        for name, amount in _held(pod, pod.spec.resources, pod.status).items():
            if name in ("cpu", "memory") or name.startswith("hugepages-"):
                total[name] = amount
    add(total, amounts(pod.spec.overhead))
    add(total, _ONE_POD)
    return total


def _peak(pod: Pod, requests_of: Callable[[Container], Amounts]) -> Amounts:
    """Init containers run one by one, each beside the sidecars that were started before it."""
    running: Amounts = {}
    peak: Amounts = {}
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            add(running, requests_of(container))
        else:
            step = requests_of(container)
            add(step, running)
            _raise_to(peak, step)
    for container in pod.spec.containers:
        add(running, requests_of(container))
    _raise_to(running, peak)
    return running


def _container_requests(pod: Pod) -> Callable[[Container], Amounts]:
    statuses = {
        status.name: status
        for status in (*pod.status.container_statuses, *pod.status.init_container_statuses)
    }
    return lambda container: _held(pod, container.resources, statuses.get(container.name))


def _held(pod: Pod, wanted: Requirements, status: ContainerStatus | PodStatus | None) -> Amounts:
    """While it is resized in place, a container or a pod holds the larger of its two sizes.

    It keeps the old size if its node has refused the new one.
    """
    actual = (status.resources.requests, status.allocated_resources) if status else ()
    if all(not quantities or quantities == wanted.requests for quantities in actual):
        return amounts(wanted.requests)
    refused = reason_of(pod.status.conditions, "PodResizePending") == "Infeasible"
    result = {} if refused else amounts(wanted.requests)
    for quantities in actual:
        _raise_to(result, amounts(quantities))
    return result


def _raise_to(total: Amounts, floor: Amounts) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
