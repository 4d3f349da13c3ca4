"""Whether two nodes are of one size. Pure."""

from billet_services.agents.snapshot import Amounts

_INEXACT = ("memory", "ephemeral-storage")
"""Machines of one type differ a little in these, by what their firmware and kernel keep."""
_TOLERANCE = 0.02


def are_alike(one: Amounts, other: Amounts) -> bool:
    return all(_is_close(name, one.get(name, 0), other.get(name, 0)) for name in one | other)


def _is_close(resource: str, one: int, other: int) -> bool:
    return abs(one - other) <= (_TOLERANCE * max(one, other) if resource in _INEXACT else 0)
