"""How the CLI and the console write amounts, times and causes for people to read."""

from billet.queries import Number

_BYTE_RESOURCES = ("memory", "storage", "disk", "hugepages", "bytes")
"""A resource is measured in bytes if its name contains one of these words."""


def amount(value: Number, resource: str) -> str:
    """An amount of a resource, rounded: `1,523`, `0.25`, `11.8Gi`."""
    is_bytes = any(word in resource for word in _BYTE_RESOURCES)
    # Whatever its name, a resource that runs into billions is most likely bytes too.
    if abs(value) >= (2**10 if is_bytes else 2**30):
        power = min(6, (int(abs(value)).bit_length() - 1) // 10)
        scaled = value / 1024**power
        return _rounded(scaled, 2 if abs(scaled) < 10 else 1) + f"{'KMGTPE'[power - 1]}i"
    return _rounded(value, 3 if abs(value) < 100 else 1 if abs(value) < 10_000 else 0)


def _rounded(value: float, decimals: int) -> str:
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
