"""Laying pods out on nodes, by trying every way.

A node is the tuple of what it has free, and a pod needs a tuple of the same resources.
"""

from functools import lru_cache
from typing import NamedTuple


class Pod(NamedTuple):
    needs: tuple
    nodes: tuple
    """The positions of the nodes that it may use."""
    terms: str
    """Pods are of one set only if they ask for the same."""
    is_nominee: bool


def holds(free, needs):
    return all(need <= have for need, have in zip(needs, free, strict=True) if need)


def less(free, needs):
    return tuple(have - need for have, need in zip(free, needs, strict=True))


def taking(nodes, at, needs):
    return (*nodes[:at], less(nodes[at], needs), *nodes[at + 1 :])


def has_layout(nodes, pods):
    return _has_layout(tuple(nodes), tuple(sorted((pod[:2] for pod in pods), reverse=True)))


@lru_cache(maxsize=100_000)
def _has_layout(nodes, pods):
    if not pods:
        return True
    needs, usable = pods[0]
    return any(
        _has_layout(taking(nodes, at, needs), pods[1:]) for at in usable if holds(nodes[at], needs)
    )
