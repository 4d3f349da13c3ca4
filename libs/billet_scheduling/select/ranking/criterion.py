"""What every ranking criterion provides."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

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


class Criterion(Struct, frozen=True, gc=False):
    """One step of the ranking, as it applies to one workload.

    As with a filter, its fields hold all that it reads of the workload and the policy.
    """

    code: ClassVar[str]
    words: ClassVar[str]
    """What `explain` says of the targets that are left after this step."""
    is_cacheable: ClassVar[bool] = False
    """Within one epoch of the index, a target's value changes only when its own row does."""

    @classmethod
    def of(cls, policy: Policy, constraints: Constraints) -> Sequence[Self]:
        """The steps of this kind that apply. There is usually one, or none."""
        raise NotImplementedError

    def ranker(self, room: Availability, needs: Amounts, basis: Basis) -> Ranker:
        raise NotImplementedError

    @property
    def step(self) -> str:
        """Its name in a stored decision. `words` gets what follows a colon in place of `{}`."""
        return self.code
