"""Checks of single fields. Each names its field when it refuses."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from billet import limits
from billet.errors import Rejected, invalid, quoted, too_large
from billet.messages import LabelMatch
from billet.quantities import Quantity, parse_quantity
from billet.subjects import workload_key
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.workload import Match

_Result = TypeVar("_Result")
_LONGEST_NAME = 512
_LARGEST_NUMBER = 2**53
_MEBIBYTE = 1024**2 * 1000


def read(field: str, parse: Callable[..., _Result], *arguments: Any) -> _Result:
    try:
        return parse(*arguments)
    except Rejected as rejection:
        raise Rejected(rejection.reason, f"{field}: {rejection.message}") from None


def name(field: str, text: str) -> str:
    """Text that names something: an ID, a shard, a resource, a label, a group or a gang."""
    if len(text) > _LONGEST_NAME:
        raise too_large(
            f"{field}: {quoted(text)} is too long; use up to {_LONGEST_NAME} characters"
        )
    if not text or not text.isprintable():
        raise invalid(f"{field}: {quoted(text)} is empty or not printable; use printable text")
    return text


def optional_name(field: str, text: str | None) -> str | None:
    return None if text is None else name(field, text)


def names(field: str, texts: Collection[str]) -> tuple[str, ...]:
    if not texts:
        return ()
    if len(texts) > limits.ITEMS:
        raise too_large(f"{field}: it has {len(texts)} entries; use up to {limits.ITEMS}")
    return tuple(dict.fromkeys(name(field, text) for text in texts))


def keys(field: str, ids: Collection[str]) -> frozenset[str]:
    """The keys of a report's list of workload IDs. Empty IDs are skipped."""
    if not ids:
        return frozenset()
    if not "".join(ids).isprintable() or max(map(len, ids)) > _LONGEST_NAME:
        for text in filter(None, ids):
            name(field, text)
    return frozenset(map(workload_key, filter(None, ids)))


def whole_number(field: str, value: int, lowest: int = -_LARGEST_NUMBER) -> int:
    if not lowest <= value <= _LARGEST_NUMBER:
        raise invalid(f"{field}: use a whole number from {lowest} to {_LARGEST_NUMBER}")
    return value


def text_map(field: str, texts: dict[str, str]) -> dict[str, str]:
    _refuse_nul(field, (*texts, *texts.values()))
    return texts


def labels(field: str, texts: dict[str, str]) -> dict[str, str]:
    return text_map(field, texts) if names(field, texts) else texts


def match(field: str, stated: LabelMatch) -> Match:
    lists = {label: [v] if isinstance(v, str) else v for label, v in stated.items()}
    for label in names(field, lists):
        _refuse_nul(field, lists[label])
    return tuple(sorted((label, tuple(dict.fromkeys(values))) for label, values in lists.items()))


def amounts(field: str, stated: Mapping[str, Quantity], *, round_up: bool) -> Amounts:
    if len(stated) > limits.RESOURCE_NAMES:
        raise too_large(
            f"{field}: it has {len(stated)} resources; use up to {limits.RESOURCE_NAMES}"
        )
    parsed = {}
    for resource, quantity in stated.items():
        name(field, resource)
        try:
            parsed[resource] = parse_quantity(quantity, round_up=round_up)
        except Rejected as rejection:
            raise Rejected(rejection.reason, f"{field}.{resource}: {rejection.message}") from None
    return parsed


def demand(field: str, stated: Mapping[str, Quantity]) -> Amounts:
    """Demand is rounded up and supply is rounded down, so that rounding never overbooks."""
    return amounts(field, stated, round_up=True)


def supply(field: str, stated: Mapping[str, Quantity]) -> Amounts:
    return amounts(field, stated, round_up=False)


def size(field: str, stated: Mapping[str, Quantity]) -> Amounts:
    """A workload's size. Most requests repeat a few sizes, and share one dict for each."""
    return _size(field, tuple(stated.items()))


@lru_cache(maxsize=256)
def _size(field: str, items: tuple[tuple[str, Quantity], ...]) -> Amounts:
    stated = dict(items)
    parsed = demand(field, stated)
    # A small amount of memory with the suffix `m` is a typo for `Mi`.
    memory = stated.get("memory")
    if (
        isinstance(memory, str)
        and memory.rstrip().endswith("m")
        and 0 < parsed["memory"] < _MEBIBYTE
    ):
        digits = memory.strip().removesuffix("m").strip()
        raise invalid(f"{field}.memory: {digits}m is thousandths of a byte; say {digits}Mi")
    return parsed


def _refuse_nul(field: str, texts: Iterable[str]) -> None:
    if any("\0" in text for text in texts):
        raise invalid(f"{field}: it has a NUL character, which cannot be stored; leave that out")
