"""A target must have nodes that each of the workload's pod sets selects and tolerates."""

import numpy as np

from billet_scheduling.index.columns import UNCHECKED, Ints, Mask
from billet_scheduling.index.labels import is_admitted, is_selected
from billet_scheduling.model.taints import untolerated
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.parts.devices import can_hold_pods
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters.filter import Filter, Terms, eligibility
from billet_scheduling.select.filters.selector import SELECTOR
from billet_scheduling.select.filters.taint import TAINT

_MOST_LABELS_NAMED = 3


def _unmatched(room: Availability, terms: Terms, rows: Ints) -> str:
    target = room.pool.targets[room.targets.names[rows[0]]]
    pod = next(pod for pod in terms.constraints.pods if not is_selected(target, pod))
    labels = pod.selector[:_MOST_LABELS_NAMED]
    asked = " and ".join(f"{named(label)}={some_of(values, 'or')}" for label, values in labels)
    return f"no node has {asked}" if asked else "it has no nodes"


def _not_tolerated(room: Availability, terms: Terms, rows: Ints) -> str:
    taints: set[str] = set()
    for row in rows.tolist():
        target = room.pool.targets[room.targets.names[row]]
        for pod in (pod for pod in terms.constraints.pods if not is_admitted(target, pod)):
            groups = (group for group in target.report.node_groups if target.selects(group, pod))
            taints.update(*(untolerated(group.taints, pod.tolerations) for group in groups))
        if taints:
            break
    return f"they do not tolerate {some_of(sorted(taints), 'or')}"


def _devices_too_coarse(room: Availability, terms: Terms) -> Mask:
    ruled_out = np.zeros(len(room.targets.names), np.bool_)
    for resource, most in room.devices().most.items():
        needs = [(dict(pod.needs).get(resource, 0), pod.count) for pod in terms.constraints.pods]
        if not can_hold_pods(needs):
            ruled_out |= most != UNCHECKED
    return ruled_out


POD_SELECTOR = Filter(
    cause=SELECTOR.cause,
    words="that its pods can never fit",
    detail=_unmatched,
    advice="change its pods' selector",
    applies=lambda terms: terms.constraints.pods,
    rules_out=lambda room, terms: room.targets.labels.without_nodes(
        terms.constraints.pods, is_selected
    ),
    depends_on=eligibility,
    is_lasting=True,
)
POD_TAINT = Filter(
    cause=TAINT.cause,
    words="that its pods can never fit",
    detail=_not_tolerated,
    advice="add the taint to its pods' tolerations",
    applies=POD_SELECTOR.applies,
    rules_out=lambda room, terms: room.targets.labels.without_nodes(
        terms.constraints.pods, is_admitted
    ),
    depends_on=eligibility,
    is_lasting=True,
)
POD_DEVICES = Filter(
    cause="devices",
    words="that its pods can never fit",
    detail=lambda *_: (
        "a workload gets part of one device, or whole ones that its pods divide evenly"
    ),
    advice="request each pod as a workload of its own, in a gang",
    applies=POD_SELECTOR.applies,
    rules_out=_devices_too_coarse,
    depends_on=eligibility,
    is_lasting=True,
)
MODEL = Filter(
    cause="model",
    words="with no model that all its selectors accept and its queues allow",
    advice="select one model that it may have, for all its pods",
    rules_out=lambda room, _: np.zeros(len(room.targets.names), np.bool_),
)
"""It only gives words. The queues say which models are allowed, so `no_fit` finds the rows."""
