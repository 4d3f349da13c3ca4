"""What a ranking criterion is made of, and what it may read."""

from collections.abc import Callable

from msgspec import Struct

from billet_scheduling.index.columns import Floats, Ints
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Basis, Policy
from billet_scheduling.model.workload import Constraints
from billet_scheduling.select.availability import Availability

Ranker = Callable[[Ints], Ints | Floats]
"""Gives a value to each of these rows, which must have room. The lowest value is the best."""

TIE = 1e-13
"""Scores this close are equal but for rounding, and the next criterion decides."""
TINY = 1e-300
"""It stands in for a divisor of 0, where the dividend is 0 too."""


class Ranking(Struct, frozen=True):
    """All that a criterion may read. The last three are part of the key in the score cache."""

    room: Availability
    constraints: Constraints
    needs: Amounts
    basis: Basis


class Criterion(Struct, frozen=True, kw_only=True):
    step: str
    """Its name in a stored decision."""
    words: str
    """What `explain` says of the targets that are left after it."""
    ranker: Callable[[Ranking], Ranker]
    applies: Callable[[Policy, Constraints], object] = lambda *_: True
    is_cacheable: bool = False
    """Within one epoch of the index, a target's value changes only when its own row does.

    Its values must be floats.
    """
