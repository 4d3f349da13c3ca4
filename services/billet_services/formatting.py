"""How the CLI and the console write amounts, times and causes. Scripts read the CLI's output."""

from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from billet.queries import Number

_BYTE_RESOURCES = ("memory", "storage", "disk", "hugepages", "bytes")
"""A resource is measured in bytes if its name contains one of these words."""


def printable(text: object) -> str:
    """Text on one line, with every control or invisible character spelled out."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)


def shortened(text: str, limit: int = 48) -> str:
    """Shorten text in the middle, because long IDs tend to differ at their end."""
    head = limit // 4
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


def counted(count: int, noun: str) -> str:
    """`1 target`, `1,523 targets`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(counts: Mapping[str, int]) -> str:
    """`12 running, 3 waiting`."""
    ranked = sorted(counts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{count:,} {name}" for name, count in ranked)


def amount(value: Number, resource: str, rounding: str = ROUND_HALF_EVEN) -> str:
    """An amount of a resource, rounded: `1,523`, `0.25`, `11.8Gi`."""
    is_bytes = any(word in resource for word in _BYTE_RESOURCES)
    exact, unit = Decimal(str(value)), ""
    decimals = 3 if abs(value) < 100 else 1 if abs(value) < 10_000 else 0
    # Whatever its name, a resource that runs into billions is most likely bytes too.
    if abs(value) >= (2**10 if is_bytes else 2**30):
        power = min(6, (int(abs(value)).bit_length() - 1) // 10)
        exact, unit = exact / 1024**power, f"{'KMGTPE'[power - 1]}i"
        decimals = 2 if abs(exact) < 10 else 1
    return f"{exact.quantize(Decimal(10) ** -decimals, rounding).normalize():,f}{unit}"


def amount_needed(value: Number, resource: str) -> str:
    """Rounded up. Beside `amount_available`, too little then never reads as enough."""
    return amount(value, resource, ROUND_CEILING)


def amount_available(value: Number, resource: str, needed: Number | None = None) -> str:
    """Rounded down, unless that would make enough read as less than what is `needed`."""
    rounded = amount(value, resource, ROUND_FLOOR)
    if needed is not None and value >= needed and rounded == amount(needed, resource, ROUND_FLOOR):
        return amount_needed(needed, resource)
    return rounded


def percent(share: float) -> str:
    """Rounded so that only a full target reads 100%, and only an empty one 0%."""
    if 0 < share < 0.01:
        return "<1%"
    return f"{int(share * 100 + 1e-9):,}%"


def in_order(resources: Iterable[str]) -> list[str]:
    """The names of resources, with cpu and memory first."""
    return sorted(resources, key=lambda name: (name != "cpu", name != "memory", name))


def assignments(values: Mapping[str, object], separator: str = " ") -> str:
    """`cpu=2 memory=4Gi`, in the order given."""
    return separator.join(f"{name}={value}" for name, value in values.items())


def age(then: datetime, now: datetime) -> str:
    """`90s`, `5m`, `36h`. As in kubectl, a unit is used once there are two of it."""
    seconds = max(0, int((now - then).total_seconds()))
    for unit, length_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds // length_s}{unit}"
    return f"{seconds}s"


def timestamp(time: datetime, zone: tzinfo | None = None) -> str:
    """To the second, in local time unless a zone is given."""
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def words(code: str) -> str:
    """A reason or a cause. What follows a colon is a user's resource name, and stays as it is."""
    kind, _, resource = code.partition(":")
    return f"{kind.replace('_', ' ')} {resource}".rstrip()


def causes(codes: Iterable[str]) -> str:
    """What rules out one target: `cordoned`, or `insufficient cpu, memory`."""
    return ", ".join(map(words, codes)).replace(", insufficient ", ", ")
