"""How the CLI and the console write amounts, times and causes. Scripts read the CLI's output."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from billet.messages import DeviceNames, PodSet
from billet.queries import Number, Split
from billet_scheduling.model.time import SECOND, duration_in_words

_BYTE_RESOURCES = ("memory", "storage", "disk", "hugepages", "bytes")
"""A resource is measured in bytes if its name contains one of these words."""
_MOST_AMOUNTS = 4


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


def first_few(names: Sequence[object], most: int = 3) -> str:
    """`a, b, c and 9 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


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
    """Rounded up, so that an `amount_available` that is too little never looks like enough."""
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
    return rough_span((now - then).total_seconds())


def rough_span(exact_s: float) -> str:
    """`90s`, `5m`, `36h`. As in kubectl, a unit is used once there are two of it."""
    seconds = max(0, int(exact_s))
    for unit, length_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds // length_s}{unit}"
    return f"{seconds}s"


def time_span(seconds: float) -> str:
    """In its two largest units: `45s`, `7m10s`, `1h19m`, `3d4h`."""
    step_s = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    return duration_in_words(round(seconds / step_s) * step_s * SECOND) or ""


def timestamp(time: datetime, zone: tzinfo | None = None) -> str:
    """To the second, in local time unless a zone is given."""
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def zoned_timestamp(time: datetime, zone: tzinfo | None) -> str:
    """As `timestamp`, followed by the zone's name if one is given."""
    return timestamp(time, zone) + (f" {zone}" if zone else "")


def words(code: str) -> str:
    """A reason or a cause. What follows a colon is a user's resource name, and stays as it is."""
    if code == "model":
        return "wrong model"
    kind, _, resource = code.partition(":")
    return f"{kind.replace('_', ' ')} {resource}".rstrip()


def causes(codes: Iterable[str]) -> str:
    """What rules out one target: `cordoned`, or `insufficient cpu, memory`."""
    resources: dict[str, list[str]] = {}
    for code in codes:
        kind, _, resource = code.partition(":")
        resources.setdefault(kind, []).append(resource)
    return ", ".join(words(f"{kind}:{', '.join(of)}".rstrip(":")) for kind, of in resources.items())


def hardware(devices: DeviceNames, models: Mapping[str, str]) -> str:
    """What a workload gets: `gpu:a100 on devices 0,1`, `gpu on device 3`, or `gpu:a100`."""
    told = []
    for resource in in_order({*devices, *models}):
        text = f"{resource}:{models[resource]}" if resource in models else resource
        if names := devices.get(resource):
            text += f" on device{'s' if len(names) > 1 else ''} {','.join(names)}"
        told.append(text)
    return ", ".join(told)


def added_nodes(scale_up: Mapping[str, int]) -> str:
    """`2 nodes in a100, 1 node in t4`."""
    return ", ".join(f"{counted(count, 'node')} in {group}" for group, count in scale_up.items())


def pod_set(pods: PodSet) -> str:
    """`4 pods of gpu=8, on model=a100 or t4, tolerating gpu`."""
    text = counted(pods.count, "pod")
    if pods.resources:
        text += f" of {assignments(pods.resources)}"
    for label, values in pods.selector.items():
        text += f", on {label}={values if isinstance(values, str) else ' or '.join(values)}"
    if pods.tolerations:
        text += f", tolerating {' and '.join(pods.tolerations)}"
    return text


def size(resources: Mapping[str, object], pods: Sequence[PodSet]) -> str:
    """A whole size, with the number of its pods if it has any: `gpu=32 in 4 pods`."""
    count = sum(one.count for one in pods)
    return assignments(resources) + (f" in {counted(count, 'pod')}" if count else "")


def split(free: Split, most: int = _MOST_AMOUNTS) -> str:
    """`2 nodes with 8 free, 3 with 2, 10 with 0`. The smallest amounts of many go together."""
    if not free.parts:
        return f"no {free.kind}s"
    listed = free.parts if len(free.parts) <= most else free.parts[: most - 1]
    told: list[str] = []
    for part in listed:
        figure = amount_available(part.free, free.resource) + ("" if free.exact else "+")
        if told:
            told.append(f"{part.count:,} with {figure}")
        else:
            told.append(f"{counted(part.count, free.kind)} with {figure} free")
    if rest := sum(part.count for part in free.parts[len(listed) :]):
        told.append(f"{rest:,} with less")
    return ", ".join(told)
