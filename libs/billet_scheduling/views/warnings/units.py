"""Amounts that are so far from what the targets have that the unit is likely missing or wrong."""

from collections.abc import Iterator

from billet.quantities import format_quantity, parse_quantity
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.policy import HUNDRED_PERCENT
from billet_scheduling.model.wording import named, some_of
from billet_scheduling.views.warnings.finding import Finding
from billet_scheduling.views.warnings.inventory import Inventory

_MEBIBYTE, _GIBIBYTE = parse_quantity("1Mi"), parse_quantity("1Gi")
_TIMES_TOO_SMALL = 50_000
_TIMES_TOO_LARGE = 100
"""A wrong unit multiplies by 1,000 or more, and what was meant may be a tenth of what there is."""
_LEAST_LIKELY_OVERCOMMIT = HUNDRED_PERCENT // 5


def wrong_units(
    fleet: Inventory, field: str, stated: Amounts, *, is_for_pool: bool = False
) -> Iterator[Finding]:
    """An amount is compared with the largest target, or if it `is_for_pool`, with all of them."""
    scales = fleet.totals if is_for_pool else fleet.largest
    for resource, amount in stated.items():
        if not amount or not (scale := scales.get(resource)):
            continue
        if scale >= _GIBIBYTE and amount < _MEBIBYTE and amount * _TIMES_TOO_SMALL < scale:
            how, guesses = "small", _larger_readings(amount, scale)
        elif amount > scale * _TIMES_TOO_LARGE:
            how, guesses = "large", _smaller_readings(amount, scale)
        else:
            continue
        have = "all targets together have" if is_for_pool else "the largest target has"
        fix = f"did you mean {some_of(guesses, 'or')}?" if guesses else "check the units of both"
        yield Finding(
            "wrong_unit",
            f"{field}: {named(resource)}={_as_typed(amount)} looks far too {how}, as {have} "
            f"{in_words(scale)}; {fix}",
        )


def overcommit_as_ratio(overcommit: dict[str, int]) -> Iterator[Finding]:
    for resource, share in overcommit.items():
        if 0 < share < _LEAST_LIKELY_OVERCOMMIT:
            stated = f"{share / 1000:g}"
            yield Finding(
                "wrong_unit",
                f"overcommit: {named(resource)}={stated} is a percentage, so only {stated}% of "
                f"the capacity is given out; did you mean {share / 10:g}?",
            )


def _as_typed(amount: int) -> str:
    """A small whole number was most likely typed with no unit, so it is not shown as `64Ki`."""
    return str(amount // 1000) if amount < _MEBIBYTE and not amount % 1000 else in_words(amount)


def _larger_readings(amount: int, scale: int) -> list[str]:
    """The same digits in mebibytes or gibibytes, where the targets have that much."""
    digits = amount if amount % 1000 else amount // 1000  # `4m` has the digits 4.
    units = (("Mi", _MEBIBYTE), ("Gi", _GIBIBYTE))
    return [f"{digits}{unit}" for unit, size in units if digits * size <= scale]


def _smaller_readings(amount: int, scale: int) -> list[str]:
    """The same digits in a smaller unit, where the targets have that much."""
    digits = format_quantity(amount).rstrip("mkKMGTPEi")
    units = ("Gi", "Mi") if scale >= _GIBIBYTE else ("", "m")
    fitting = [unit for unit in units if int(digits) * parse_quantity(f"1{unit}") <= scale]
    if format_quantity(amount).endswith("M") and "m" in fitting:
        return [f"{digits}m"]
    return [digits + unit for unit in fitting[:1]]
