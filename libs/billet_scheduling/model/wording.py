"""Users' names in a sentence, which must stay short however many or long they are."""

from collections.abc import Collection
from itertools import islice

from billet.errors import quoted

_LONGEST_NAME = 64
_MOST_NAMES = 4


def named(name: str) -> str:
    """A name as it is, or in quotes if it is empty or long, or has spaces or odd characters."""
    is_plain = 0 < len(name) <= _LONGEST_NAME and name.isprintable() and " " not in name
    return name if is_plain else quoted(name, _LONGEST_NAME)


def some_of(names: Collection[str], joiner: str = "and", total: int | None = None) -> str:
    """`a, b and c`, or `a, b, c, d and 9 more`. Give `total` if these are only the first few."""
    shown = [named(name) for name in islice(names, _MOST_NAMES)]
    if more := (total or len(names)) - len(shown):
        shown.append(f"{more:,} more")
    return f"{', '.join(shown[:-1])} {joiner} {shown[-1]}" if len(shown) > 1 else "".join(shown)
