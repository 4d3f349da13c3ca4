"""The labels and taints of the targets, as arrays. They are made anew whenever any changes."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from msgspec import Struct

from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.resource_models import groups_by_model
from billet_scheduling.model.taints import untolerated
from billet_scheduling.model.target import Target
from billet_scheduling.model.workload import Match, Pods, PodSet
from billet_scheduling.state.pool import Pool

_CACHED = 256


class Domains(Struct, frozen=True):
    """One label. Each of its values has a code, and a row without it has 0."""

    codes: Ints
    values: dict[str, int]

    @property
    def unlabelled(self) -> Mask:
        return np.equal(self.codes, 0)

    def having(self, values: tuple[str, ...]) -> Mask:
        wanted = np.zeros(len(self.values) + 1, np.bool_)
        wanted[[self.values[value] for value in values if value in self.values]] = True
        return wanted[self.codes]

    def sum_per_domain(self, counts: Ints) -> Ints:
        """For each row, the sum over all the rows that share its value."""
        return np.bincount(self.codes, counts).astype(np.int64)[self.codes]


class Labels:
    def __init__(self, pool: Pool, names: list[str]) -> None:
        # Caching methods would make a reference cycle, which keeps a dropped pool in memory.
        self.domains = lru_cache(_CACHED)(partial(_domains, pool, names))
        self.matches = lru_cache(_CACHED)(partial(_matches, self.domains, len(names)))
        self.tainted = lru_cache(_CACHED)(partial(_tainted, pool, names))
        self.lacking = lru_cache(_CACHED)(partial(_lacking, pool, names, self.domains))
        self._without_nodes = lru_cache(_CACHED)(partial(_without_nodes, pool, names))

    def without_nodes(self, pods: Pods, test: Callable[[Target, PodSet], bool]) -> Mask:
        """The rows where some set of pods fails this test, which may not read a pod's size."""
        terms = frozenset(PodSet(selector=p.selector, tolerations=p.tolerations) for p in pods)
        return self._without_nodes(test, terms)


def is_selected(target: Target, pod: PodSet) -> bool:
    """Whether it has a node that the pod selects. With no node groups, its nodes might have any."""
    if groups := target.report.node_groups:
        return any(group.has_nodes and target.selects(group, pod) for group in groups)
    return all(target.label(label) in (None, *values) for label, values in pod.selector)


def is_admitted(target: Target, pod: PodSet) -> bool:
    groups = target.report.node_groups
    return not groups or any(group.has_nodes and target.admits(group, pod) for group in groups)


def _without_nodes(
    pool: Pool, names: list[str], test: Callable[[Target, PodSet], bool], pods: frozenset[PodSet]
) -> Mask:
    targets = map(pool.targets.__getitem__, names)
    return np.array([not all(test(target, pod) for pod in pods) for target in targets], np.bool_)


def _lacking(pool: Pool, names: list[str], domains: Callable[[str], Domains], match: Match) -> Mask:
    """The rows that do not match all of these labels. A row has its node groups' models too."""
    lacking = np.zeros(len(names), np.bool_)
    for label, values in match:
        having = domains(label).having(values)
        for resource in (r for r, its_label in pool.policy.models.items() if its_label == label):
            for row in np.flatnonzero(~having).tolist():
                models = groups_by_model(pool.targets[names[row]], resource, label)
                having[row] = any(model in values for model in models if model)
        lacking |= ~having
    return lacking


def _domains(pool: Pool, names: list[str], label: str) -> Domains:
    values: dict[str, int] = {}
    found = (pool.targets[name].label(label) for name in names)
    codes = [0 if value is None else values.setdefault(value, len(values) + 1) for value in found]
    return Domains(np.array(codes, np.int64), values)


def _matches(domains: Callable[[str], Domains], rows: int, match: Match) -> Ints:
    """How many of these labels each row matches."""
    count = np.zeros(rows, np.int64)
    for label, values in match:
        count += domains(label).having(values)
    return count


def _tainted(pool: Pool, names: list[str], tolerations: frozenset[str]) -> Mask:
    taints = (pool.targets[name].config.taints for name in names)
    return np.array([bool(untolerated(own, tolerations)) for own in taints], np.bool_)
