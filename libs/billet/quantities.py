"""Quantities and durations, read and written exactly.

An *amount* is a quantity as a whole number of thousandths: `500m` is 500 and `1Ki` is 1,024,000.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache

from billet import limits
from billet.errors import invalid, quoted, too_large

Quantity = str | int | float
Duration = str | int | float

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_SUFFIXES: dict[str, int | Fraction] = {
    "": 1,
    **{letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)},
    **_DECIMAL,
    **_BINARY,
    **{f"{suffix}B": factor for suffix, factor in _BINARY.items()},
}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_QUANTITY = re.compile(rf"([-+]?)({_NUMBER})(?:[eE]([-+]?[0-9]+)| ?([a-zA-Z]*))")
_LONGEST_TEXT = 64
_WIDEST_EXPONENT = 100

_MICROSECONDS = {"ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}
_DURATION_PART = re.compile(rf"({_NUMBER})(ms|s|m|h|d)")
_LONGEST_DURATION_US = 3650 * _MICROSECONDS["d"]


def parse_quantity(quantity: Quantity, *, round_up: bool = True) -> int:
    """The amount of a quantity, in thousandths.

    Finer digits round up, as demand does; pass `round_up=False` for supply.
    Raises `Rejected` for a quantity that is negative, ambiguous, malformed or over 1Pi.
    """
    _refuse_huge(quantity, "a quantity; use 1Pi or less")
    text = str(quantity)
    if len(text) > _LONGEST_TEXT:
        raise too_large(f"{quoted(quantity)} is too long for a quantity; write it like 16Gi")
    return _amount(text, round_up)


def _refuse_huge(value: object, limit: str) -> None:
    # Python will not even write out a number of thousands of digits.
    if isinstance(value, int) and value.bit_length() > 4 * _LONGEST_TEXT:
        raise too_large(f"this number is far over the limit for {limit}")


@lru_cache(maxsize=8192)
def _amount(text: str, round_up: bool) -> int:
    found = _QUANTITY.fullmatch(text.strip())
    if not found:
        raise invalid(f"{quoted(text)} is not a quantity; write it like 2, 500m or 16Gi")
    sign, digits, exponent, suffix = found.groups()
    factor: int | Fraction
    if exponent:
        # A wider exponent gives the same answer, and its power could take very long to work out.
        factor = Fraction(10) ** max(-_WIDEST_EXPONENT, min(_WIDEST_EXPONENT, int(exponent)))
    elif suffix in _SUFFIXES:
        factor = _SUFFIXES[suffix]
    else:
        raise invalid(f"{quoted(text)} has no clear unit; {_unit_advice(digits, suffix)}")
    exact = (Fraction(digits) if "." in digits else int(digits)) * 1000 * factor
    if sign == "-" and exact:
        raise invalid(f"{quoted(text)} is negative; a quantity must be 0 or more")
    if exact > limits.QUANTITY * 1000:
        raise too_large(f"{quoted(text)} is over the limit for a quantity; use 1Pi or less")
    return math.ceil(exact) if round_up else math.floor(exact)


def _unit_advice(digits: str, suffix: str) -> str:
    letter = suffix[0].upper()
    if f"{letter}i" in _BINARY and suffix[1:].lower() in ("", "b", "i", "ib"):
        decimal = "k" if letter == "K" else letter
        return f"say {digits}{decimal} (powers of 1000) or {digits}{letter}i (powers of 1024)"
    return "use one of n, u, m, k, M, G, T, P, Ki, Mi, Gi, Ti or Pi"


@lru_cache(maxsize=8192)
def format_quantity(amount: int) -> str:
    """An amount as an exact Kubernetes quantity: `500m`, `3`, `16Gi`."""
    whole, thousandths = divmod(amount, 1000)
    if thousandths:
        return f"{amount}m"
    # Small counts stay plain: 2,048 cores are not "2Ki".
    if abs(whole) >= 2**16:
        exact = [(f, s) for s, f in (_BINARY | _DECIMAL).items() if whole % f == 0]
        if exact:
            factor, suffix = max(exact)
            return f"{whole // factor}{suffix}"
    return str(whole)


def format_resources(amounts: dict[str, int]) -> dict[str, str]:
    """A map of amounts as a map of Kubernetes quantities."""
    return {name: format_quantity(amount) for name, amount in amounts.items()}


def parse_duration(duration: Duration) -> int:
    """A duration in microseconds: seconds as a number, or `500ms`, `30s`, `10m`, `1h30m`.

    Raises `Rejected` for one that is negative, malformed or over ten years.
    """
    _refuse_huge(duration, "a duration; use 3650d or less")
    if isinstance(duration, str):
        text = duration.strip()
        if len(text) > _LONGEST_TEXT:
            raise too_large(f"{quoted(duration)} is too long for a duration; write it like 1h30m")
        parts = _DURATION_PART.findall(text)
        if re.fullmatch(_NUMBER, text):
            parts = [(text, "s")]
        elif not parts or "".join(map("".join, parts)) != text:
            raise invalid(f"{quoted(duration)} is not a duration; write it like 30s, 10m or 1h30m")
        exact = sum(Fraction(number) * _MICROSECONDS[unit] for number, unit in parts)
    elif 0 <= duration < math.inf and not isinstance(duration, bool):
        exact = Fraction(str(duration)) * _MICROSECONDS["s"]
    else:
        raise invalid(f"{quoted(duration)} is not a duration; give 0 or more seconds")
    if exact > _LONGEST_DURATION_US:
        raise too_large(f"{quoted(duration)} is over the limit for a duration; use 3650d or less")
    return math.ceil(exact)
