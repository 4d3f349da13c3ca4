"""From amounts to the plain numbers of a reply, and from those to words."""

from billet.queries import Figures, Number
from billet_scheduling.model.amounts import Amounts

_BYTES = ("memory", "storage", "disk", "hugepages")


def number(amount: int) -> Number:
    whole, thousandths = divmod(amount, 1000)
    return amount / 1000 if thousandths else whole


def figures(amounts: Amounts) -> Figures:
    return {resource: number(amount) for resource, amount in sorted(amounts.items())}


def in_brief(figure: Number, resource: str) -> str:
    """A figure for the eye: `1,523`, `0.25`, `11.8Gi`."""
    is_bytes = any(word in resource for word in _BYTES)
    if abs(figure) >= (2**10 if is_bytes else 2**30):
        power = min(6, (int(abs(figure)).bit_length() - 1) // 10)
        scaled = figure / 1024**power
        return _trimmed(scaled, 2 if abs(scaled) < 10 else 1) + f"{'KMGTPE'[power - 1]}i"
    return _trimmed(figure, 3 if abs(figure) < 100 else 1 if abs(figure) < 10_000 else 0)


def _trimmed(figure: float, digits: int) -> str:
    text = f"{figure:,.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text
