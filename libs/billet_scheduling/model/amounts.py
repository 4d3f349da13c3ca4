"""Exact sums of resources. An amount is a whole number of thousandths; a missing name is 0."""

from collections.abc import Iterable
from typing import TypeVar

from billet.quantities import format_quantity

Amounts = dict[str, int]
ONE = 1000

_Key = TypeVar("_Key")


def add_to(total: Amounts, size: Amounts, times: int = 1) -> None:
    """Add `size` to `total` in place, dropping what comes to 0."""
    for resource, amount in size.items():
        if result := total.get(resource, 0) + amount * times:
            total[resource] = result
        else:
            total.pop(resource, None)


def tally(counts: dict[_Key, int], key: _Key, times: int) -> None:
    """Add to one count, and drop it if it comes to 0."""
    if result := counts.get(key, 0) + times:
        counts[key] = result
    else:
        del counts[key]


def total_of(sizes: Iterable[Amounts]) -> Amounts:
    total: Amounts = {}
    for size in sizes:
        add_to(total, size)
    return total


def larger(first: Amounts, second: Amounts) -> Amounts:
    """The larger amount of each resource."""
    return first | {r: amount for r, amount in second.items() if amount > first.get(r, 0)}


def beyond(size: Amounts, base: Amounts) -> Amounts:
    """By how much a size exceeds another, in the resources where it does."""
    return {r: amount - has for r, amount in size.items() if amount > (has := base.get(r, 0))}


def needs_of(size: Amounts) -> Amounts:
    """A size without its zeros, in name order."""
    return {resource: amount for resource, amount in sorted(size.items()) if amount}


def in_words(amount: int, *, round_up: bool = False) -> str:
    """An amount for a sentence. Large ones that have no short exact form are rounded.

    Round a need up and what is free down, so that too little never reads as enough.
    """
    exact = format_quantity(amount)
    if len(exact) <= 7:
        return exact
    for power, suffix in ((5, "Pi"), (4, "Ti"), (3, "Gi"), (2, "Mi")):
        if abs(amount) >= (unit := 1000 * 1024**power):
            hundredths = -(-100 * amount // unit) if round_up else 100 * amount // unit
            return f"{hundredths / 100:.2f}{suffix}"
    return exact
