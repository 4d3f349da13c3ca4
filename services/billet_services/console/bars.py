"""Bars as SVG geometry, because the content security policy forbids inline styles."""

from dataclasses import dataclass

from billet.queries import Number, QueueView, Usage

_THINNEST = 1.0


@dataclass(frozen=True)
class Bar:
    """A span is (kind, start, width) and a tick is (kind, position), in percent of the bar."""

    spans: list[tuple[str, float, float]]
    ticks: list[tuple[str, float]]


def usage_bar(usage: Usage) -> Bar:
    """Used, reserved and free up to the limit, then the rest up to the ceiling."""
    used = usage.used + usage.starting
    taken = used + usage.reserved
    whole = max(taken, usage.ceiling, usage.limit)
    spans = [
        ("ceiling", max(0, usage.limit), usage.ceiling),
        ("free", 0, usage.limit),
        ("used", 0, used),
        ("reserved", used, taken),
    ]
    has_more = 0 < usage.limit < whole
    return _scaled(spans, [("limit", usage.limit)] if has_more else [], whole)


def device_bar(free: Number) -> Bar:
    return _scaled([("free", 0, 1), ("used", 0, 1 - free)], [], 1)


def queue_bar(queue: QueueView, resource: str, total: Number) -> Bar:
    """Allocation and the demand beyond it, against fair share. Every queue has the same scale."""
    allocation = queue.allocation.get(resource, 0)
    whole = total or max(allocation, queue.demand.get(resource, 0))
    spans = [
        ("free", 0, whole),
        ("used", 0, allocation),
        ("reserved", allocation, queue.demand.get(resource, 0)),
    ]
    share = queue.share.get(resource, 0)
    return _scaled(spans, [("limit", share)] if share else [], whole)


def _scaled(
    spans: list[tuple[str, Number, Number]], ticks: list[tuple[str, Number]], whole: Number
) -> Bar:
    if whole <= 0:
        return Bar([("free", 0, 100)], [])

    def percent(amount: Number) -> float:
        return round(min(100, 100 * amount / whole), 1)

    drawn = []
    for kind, start, end in spans:
        if end > start:
            width = max(_THINNEST, percent(min(end, whole) - start))
            drawn.append((kind, min(percent(start), 100 - _THINNEST), width))
    return Bar(drawn, [(kind, percent(amount)) for kind, amount in ticks])
